"""Kameoka's model on a mixture: each frame keeps a few bases, and gives each a phase of its own."""

import numpy as np

from cmfsep.arrays import Complex, largest, power, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.fit import Fit, PhaseModel
from cmfsep.core.magnitude.weights import Weights
from cmfsep.core.phase import kameoka
from cmfsep.system.threads import Threads

ACTIVE = 24  # A frame keeps phases for so many bases of each source.


def fit_free_phase(
    dictionary: Dictionary,
    weights: Weights,
    spectrum: Complex,
    budget: Budget,
    sparsity: float | None,
    threads: Threads,
) -> Fit:
    """Start from the strongest of these Euclidean weights."""
    grid = dictionary.grid
    active = strongest(weights, ACTIVE)
    steps, penalty = budget.kameoka_steps, kameoka.SPARSITY if sparsity is None else sparsity

    def fit(block: slice) -> Complex:
        bases = grid.detail.spread(dictionary.spectra[active.chosen[block]])
        start = kameoka.start(spectrum[block], active.values[block])
        return kameoka.fit(spectrum[block], bases, *start, active.columns(), steps, penalty)

    blocks = kameoka.blocks(len(spectrum), active.chosen.shape[1], grid.bins)
    parts = np.concatenate(threads.map(fit, blocks), axis=1)
    phase = PhaseModel(parts, shares(power(parts)), list(range(len(parts))))
    return Fit(grid, grid.detail.pool(np.abs(parts)) ** 2, phase)


def strongest(weights: Weights, count: int) -> Weights:
    """In each frame, so many of each source's bases."""
    best = [columns.start + largest(weights.values[:, columns], count) for columns in weights.columns()]
    # In order of place, so that which basis gets which starting phase does not hang on rounding.
    kept = np.sort(np.concatenate(best, axis=1), axis=1)
    return Weights(
        np.take_along_axis(weights.chosen, kept, axis=1),
        np.take_along_axis(weights.values, kept, axis=1),
        np.cumsum([0, *(part.shape[1] for part in best)], dtype=np.int32),
    )
