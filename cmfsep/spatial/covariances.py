"""Spatial covariances of the local Gaussian model, x ~ N(0, Σ_j v_j R_j), fitted to one segment.

The fit starts from a split of the downmix. Unlike the usual model's, R_j may change from one block of frames
to the next, since people move. Arrays are laid out as in `kernels.position`.
"""

from typing import TypeVar

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, power, shares
from cmfsep.dsp.smoothing import smooth
from cmfsep.kernels.position import improve, outer

Cells = TypeVar("Cells", Real, Complex)

BLOCK = 8  # frames that share a shape
MEMORY = 3.5  # blocks of sound over which a source is taken to keep still
RESTLESS = 8  # times as fast as that is how it moves while silent
ALWAYS = 0.02  # the weight of the rest of the segment
NEIGHBOURS = 0.045  # and of either neighbouring bin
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
    return shares(smooth(heard.sum(axis=2), -1))


def by_block(cells: Cells) -> Cells:
    """Sums over each block of frames: (..., frames, bins) -> (..., blocks, bins)."""
    sums = cells[..., ::BLOCK, :].copy()
    for offset in range(1, BLOCK):
        rest = cells[..., offset::BLOCK, :]
        sums[..., : rest.shape[-2], :] += rest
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
    spatial = np.empty(moments.shape, np.float32)
    for source in range(sources):
        np.matmul(
            memory[source], moments[:, source].reshape(blocks, -1), out=spatial[:, source].reshape(blocks, -1)
        )
    spatial = smooth(spatial, -1, NEIGHBOURS)
    diagonal = spatial[:, :, :: round(size**0.5) + 1]
    diagonal += TINY
    spatial *= 1 / diagonal.mean(axis=2, keepdims=True)
    diagonal += LOADING
    return spatial
