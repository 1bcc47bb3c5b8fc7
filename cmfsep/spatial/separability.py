"""Spatial separability: whether the sources in a segment really are in different places.

The sides are what the downmix does not predict of the whitened channels. Sources are apart as far as the
sides are explained by one filter for a source and another for the rest. Noise that reaches only a side
explains nothing, so it is not taken for a position.
"""

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, shares
from cmfsep.kernels.position import BLOCK_FRAMES, Sides

# Bins this far apart share no sound, so their estimates are independent.
INDEPENDENT_BINS = 4
# Positions are compared over bands of this width.
BAND_BINS = 128
# A band's verdict is blended with that of all bands together, which has this weight.
POOLED_WEIGHT = 0.8
# Where positions explain this share of the sides, position and the downmix's split count alike.
EVEN_ODDS_SHARE = 0.02
# Where positions explain more than this share, the downmix's split soon counts for nothing.
DECISIVE_SHARE = 0.2


def separability(sides: Sides, presence: Real, memories: Real) -> Real:
    """(bands, sources, frames), from 0 to 1: how far position tells each source from those beside it."""
    crosses = sides.crosses
    own = sides.own + TINY
    total = own.sum(axis=0)
    total_cross = crosses.sum(axis=0)
    edges = np.arange(0, max(own.shape[2] - BAND_BINS // 2, 1), BAND_BINS)
    explained = np.empty((*own.shape[:2], len(edges)), np.float32)
    for source, (cross, level, memory) in enumerate(zip(crosses, own, memories, strict=True)):
        rest = np.maximum(total - level, 1e-6 * total)
        odd_blocks = np.arange(len(memory)) % 2 == 1
        # The difference between the source's filter and the rest's is estimated three times.
        even, odd, both = (
            _filter(weights, cross, level) - _filter(weights, total_cross - cross, rest)
            for weights in (memory * ~odd_blocks, memory * odd_blocks, memory)
        )
        contested = level * (rest / total)
        importance = contested / total * total.mean(axis=0)
        # Filters differ by chance even in one place, so only what two estimates agree on counts: those of
        # even and odd blocks, or for a sound too short for that, those of nearby bins.
        across_blocks = (even * odd.conj()).real.sum(axis=0)
        across_bins = (both * np.roll(both, INDEPENDENT_BINS, 2).conj()).real.sum(axis=0)
        side_power, *explained_powers = (
            memory @ np.add.reduceat(importance * cells, edges, axis=1)
            for cells in (sides.there, contested * across_blocks, contested * across_bins)
        )
        by_band = np.array(explained_powers) / (side_power + TINY)
        overall = (shares(np.sqrt(side_power), axis=1) * by_band).sum(axis=2, keepdims=True)
        explained[source] = ((1 - POOLED_WEIGHT) * by_band + POOLED_WEIGHT * overall).max(axis=0).clip(0, 1)
    odds = (explained / EVEN_ODDS_SHARE) ** 2 + (explained / DECISIVE_SHARE) ** 8
    # No linear filter separates more sources than there are channels.
    channels = len(total_cross)
    surplus = np.sort(presence, axis=0)[:-channels].sum(axis=0)
    by_frame = np.repeat(odds / (1 + odds), BLOCK_FRAMES, axis=1)[:, : len(surplus)]
    separable = by_frame / (1 + 4 * surplus[:, None])
    return np.ascontiguousarray(separable.transpose(2, 0, 1))


def _filter(weights: Real, cross: Complex, level: Real) -> Complex:
    """Each block's least-squares filter, fitted to all blocks with that block's row of `weights`."""
    result: Complex = (weights @ cross.view(np.float32)).view(np.complex64) * (1 / (weights @ level + TINY))
    return result
