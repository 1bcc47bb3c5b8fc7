"""Sparse weights on fixed bases: shortlist each frame's bases, then fit only those."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import TINY, Indices, Real, norms, shares, slices
from cmfsep.core.dictionary import Dictionary
from cmfsep.kernels import shortlist as shortlist_kernel
from cmfsep.kernels import weights as weights_kernel
from cmfsep.system.threads import Threads

# A basis that falls under this multiple of its source's mean weight leaves the shortlist for good.
# At 4 a separation is 5 to 10% faster, but two voices in a noise lose over 1.5 dB, and a stream 1 dB.
SHORTLIST_NEGLECT = 1.5
# A falling weight is dropped once it explains less than this share of its frame.
NEGLECT = 3e-3
# Under the Euclidean cost, a unit of the KL penalty becomes this share of a frame's norm.
EUCLIDEAN_PENALTY = 0.05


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

    def overwrite(self, sources: Sequence[int], new: "Weights") -> None:
        """Give these sources the weights of `new`, which has only them."""
        for source, theirs in zip(sources, new.columns(), strict=True):
            own = self.columns()[source]
            self.chosen[:, own], self.values[:, own] = new.chosen[:, theirs], new.values[:, theirs]

    @classmethod
    def join(cls, parts: "list[Weights]") -> "Weights":
        widths = np.concatenate([[0], *(np.diff(part.places) for part in parts)])
        return cls(
            np.concatenate([part.chosen for part in parts], axis=1),
            np.concatenate([part.values for part in parts], axis=1),
            np.cumsum(widths, dtype=np.int32),
        )


def shortlist(
    dictionary: Dictionary, spans: Indices, observed: Real, size: int, steps: int, threads: Threads
) -> Weights:
    """Rough weights on the `size` most promising bases of each source whose rows `spans` marks out."""
    places = np.cumsum([0, *np.minimum(spans[:, 1] - spans[:, 0], size)], dtype=np.int32)
    coarse = shares(dictionary.grid.coarse.pool(observed), axis=1)
    chosen, values = shortlist_kernel.shortlist(
        coarse,
        dictionary.coarse,
        spans,
        places,
        steps=steps,
        neglect=SHORTLIST_NEGLECT,
        threads=threads,
    )
    values *= (observed.sum(axis=1) / (values.sum(axis=1) + TINY))[:, None]
    values /= (dictionary.mass + dictionary.penalty).take(chosen)
    return Weights(chosen, values, places)


def refine(
    dictionary: Dictionary,
    weights: Weights,
    features: Real,
    extra: Real | np.float32,
    steps: int,
    threads: Threads,
) -> None:
    """Multiplicative steps, in place, towards the least divergence plus Σ (penalty + extra) * weight."""
    if dictionary.euclidean:
        # A step under KL is squared and rescaled, and so goes about three times as far.
        steps *= 3
        costs = (dictionary.penalty.take(weights.chosen) + extra) * (
            np.float32(EUCLIDEAN_PENALTY) * norms(features)[:, None]
        )
    else:
        costs = (dictionary.mass + dictionary.penalty).take(weights.chosen) + extra
    weights_kernel.refine(
        features,
        weights.chosen,
        weights.values,
        costs,
        dictionary.fit,
        steps=steps,
        euclidean=dictionary.euclidean,
        neglect=NEGLECT,
        threads=threads,
    )


def combine(weights: Weights, bases: Real, threads: Threads) -> Real:
    """Each source's model, (sources, frames, bands)."""
    return weights_kernel.combine(weights.chosen, weights.values, weights.columns(), bases, threads=threads)
