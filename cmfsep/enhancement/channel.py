"""Channel estimation: the microphone, room or line between a source's sample and a recording.

Each source gets a gain g[f] on its bases, fitted by rounds of g ← g · mean(V / model)^OVER_RELAXATION.
"""

import numpy as np

from cmfsep.arrays import TINY, Real, norms, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import BUDGETS
from cmfsep.core.magnitude.models import fit_weights, hellinger
from cmfsep.core.magnitude.weights import combine
from cmfsep.dsp.noise_floor import floor_bases
from cmfsep.dsp.smoothing import blur
from cmfsep.system.threads import Threads

ROUNDS = 2
# This many bases of each source are enough to judge a channel by.
MAX_BASES = 1500
# A band shares its evidence with this many bands on each side.
REACH_BANDS = 5
# The prior that there is no channel is worth this many frames of evidence.
PRIOR_FRAMES = 0.7
# A band that is more than this many times as loud as its model holds another sound.
MAX_RATIO = 2.5
# The choice of bases absorbs part of the channel, so a round sees too little of it and must overshoot.
OVER_RELAXATION = 1.5
# This much of a log gain is put down to chance.
CHANCE_NEPERS = 0.25
# Only this share of a positive log gain is believed, since noise may be its cause.
BOOST_SHARE = 0.15
FLOOR_PENALTY = 0.5


def learn_channels(dictionary: Dictionary, observed: Real, floor: Real, threads: Threads) -> Real:
    """Each source's gains for `Dictionary.through`, from any frames and their noise floor."""
    rough = dictionary.thinned(MAX_BASES)
    gains = np.ones((len(rough.spans), observed.shape[1]), np.float32)
    steady = floor_bases(floor)
    steady = steady / norms(steady / rough.grid.detail.roots)[:, None]
    for round_number in range(ROUNDS):
        through = rough if round_number == 0 else rough.through(gains)
        through = through.extended([steady], np.full(len(steady), FLOOR_PENALTY, np.float32))
        models = combine(fit_weights(through, observed, BUDGETS["fast"], threads), through.spectra, threads)
        gains *= _correction(models[:-1], models.sum(axis=0) + TINY, observed) ** OVER_RELAXATION
    return _cautious(gains, models[:-1])


def _cautious(gains: Real, models: Real) -> Real:
    """Shrink the gains: a few seconds of speech differ from others by chance, and noise can only add."""
    change = np.log(gains + TINY)
    importance = shares(np.square(models).sum(axis=1), axis=1)
    change -= (importance * change).sum(axis=1, keepdims=True)
    cuts = np.minimum(change + CHANCE_NEPERS, 0)
    boosts = np.maximum(change - 2 * CHANCE_NEPERS, 0)
    return np.asarray(np.exp(cuts + BOOST_SHARE * boosts))


def _correction(models: Real, total: Real, observed: Real) -> Real:
    """The mean ratio of the observed to the total model, over the cells that each source has to itself."""
    error = hellinger(observed, total) + 1e-6
    # A frame that fits badly holds an unknown source, so it counts for little.
    clean = np.minimum(np.quantile(error, 0.4) / error, 1) ** 4
    scaled = total * (observed.sum(axis=1) / total.sum(axis=1))[:, None] + TINY
    audible = np.sqrt(np.minimum(scaled / (np.quantile(observed, 0.95, axis=0) + TINY), 1))
    evidence = np.square(models / total) * (clean[:, None] * audible)
    ratios = blur((evidence * np.minimum(observed / scaled, MAX_RATIO)).sum(axis=1).T, REACH_BANDS).T
    weights = blur(evidence.sum(axis=1).T, REACH_BANDS).T
    return np.asarray((ratios + PRIOR_FRAMES) / (weights + PRIOR_FRAMES), np.float32)
