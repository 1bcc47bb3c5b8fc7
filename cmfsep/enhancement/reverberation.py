"""Late reverberation, as an upper bound: R[t] = max(V[t], R[t − 1] · exp(−hop / τ))."""

import numpy as np

from cmfsep.arrays import TINY, Real

ECHO_SECONDS = 0.15  # in which an echo falls by a neper


def reverberation(speech: Real, hop: float, seconds: float = ECHO_SECONDS) -> Real:
    """The most that a room could make of these magnitudes, (frames, bands), which are `hop` seconds apart."""
    decay = np.arange(len(speech), dtype=np.float32)[:, None] * np.float32(hop / seconds)
    return np.asarray(np.exp(np.maximum.accumulate(np.log(speech + TINY) + decay) - decay))
