"""bleed.c: a filter from one talker's voice to another microphone, which follows the talker's movements."""

import numpy as np

from cmfsep.arrays import Complex, Real
from cmfsep.kernels.library import call, complexes, reals

MAX_TAPS = 16


def follow_bleed(
    voice: Complex,
    target: Complex,
    weights: Real,
    *,
    block: int,
    keep: Real,
    always: float,
    ridge: Real,
    lead: int,
) -> tuple[Complex, Real]:
    """What the voice predicts of the target, and the variance of that. All are (frames, bins).

    weights: of each cell in the fit, the reciprocal of the power of all else in the target.
    keep: (blocks,), the weight that each `block` of frames and the one before it have in each other's fit.
        It multiplies up over longer distances, and `always` is added to it.
    ridge: (taps,), the precision of the prior on each, the oldest frame's first. The last `lead` look ahead.
    """
    (frames, bins), taps = voice.shape, len(ridge)
    if not 0 <= lead < taps <= MAX_TAPS or ridge.min() <= 0:
        raise ValueError(f"a kernel was given a filter that it cannot fit: {taps} taps, {lead} ahead")
    starts = np.arange(0, frames, block)
    reached = np.convolve(voice.any(axis=1), np.ones(taps))[lead : lead + frames]
    heard = np.add.reduceat(reached, starts).astype(np.float32)
    bleed, variance = np.zeros((frames, bins), np.complex64), np.zeros((frames, bins), np.float32)
    cells = complexes(voice, frames, bins), complexes(target, frames, bins), reals(weights, frames, bins)
    memory = block, heard, reals(keep, len(starts)), float(always)
    call("follow_bleed", frames, bins, *cells, *memory, taps, lead, reals(ridge, taps), bleed, variance)
    return bleed, variance
