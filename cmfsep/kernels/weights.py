"""weights.c: frames whose weights lie on short lists of bases.

chosen, weights and costs are (frames, places), and bases is (rows, bands).
"""

import numpy as np

from cmfsep.arrays import Indices, Real
from cmfsep.kernels.library import call_by_frame, indices, reals
from cmfsep.system.threads import Threads


def refine(
    target: Real,
    chosen: Indices,
    weights: Real,
    costs: Real,
    bases: Real,
    *,
    steps: int,
    euclidean: bool,
    neglect: float,
    threads: Threads,
) -> None:
    """Multiplicative steps on the weights, in place, towards the target: (frames, bands)."""
    frames, places = chosen.shape
    rows, bands = bases.shape
    by_frame: list[Real | Indices] = [
        reals(target, frames, bands),
        indices(chosen, frames, places, below=rows),
        reals(weights, frames, places),
        reals(costs, frames, places),
    ]
    shared = places, reals(bases, rows, bands), bands, steps, int(euclidean), float(neglect)
    call_by_frame("refine", threads, by_frame, *shared)


def combine(chosen: Indices, weights: Real, groups: list[slice], bases: Real, *, threads: Threads) -> Real:
    """The weighted bases of each group of columns, summed: (groups, frames, bands)."""
    frames, places = chosen.shape
    rows, bands = bases.shape
    indices(chosen, frames, places, below=rows)
    reals(weights, frames, places)
    reals(bases, rows, bands)
    models = np.zeros((len(groups), frames, bands), np.float32)
    for model, group in zip(models, groups, strict=True):
        first, last, _ = group.indices(places)
        call_by_frame("combine", threads, [model, chosen, weights], places, first, last, bases, bands)
    return models
