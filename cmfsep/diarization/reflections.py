"""What a room's reflections do to a voice: they draw out its ends, and put a ripple on its spectrum.

The ripple depends on where the talker sits and not on how they speak, so it shows that a raised or an acted
voice is still the same person. One who moves gets another ripple, so a different one proves little.
"""

import numpy as np

from cmfsep.arrays import Flags, Real, power, shares
from cmfsep.diarization.frames import STFT

# From 1.2 to 3.2 kHz. Below that a voice's own harmonics hold still for too long to average away, and above
# it the edge of a telephone's band would give everyone the same ripple.
KEPT_BINS = range(76, 204)
# More bins than those are smoothed, so that the ends of the smoothing lie outside them.
BINS = range(64, 229)
# Formants and microphones are smooth over this distance on either side, and a room is not.
REACH_BINS = 12
# A notch is taken to keep at least this share of the smooth power, as a deeper one is chance.
NOTCH_FLOOR = 0.03
# The quietest frames, up to this quantile, hold only noise.
QUIET_QUANTILE = 0.1
# A cell that is so many times stronger than that noise counts half.
CLEAR_RATIO = 6
# In dry speech, one frame in twenty is followed by a larger fall than this within two frames.
SUDDEN_FALL_DB = 14.5

_SMOOTHING = shares(np.asarray(np.abs(np.subtract.outer(BINS, BINS)) <= REACH_BINS, np.float32))


def is_reverberant(level: Real, speech: Flags) -> bool:
    """Whether a room keeps the speech from ending suddenly. level: of each frame, in dB."""
    falls = (level[:-2] - level[2:])[speech[:-2]]
    return bool(np.sum(falls > SUDDEN_FALL_DB) < len(falls) / 20)


def ripples(audio: Real) -> Real:
    """(frames, KEPT_BINS), in nepers, and nearly zero where a cell holds more noise than voice."""
    powers = power(STFT.analyse(audio, BINS.stop)[:, BINS.start :])
    envelope = powers @ _SMOOTHING + np.float32(1e-20)
    ripple = np.log(powers / envelope + np.float32(NOTCH_FLOOR))
    noise = np.sort(envelope[::4], axis=0)[int(QUIET_QUANTILE * len(envelope) / 4)]
    ripple = (ripple - ripple @ _SMOOTHING) * envelope / (envelope + CLEAR_RATIO * noise)
    return np.asarray(ripple[:, KEPT_BINS.start - BINS.start :][:, : len(KEPT_BINS)])
