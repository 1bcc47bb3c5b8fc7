"""Each source's magnitudes in a mixture: sparse weights, and what makes them suit real sources better."""

import numpy as np

from cmfsep.arrays import TINY, Indices, Real, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget, Search
from cmfsep.core.magnitude.weights import Weights, combine, refine, shortlist
from cmfsep.dsp.levels import usual_level
from cmfsep.dsp.smoothing import smooth
from cmfsep.system.threads import Threads

# A fit has so many stages, between which the sources' levels are measured again.
STAGES = 3
# A basis is charged this much for each squared neper by which it plays louder than it was trained.
LOUDNESS_PENALTY = 0.6


def fit_weights(
    dictionary: Dictionary, observed: Real, budget: Budget, threads: Threads, usual: np.float32 | None = None
) -> Weights:
    """All sources at once, to the mixture's magnitudes: (frames, detail bands).

    usual: the sources' level, if these frames are too few to tell it.
    """
    weights = _shared_shortlist(
        dictionary, dictionary.spans, observed, budget.shortlist, budget.search, threads
    )
    features = dictionary.features(observed)
    for stage in range(STAGES):
        extra = loudness_penalty(dictionary, weights, usual) if stage else np.float32(0)
        refine(dictionary, weights, features, extra, (budget.steps + stage) // STAGES, threads)
    return weights


def refit_weights(
    dictionary: Dictionary, targets: Real, budget: Budget, threads: Threads, usual: np.float32 | None = None
) -> Weights:
    """Each source by itself, to an estimate of its own magnitudes: (sources, frames, detail bands)."""
    parts = []
    for j, observed in enumerate(targets):
        own = dictionary.spans[j : j + 1]
        weights = _shared_shortlist(dictionary, own, observed, budget.shortlist, budget.search_again, threads)
        extra = loudness_penalty(dictionary, weights, usual)
        refine(dictionary, weights, dictionary.features(observed), extra, budget.steps // STAGES, threads)
        parts.append(weights)
    return Weights.join(parts)


def _shared_shortlist(
    dictionary: Dictionary, spans: Indices, observed: Real, size: int, search: Search, threads: Threads
) -> Weights:
    """The shortlist takes most of the time, so a run of frames shares that of its mean spectrum."""
    runs = np.arange(len(observed)) // search.together
    padded = np.pad(observed, ((0, -len(observed) % search.together), (0, 0)))
    sums = padded.reshape(-1, search.together, observed.shape[1]).sum(axis=1)
    means = sums / np.bincount(runs).astype(np.float32)[:, None]
    shared = shortlist(dictionary, spans, means, size, search.steps, threads)
    return Weights(shared.chosen[runs], shared.values[runs], shared.places)


def loudness_penalty(dictionary: Dictionary, weights: Weights, usual: np.float32 | None = None) -> Real:
    """Charge a basis for playing louder than it was trained: a breath, turned up, can pass for anything.

    Both levels are relative to the source's own, so neither the mixture's gain nor the training's matters.
    """
    excess = -dictionary.loudness.take(weights.chosen)
    for columns in weights.columns():
        level = weights.values[:, columns].sum(axis=1, keepdims=True) + TINY
        excess[:, columns] += np.log(level / (usual or usual_level(level)) + np.float32(1e-3))
    excess = np.minimum(np.fmax(excess, 0), 3)  # fmax also turns NaN, a basis without a loudness, into zero
    return np.asarray(LOUDNESS_PENALTY * excess * excess)


def source_models(dictionary: Dictionary, weights: Weights, threads: Threads) -> Real:
    """(sources, frames, detail bands). Frames are fitted one by one, so smoothing evens out their errors."""
    return smooth(combine(weights, dictionary.spectra, threads))


def hellinger(observed: Real, model: Real) -> Real:
    """(frames, bands) twice -> twice the squared Hellinger distance in each frame, from 0 to 2."""
    return np.asarray(
        np.square(np.sqrt(shares(observed, axis=1)) - np.sqrt(shares(model, axis=1))).sum(axis=1)
    )
