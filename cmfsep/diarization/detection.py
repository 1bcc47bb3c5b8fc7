"""The speech detector: how many people speak in each frame."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real
from cmfsep.diarization.calibration import softmax
from cmfsep.diarization.features import Spectrogram
from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.smoothing import blur, running_maximum
from cmfsep.networks.inference import fitted

# (frames, 3): the probability that nobody speaks, that one person does, and that more do.
Voices = NDArray[np.float16]

NEXT_DOOR_DB = -48  # Speech this far under the recording's loud speech is another room's.
QUIET_TALKER_DB = -36  # Speech this far under it may be a quiet talker's.


def count_voices(spectrogram: Spectrogram) -> Real:
    """`Voices`, in single precision."""
    return softmax(fitted("speech")(spectrogram.for_speech))


def without_faint_speech(voices: Voices | Real, level: Real) -> Voices:
    """The detector hears only a few seconds, so in a long pause it would take a television for a talker.

    level: (frames,), in dB against the recording's loud speech.
    """
    kept = ramp(running_maximum(level, 8), NEXT_DOOR_DB, QUIET_TALKER_DB)
    spoken = voices[:, 1:] * kept[:, None]
    return np.column_stack([1 - spoken.sum(axis=1), spoken]).astype(np.float16)


def solo_fraction(voices: Voices) -> float:
    """The share of the speech in which, for a second or so, one person is clearly alone."""
    _, one, more = blur(voices.astype(np.float32), FRAME_RATE / 2).T
    speech = one + more
    return float((speech[more < 0.4 * speech].sum() + 1) / (speech.sum() + 1))
