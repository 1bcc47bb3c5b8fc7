"""Channel estimation: the microphone, room or line between a source's sample and a recording.

Each source gets a gain g[f] on its bases, which rounds of g ← g · mean(V / model)^STRIDE fit.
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
BASES = 1500  # of each source: enough to judge a channel by
REACH = 5  # bands that share their evidence, on each side
PRIOR = 0.7  # frames' worth of evidence that there is no channel
LOUDEST = 2.5  # a band that is more times louder than its model holds another sound
STRIDE = 1.5  # over-relaxation: the choice of bases absorbs part of the channel, so a round sees too little
CHANCE = 0.25  # nepers of a gain that are put down to chance
RISE = 0.15  # of a gain above one that is believed
FLOOR_PENALTY = 0.5


def learn_channels(dictionary: Dictionary, observed: Real, floor: Real, threads: Threads) -> Real:
    """Each source's gains for `Dictionary.through`, from any frames and their noise floor."""
    rough = through = dictionary.thinned(BASES)
    gains, steady = np.ones((len(rough.spans), observed.shape[1]), np.float32), floor_bases(floor)
    steady = steady / norms(steady / rough.grid.detail.roots)[:, None]
    for done in range(ROUNDS):
        through = rough.through(gains) if done else rough
        through = through.extended([steady], np.full(len(steady), FLOOR_PENALTY, np.float32))
        models = combine(fit_weights(through, observed, BUDGETS["fast"], threads), through.spectra, threads)
        gains *= _correction(models[:-1], models.sum(axis=0) + TINY, observed) ** STRIDE
    return _cautious(gains, models[:-1])


def _cautious(gains: Real, models: Real) -> Real:
    """A few seconds of speech differ from any others by chance, and a noise can only add to a band."""
    change, importance = np.log(gains + TINY), shares(np.square(models).sum(axis=1), axis=1)
    change -= (importance * change).sum(axis=1, keepdims=True)
    return np.asarray(np.exp(np.minimum(change + CHANCE, 0) + RISE * np.maximum(change - 2 * CHANCE, 0)))


def _correction(models: Real, total: Real, observed: Real) -> Real:
    """The mean ratio of the observed to the total model, over the cells that each source has to itself."""
    error = hellinger(observed, total) + 1e-6
    clean = np.minimum(np.quantile(error, 0.4) / error, 1) ** 4  # a frame that fits badly holds a stranger
    scaled = total * (observed.sum(axis=1) / total.sum(axis=1))[:, None] + TINY
    audible = np.sqrt(np.minimum(scaled / (np.quantile(observed, 0.95, axis=0) + TINY), 1))
    evidence = np.square(models / total) * (clean[:, None] * audible)
    found = blur((evidence * np.minimum(observed / scaled, LOUDEST)).sum(axis=1).T, REACH).T
    return np.asarray((found + PRIOR) / (blur(evidence.sum(axis=1).T, REACH).T + PRIOR), np.float32)
