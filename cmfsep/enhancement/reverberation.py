"""What a room does to a voice: a sound that lingers is no new one."""

import numpy as np

from cmfsep.dsp.arrays import TINY, Real

ECHO_SECONDS = 0.15  # in which an echo falls by a neper


def reverberation(speech: Real, hop: float, seconds: float = ECHO_SECONDS) -> Real:
    """The most that a room could make of these magnitudes, (frames, bands), which are `hop` seconds apart."""
    decay = np.arange(len(speech), dtype=np.float32)[:, None] * np.float32(hop / seconds)
    return np.asarray(np.exp(np.maximum.accumulate(np.log(speech + TINY) + decay) - decay))
