"""Learning where each source is in one segment, from a split of its downmix.

A source's position is its shape: the covariance of its sound across the channels, in each bin. It may change
from one block of frames to the next. Arrays are laid out as in `core.kernels.position`.
"""

from typing import TypeVar

import numpy as np

from cmfsep.dsp.arrays import TINY, Complex, Real, power, shares
from cmfsep.kernels.position import improve, outer

Cells = TypeVar("Cells", Real, Complex)

BLOCK = 8  # frames that share a shape
MEMORY = 3.5  # blocks of sound over which a source is taken to keep still
RESTLESS = 8  # times as fast as that is how it moves while silent
ALWAYS = 0.02  # the weight of the rest of the segment
NEIGHBOURS = 0.05  # and of either neighbouring bin
LOADING = 3e-3  # of a source's sound may come from anywhere
CROWDED = 0.02  # the weight of a frame that a source does not have to itself
FAINT = 0.03  # of a bin's mean power; fainter cells count for less
STEPS = 7  # more would fit the room's noise
TRUST = 0.1  # in the downmix's split, at each step
OPEN = 0.15  # of a cell's power is open to a source that fills its frame, whatever the split says


def fit_covariances(spectra: Complex, heard: Real) -> tuple[Real, Real]:
    """Shapes and powers, from whitened spectra and the sources' powers in the downmix."""
    masks, presence = shares(heard), presence_of(heard)
    level = power(spectra).mean(axis=0) + TINY
    frame_weights, cell_weights = CROWDED + presence**8, level / (level + FAINT * level.mean(axis=0))
    memory = memory_of(presence)
    products = outer(spectra) * (cell_weights / level)
    moments = np.stack(
        [
            by_block(np.square(np.square(mask)) * weights[:, None] * products)
            for mask, weights in zip(masks, frame_weights, strict=True)
        ]
    ).transpose(2, 0, 1, 3)
    del products
    priors = (masks + OPEN * presence[:, :, None]) * level
    powers = priors.copy()
    for _ in range(STEPS):
        moments = improve(
            *(spectra, _smoothed(moments, memory), powers, BLOCK),
            priors=priors,
            trust=TRUST,
            frame_weights=frame_weights,
            cell_weights=cell_weights,
        )
    return _smoothed(moments, memory), powers


def presence_of(heard: Real) -> Real:
    """(sources, frames): each one's share of each frame."""
    return shares(_with_neighbours(heard.sum(axis=2), 0.5))


def by_block(cells: Cells) -> Cells:
    """Sums over each block of frames: (..., frames, bins) -> (..., blocks, bins)."""
    sums = cells[..., ::BLOCK, :].copy()
    for offset in range(1, BLOCK):
        rest = cells[..., offset::BLOCK, :]
        sums[..., : rest.shape[-2], :] += rest
    return sums


def _with_neighbours(values: Real, weight: float) -> Real:
    """Along the last axis."""
    scaled, sums = np.float32(weight) * values, values.copy()
    sums[..., 1:] += scaled[..., :-1]
    sums[..., :-1] += scaled[..., 1:]
    return sums


def memory_of(presence: Real) -> Real:
    """(sources, blocks, blocks): the weight of each block in each one's shape."""
    moves = np.where(presence > 0.05, 1, RESTLESS) / (BLOCK * MEMORY)
    steps = np.add.reduceat(moves, np.arange(0, moves.shape[1], BLOCK), axis=1)
    ages = steps.cumsum(axis=1) - steps / 2
    return np.asarray(np.exp(-np.abs(ages[:, :, None] - ages[:, None])) + ALWAYS, np.float32)


def _smoothed(moments: Real, memory: Real) -> Real:
    """Each block's, with a mean of one on the diagonal."""
    blocks, sources, size, _ = moments.shape
    covs = np.empty(moments.shape, np.float32)
    for source in range(sources):
        np.matmul(
            memory[source], moments[:, source].reshape(blocks, -1), out=covs[:, source].reshape(blocks, -1)
        )
    covs = _with_neighbours(covs, NEIGHBOURS)
    diagonal = covs[:, :, :: round(size**0.5) + 1]
    diagonal += TINY
    covs *= 1 / diagonal.mean(axis=2, keepdims=True)
    diagonal += LOADING
    return covs
