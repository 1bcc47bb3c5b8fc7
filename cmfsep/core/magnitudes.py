"""Each source's magnitudes in a mixture: sparse weights, then what makes them fit a voice better."""

from functools import cache

import numpy as np

from cmfsep.core import dictionary as D
from cmfsep.core import weights as W
from cmfsep.core.arrays import TINY, Real, norms
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.kernels import Threads
from cmfsep.core.weights import Weights, combine, refine, shortlist

STAGES = 3
LOUDNESS_PENALTY = 0.3
LOUDNESS_CAP = 3.0
LOUDNESS_BIAS = 0.0
SOFT_PENALTY = 0.0
SMOOTHING = 0.17
ENVELOPE_BANDS = 20
ENVELOPE_STEPS = 3
REFIT_STEPS = 0.5
REFIT_SPARSITY = 1.5


def fit_weights(dictionary: Dictionary, target: Real, budget: Budget, threads: Threads) -> Weights:
    weights = shortlist(dictionary, dictionary.starts, target, budget.shortlist, threads)
    fit = dictionary.features(target)
    loudness = dictionary.loudness[weights.chosen]
    for stage in range(STAGES):
        extra = loudness_penalty(weights, loudness) if stage else 0
        refine(dictionary, weights, fit, np.float32(D.SPARSITY) + extra, budget.steps // STAGES, threads)
    return weights


def refit_weights(dictionary: Dictionary, targets: Real, budget: Budget, threads: Threads) -> Weights:
    parts = []
    for j, target in enumerate(targets):
        weights = shortlist(dictionary, dictionary.starts[j : j + 2], target, budget.shortlist, threads)
        costs = np.float32(REFIT_SPARSITY) + loudness_penalty(weights, dictionary.loudness[weights.chosen])
        refine(dictionary, weights, dictionary.features(target), costs, int(budget.steps * REFIT_STEPS), threads)
        parts.append(weights)
    return Weights.join(parts)


def loudness_penalty(weights: Weights, loudness: Real) -> Real:
    """Charge a basis for playing louder than it was trained: a breath, turned up, can pass for anything."""
    excess = np.empty_like(loudness)
    for columns in weights.columns():
        level = weights.values[:, columns].sum(axis=1, keepdims=True) + TINY
        excess[:, columns] = np.log(level / np.sqrt(np.mean(level**2)) + 1e-3) - loudness[:, columns] + LOUDNESS_BIAS
    soft = np.minimum(np.fmax(-excess, 0), LOUDNESS_CAP)
    excess = np.minimum(np.fmax(excess, 0), LOUDNESS_CAP)  # fmax turns NaN, for no loudness, into zero
    return np.float32(LOUDNESS_PENALTY) * excess * excess + np.float32(SOFT_PENALTY) * soft * soft


def smooth_in_time(values: Real, amount: float) -> Real:
    """Move `amount` of each frame to each of its neighbours. (..., frames, bands)."""
    flow = np.diff(values, axis=-2)
    flow *= np.float32(amount)
    result = values.copy()
    result[..., :-1, :] += flow
    result[..., 1:, :] -= flow
    return result


@cache
def _triangles(bands: int, width: int) -> Real:
    centres = np.arange(0, bands + width, width)
    return np.maximum(0, 1 - np.abs(np.arange(bands)[:, None] - centres) / width).astype(np.float32)


def source_models(dictionary: Dictionary, weights: Weights, target: Real, threads: Threads) -> Real:
    models = smooth_in_time(combine(weights, dictionary.spectra, threads), SMOOTHING)
    triangles = _triangles(target.shape[1], int(ENVELOPE_BANDS))
    for _ in range(ENVELOPE_STEPS):
        wanted = (models * (target / (models.sum(axis=0) + TINY))) @ triangles
        gain = smooth_in_time(wanted, 0.3) / (smooth_in_time(models @ triangles, 0.3) + TINY)
        models *= gain @ triangles.T
    return models
