"""Sparse weights on fixed bases: shortlist each frame's bases, then fit only those."""

from dataclasses import dataclass

import numpy as np

from cmfsep.core import kernels
from cmfsep.core.arrays import TINY, Indices, Real, norms, shares, slices
from cmfsep.core.dictionary import Dictionary

SHORTLIST_STEPS = 4
SHORTLIST_NEGLECT = 0.9  # of its source's mean weight: a basis that falls under it is not looked at again
NEGLECT = 3e-4  # of a frame: a falling weight that explains less is dropped
EUCLIDEAN_PENALTY = 0.05  # of a frame's norm: what a unit of the KL penalty becomes under the Euclidean cost


@dataclass
class Weights:
    """Frame t gives the weight values[t, m] to the basis chosen[t, m].

    The jth source fills the columns places[j] to places[j + 1].
    """

    chosen: Indices
    values: Real
    places: Indices

    def columns(self) -> list[slice]:
        return slices(self.places)

    def dense(self, first: int, count: int) -> Real:
        """(frames, count): the weights of so many bases, from this row on."""
        matrix = np.zeros((len(self.values), count), np.float32)
        frames, places = np.nonzero(
            (self.chosen >= first) & (self.chosen < first + count) & (self.values > 0)
        )
        matrix[frames, self.chosen[frames, places] - first] = self.values[frames, places]
        return matrix

    @classmethod
    def join(cls, parts: "list[Weights]") -> "Weights":
        widths = np.concatenate([[0], *(np.diff(part.places) for part in parts)])
        return cls(
            np.concatenate([part.chosen for part in parts], axis=1),
            np.concatenate([part.values for part in parts], axis=1),
            np.cumsum(widths, dtype=np.int32),
        )


def shortlist(
    dictionary: Dictionary, starts: Indices, target: Real, size: int, threads: kernels.Threads
) -> Weights:
    """Rough weights on the `size` most promising bases of each source whose rows `starts` marks out."""
    places = np.cumsum([0, *np.minimum(np.diff(starts), size)], dtype=np.int32)
    chosen = np.tile(np.repeat(starts[:-1], np.diff(places)), (len(target), 1))
    values = np.zeros(chosen.shape, np.float32)
    coarse = dictionary.grid.coarse.pool(target)
    threads.run(
        kernels.shortlist,
        [shares(coarse, axis=1), chosen, values],
        *(dictionary.coarse, coarse.shape[1], len(starts) - 1, starts, places),
        *(SHORTLIST_STEPS, SHORTLIST_NEGLECT),
    )
    values *= (target.sum(axis=1) / (values.sum(axis=1) + TINY))[:, None]
    values /= dictionary.mass[chosen] + dictionary.penalty[chosen]
    return Weights(chosen, values, places)


def refine(
    dictionary: Dictionary,
    weights: Weights,
    features: Real,
    extra: Real | np.float32,
    steps: int,
    threads: kernels.Threads,
) -> None:
    """Multiplicative steps, in place, towards the least divergence plus Σ (penalty + extra) * weight."""
    penalty = dictionary.penalty[weights.chosen] + extra
    if dictionary.euclidean:
        steps *= 3  # KL's are squared and rescaled, and so go about three times as far
        costs = penalty * (np.float32(EUCLIDEAN_PENALTY) * norms(features)[:, None])
    else:
        costs = dictionary.mass[weights.chosen] + penalty
    threads.run(
        kernels.refine,
        [features, weights.chosen, weights.values, costs],
        *(costs.shape[1], dictionary.fit, features.shape[1], steps, dictionary.euclidean, NEGLECT),
    )


def combine(weights: Weights, bases: Real, threads: kernels.Threads) -> Real:
    """Each source's model, (sources, frames, bands)."""
    frames, places = weights.chosen.shape
    models = np.zeros((len(weights.places) - 1, frames, bases.shape[1]), np.float32)
    for model, columns in zip(models, weights.columns(), strict=True):
        by_frame = [model, weights.chosen, weights.values]
        threads.run(kernels.combine, by_frame, places, columns.start, columns.stop, bases, bases.shape[1])
    return models
