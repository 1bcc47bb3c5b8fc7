"""Spatial separability: whether the sources in a segment really are in different places.

The sides are what the downmix does not predict of the whitened channels. Sources are apart as far as the
sides are explained by one filter for a source and another for the rest. Noise that reaches only a side
explains nothing, so it is not taken for a position.
"""

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, shares
from cmfsep.kernels.position import BLOCK, Sides

STRIDE = 4  # bins between two that share no sound
BAND = 128  # bins over which positions are compared
POOLED = 0.8  # the weight of all bands in each one's verdict
NEAR = 0.02  # of the sides; where positions explain this much, position and sound count alike
FAR = 0.2  # and from here on, sound soon counts for nothing


def separability(sides: Sides, presence: Real, memories: Real) -> Real:
    """(bands, sources, frames), from 0 to 1: how far position tells each source from those beside it."""
    crosses, own, there = sides.crosses, sides.own + TINY, sides.there
    total, every = own.sum(axis=0), crosses.sum(axis=0)
    edges = np.arange(0, max(own.shape[2] - BAND // 2, 1), BAND)
    explained = np.empty((*own.shape[:2], len(edges)), np.float32)
    for source, (cross, level, memory) in enumerate(zip(crosses, own, memories, strict=True)):
        rest, odd_blocks = np.maximum(total - level, 1e-6 * total), np.arange(len(memory)) % 2 == 1
        even, odd, both = (
            _filter(weights, cross, level) - _filter(weights, every - cross, rest)
            for weights in (memory * ~odd_blocks, memory * odd_blocks, memory)
        )
        contest = level * (rest / total)
        stakes = contest / total * total.mean(axis=0)
        # Filters differ by chance even in one place, so only what two estimates agree on counts: those of
        # even and odd blocks, or for a sound too short for that, those of nearby bins.
        agreed = ((a * b.conj()).real.sum(axis=0) for a, b in ((even, odd), (both, np.roll(both, STRIDE, 2))))
        whole, *found = (
            memory @ np.add.reduceat(stakes * x, edges, axis=1)
            for x in (there, *(contest * x for x in agreed))
        )
        by_band = np.array(found) / (whole + TINY)
        overall = (shares(np.sqrt(whole), axis=1) * by_band).sum(axis=2, keepdims=True)
        explained[source] = ((1 - POOLED) * by_band + POOLED * overall).max(axis=0).clip(0, 1)
    odds = (explained / NEAR) ** 2 + (explained / FAR) ** 8
    # No filter parts more sources than there are channels.
    surplus = np.sort(presence, axis=0)[: -len(every)].sum(axis=0)
    told = np.repeat(odds / (1 + odds), BLOCK, axis=1)[:, : len(surplus)] / (1 + 4 * surplus[:, None])
    return np.ascontiguousarray(told.transpose(2, 0, 1))


def _filter(weights: Real, cross: Complex, level: Real) -> Complex:
    """Least squares in each block, over the blocks that it gives weight to."""
    result: Complex = (weights @ cross.view(np.float32)).view(np.complex64) * (1 / (weights @ level + TINY))
    return result
