"""Each source's magnitudes in a mixture: sparse weights, and what makes them suit real sources better."""

import numpy as np

from cmfsep.arrays import TINY, Real, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.magnitude.weights import Weights, combine, refine, shortlist
from cmfsep.dsp.levels import usual_level
from cmfsep.dsp.smoothing import smooth
from cmfsep.system.threads import Threads

STAGES = 3  # of a fit; between them the sources' levels are measured again
LOUDNESS_PENALTY = 0.6  # for each squared neper too loud
ENVELOPE_BANDS = 20  # between the knots of the smooth gain
ENVELOPE_STEPS = 3


def fit_weights(
    dictionary: Dictionary, observed: Real, budget: Budget, threads: Threads, *, together: int = 1
) -> Weights:
    """All sources at once, to the mixture's magnitudes: (frames, detail bands).

    together: so many frames share a shortlist, which takes most of the time.
    """
    starts = np.arange(0, len(observed), together)
    means = (
        observed if together == 1 else np.asarray(np.add.reduceat(observed, starts) / together, np.float32)
    )
    start = shortlist(dictionary, dictionary.spans, means, budget.shortlist, threads)
    run = np.arange(len(observed)) // together
    weights = Weights(start.chosen[run], start.values[run], start.places)
    features = dictionary.features(observed)
    for stage in range(STAGES):
        extra = loudness_penalty(dictionary, weights) if stage else np.float32(0)
        refine(dictionary, weights, features, extra, (budget.steps + stage) // STAGES, threads)
    return weights


def refit_weights(dictionary: Dictionary, targets: Real, budget: Budget, threads: Threads) -> Weights:
    """Each source by itself, to an estimate of its own magnitudes: (sources, frames, detail bands)."""
    parts = []
    for j, observed in enumerate(targets):
        weights = shortlist(dictionary, dictionary.spans[j : j + 1], observed, budget.shortlist, threads)
        extra = loudness_penalty(dictionary, weights)
        refine(dictionary, weights, dictionary.features(observed), extra, budget.steps // STAGES, threads)
        parts.append(weights)
    return Weights.join(parts)


def loudness_penalty(dictionary: Dictionary, weights: Weights) -> Real:
    """Charge a basis for playing louder than it was trained: a breath, turned up, can pass for anything.

    Both levels are relative to the source's own, so neither the mixture's gain nor the training's matters.
    """
    excess = -dictionary.loudness[weights.chosen]
    for columns in weights.columns():
        level = weights.values[:, columns].sum(axis=1, keepdims=True) + TINY
        excess[:, columns] += np.log(level / usual_level(level) + np.float32(1e-3))
    excess = np.minimum(np.fmax(excess, 0), 3)  # fmax also turns NaN, a basis without a loudness, into zero
    return np.asarray(LOUDNESS_PENALTY * excess * excess)


def triangles(bands: int) -> Real:
    """(bands, knots): sums bands into a few broad ones, and, transposed, interpolates between those."""
    places = np.arange(bands, dtype=np.float32) / ENVELOPE_BANDS
    return np.asarray(1 - np.abs(places[:, None] - np.arange(places[-1] + 1)), np.float32).clip(0)


def source_models(dictionary: Dictionary, weights: Weights, observed: Real, threads: Threads) -> Real:
    """(sources, frames, detail bands)."""
    return fit_envelopes(smooth(combine(weights, dictionary.spectra, threads)), observed)


def fit_envelopes(models: Real, observed: Real) -> Real:
    """Give each model, in place, a smooth gain that brings their sum nearer the mixture.

    The gain stands for a vowel that the training audio did not have.
    """
    knots = triangles(observed.shape[1])
    for _ in range(ENVELOPE_STEPS):
        wanted = (models * (observed / (models.sum(axis=0) + TINY))) @ knots
        gain = smooth(wanted) / (smooth(models @ knots) + TINY)
        models *= gain @ knots.T
    return models


def hellinger(observed: Real, model: Real) -> Real:
    """(frames, bands) twice -> twice the squared Hellinger distance in each frame, from 0 to 2."""
    return np.asarray(
        np.square(np.sqrt(shares(observed, axis=1)) - np.sqrt(shares(model, axis=1))).sum(axis=1)
    )
