"""Nonstationary noise bases: free NMF bases, learned from the frames that the known ones explain badly.

Any noise's basis can also explain a part of the voice. So its sparsity penalty has a surcharge, which falls
with the share of its energy that lies in frames where the voice is weaker.
"""

from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import TINY, Real, norms, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.magnitude import nmf
from cmfsep.core.magnitude.models import hellinger, loudness_penalty
from cmfsep.core.magnitude.weights import Weights, combine, refine, shortlist
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import bang_gains, ramp, usual_level
from cmfsep.dsp.noise_floor import above_floor, floor_bases
from cmfsep.dsp.pitch import voicing
from cmfsep.dsp.smoothing import blur
from cmfsep.enhancement.reverberation import reverberation
from cmfsep.system.threads import Threads

RANK = 16
BASES = 2500  # of each known source: enough to find what none of them explains
START_STEPS = 8  # of plain NMF, before the free bases meet the others
JOINT_STEPS = 4
STRIDE = 2  # frames; neighbours share most of their samples
FLOOR_PENALTY, PENALTY = 0.3, 1.4
SURCHARGES = np.array([1.5, 4.0], np.float32)  # at most, on a low sound and on a high one
HISS_HZ = 2500  # between the two
VOWEL_SURCHARGE = 3.0  # on a free basis that has a speaking pitch
ECHO_SURCHARGE = 4.0  # on one that never stands out from the voice's echo
ECHO_APART = 0.27  # the share of its energy that must
DISCOUNT = 0.3  # on a trained noise's bases
RARE_SECONDS = 3.2  # a free basis that is heard for less may have learned one word by heart


@dataclass(frozen=True)
class NoiseBases:
    """The free bases, (RANK, detail bands); what each pays above the least, and how rarely it is heard."""

    spectra: Real
    surcharge: Real
    rarity: Real


def learn_noise_bases(
    known: Dictionary,
    voices: Real,
    observed: Real,
    floor: Real,
    highest: float,
    budget: Budget,
    threads: Threads,
) -> tuple[Dictionary, NoiseBases]:
    """The known sources, then the floor, then the free bases; and those by themselves.

    voices: how surely each known source is one. observed, floor: (frames, detail bands).
    highest: the pitch that the talker may reach.
    """
    grid, roots = known.grid, known.grid.detail.roots  # dividing by these gives bands their bins' L2 norm
    steady = floor_bases(floor, grid)
    penalty = np.repeat(np.array([FLOOR_PENALTY, PENALTY], np.float32), [len(steady), RANK])
    rough = known.thinned(BASES)
    dictionary = rough.extended([steady, np.resize(steady, (RANK, len(roots)))], penalty)
    observed, floor = np.ascontiguousarray(observed[::STRIDE]), floor[::STRIDE]
    above = above_floor(observed, floor)
    voiced, features = voicing(above, grid, highest), dictionary.features(observed)

    start = shortlist(dictionary, dictionary.spans[:-1], observed, budget.shortlist // 2, threads)
    weights = Weights(start.chosen, start.values.copy(), start.places)
    refine(dictionary, weights, features, loudness_penalty(dictionary, weights), 4, threads)
    error = hellinger(observed, combine(weights, dictionary.spectra, threads).sum(axis=0)) + 1e-6
    usual = np.quantile(error[above.any(axis=1)] if above.any() else error, 0.3)
    calm = bang_gains(norms(above / roots))[:, None]  # or one bang would waive its bases' surcharge
    strange = ((error / usual - 1).clip(0.05, 1) * (1.02 - voiced))[:, None] * calm**2

    free, _ = nmf.factorise(strange * above / roots, RANK, steps=START_STEPS, sparsity=1.5)
    dictionary.replace_last(free * roots, penalty[-RANK:])
    rows = np.tile(np.arange(*dictionary.spans[-1], dtype=np.int32), (len(observed), 1))
    even = np.repeat(start.values.sum(axis=1, keepdims=True) / RANK, RANK, axis=1)
    weights = Weights.join([start, Weights(rows, even, np.array([0, RANK], np.int32))])
    noises = {
        j: _registers(rough.spectra[rough.rows()[j]], grid) for j in np.flatnonzero(voices < 1).tolist()
    }
    rates = {}  # what each of those pays more, on its low sounds and on its high ones
    # A trained noise may have a speaking pitch, but a low sound that only the recording has may not.
    pitchless = 1 - ramp(blur(voiced, 1), 0, 0.7)[:, None] * np.array([1, 0], np.float32)
    for _ in range(JOINT_STEPS):
        refine(dictionary, weights, features, loudness_penalty(dictionary, weights), 2, threads)
        models = combine(weights, dictionary.spectra, threads)
        activity, total = weights.values[:, -RANK:] + nmf.FLOOR, models.sum(axis=0)
        free = nmf.update_bases(observed / roots, total / roots, free, strange * activity, euclidean=False)
        speech = np.tensordot(voices, models[:-2], 1)
        apart = _apart(speech, total - speech, grid)
        when = shares(np.square(calm * activity))
        unechoed = _apart(reverberation(speech, STRIDE * grid.hop), total - speech, grid)
        unheard = ECHO_SURCHARGE * (1 - ramp(when.T @ (unechoed * pitchless), 0, ECHO_APART))
        surcharges = (unheard + _surcharge(when.T @ (apart * pitchless))) * _registers(free * roots, grid)
        vowels = VOWEL_SURCHARGE * voicing(free * roots, grid, highest)
        dictionary.replace_last(free * roots, PENALTY + surcharges.sum(axis=1) + vowels)
        for j, registers in noises.items():
            heard = (apart * shares(_registers(calm * np.maximum(models[j] - floor, 0), grid))).sum(axis=0)
            rates[j], own = (1 - voices[j]) * (_surcharge(heard) - DISCOUNT), rough.rows()[j]
            dictionary.charge(own, rough.penalty[own] + registers @ rates[j])

    dictionary = known.extended([steady, free * roots], dictionary.penalty[-len(penalty) :])
    for j, rate in rates.items():
        own = known.rows()[j]
        dictionary.charge(own, known.penalty[own] + _registers(known.spectra[own], grid) @ rate)
    seconds = STRIDE * grid.hop / np.square(when).sum(axis=0)
    rarity = np.log(RARE_SECONDS / seconds).clip(0)
    surcharge = dictionary.penalty[-RANK:] - np.float32(PENALTY)
    return dictionary, NoiseBases(dictionary.spectra[-RANK:], surcharge, rarity)


def _registers(magnitudes: Real, grid: Grid) -> Real:
    """(..., bands) -> (..., 2), the energy below the fricatives and among them."""
    high = grid.detail.edges * grid.spacing >= HISS_HZ
    return np.asarray(
        np.square(magnitudes) @ (np.stack([~high, high]) / np.square(grid.detail.roots)).T, np.float32
    )


def _apart(speech: Real, noise: Real, grid: Grid) -> Real:
    """(frames, 2): how surely a low sound and a high one are no part of the speech.

    That is 1 / (1 + (speech / noise)^1.5) in energy. Just beside a vowel, a high one may be a fricative.
    """
    hop, own, other = STRIDE * grid.hop, _registers(speech, grid), _registers(noise, grid)
    own[:, 0], other[:, 0] = own.sum(axis=1), other.sum(axis=1)
    lead = blur(np.asarray(1 / (1 + np.minimum(own / (other + TINY), 1e6) ** 1.5), np.float32), 1)
    level = norms(speech[:, : grid.low])
    vowel = ramp(level / usual_level(level), 0.2, 0.5)
    beside = (1 - vowel) * ramp(blur(vowel, 0.25 / hop), 0, 0.15)
    return np.asarray(lead * (1 - np.stack([np.zeros_like(beside), beside], axis=1)))


def _surcharge(apart: Real) -> Real:
    """(..., 2), the share of a low and of a high sound's energy that was heard apart -> what each pays."""
    return np.asarray(SURCHARGES * (1 - ramp(apart, 0.05, 0.5)) ** 2)
