"""Whether a trained source is a voice, how loud a recording's talker is, and whether there is a second."""

import numpy as np

from cmfsep.arrays import Real, norms, shares
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import SILENT, bang_gains, ramp, usual_level
from cmfsep.dsp.noise_floor import above_floor
from cmfsep.dsp.pitch import PITCHES, SPEAKING_HZ, clarity, importance, matches, second_pitch, voicing
from cmfsep.enhancement.mask import WEIGHTS, log_odds
from cmfsep.enhancement.reverberation import reverberation

MOST_BASES = 600  # of a source, that are judged
FORMANT_BANDS = np.array([400, 800, 1200, 1700, 2300, 3000], np.float32)  # Hz
UNVOICED = 0.01  # of a voiced frame's vote
# The features of a logistic model of a second talker.
SECOND = (
    "prior",
    "fresh",  # the universal voice's energy that is not the trained one's or its echo
    "dual",  # frames with two pitches
    "high",  # frames above a speaking pitch: a raised voice or a cry, which training did not have
    "steady",  # the floor's share of the level; a steady noise has chance harmonics
)


def speech_likeness(spectra: Real, grid: Grid) -> float:
    """How surely these bases are a voice's, from zero to one: they have a speaking pitch, and vowels."""
    step = -(-len(spectra) // MOST_BASES)
    voiced = voicing(spectra[::step], grid)
    # A machine may have a speaking pitch, and change it, but it has just one vowel.
    hz = grid.detail.edges[:, None].astype(np.float32) * grid.spacing
    filters = np.exp(np.maximum(-0.5 * ((hz - FORMANT_BANDS) / (200 + FORMANT_BANDS / 20)) ** 2, -30))
    envelopes = np.log(np.square(spectra[::step] / grid.detail.roots) @ filters + 1e-7) / 2
    envelopes -= envelopes.mean(axis=1, keepdims=True)
    vowels = shares(voiced + np.float32(0.01))
    variety = np.sqrt(vowels @ np.square(envelopes - vowels @ envelopes).mean(axis=1))
    return float(ramp(voiced.mean(), 0.18, 0.29) * ramp(variety, 0.2, 0.32))


def speech_presence(above: Real, grid: Grid) -> float:
    """How surely someone speaks in these magnitudes, from which the floor has been taken."""
    return float(ramp(importance(norms(above[:, : grid.low])) @ voicing(above, grid), 0.08, 0.2))


def talker_level(observed: Real, floor: Real, grid: Grid) -> float:
    """The root mean square of what rises above the floor in voiced frames, so no door or beep moves it.

    Other frames have a small vote, for a recording in which nobody speaks.
    """
    levels = norms(np.maximum(observed - floor, 0) / grid.detail.roots)
    votes = voicing(above_floor(observed, floor), grid) + UNVOICED * (levels >= SILENT * usual_level(levels))
    return float(usual_level(levels, votes))


def second_talker(
    known: Real, generic: Real, observed: Real, floor: Real, grid: Grid, talkers: float = 1
) -> float:
    """How surely the models of a trained voice and of the universal one are of two talkers.

    All are (frames, bands), of frames that share no samples. talkers: how many the first model is of.
    Splitting one voice costs far more than leaving two together, so this is zero up to log-odds of 0.5.
    """
    features = _second_features(known, generic, observed, floor, grid)
    features["dual"] -= 2 * np.log(max(talkers, 1))  # several have two pitches without any stranger
    return float(ramp(log_odds(WEIGHTS["second talker"], features), 0.5, 2))


def _second_features(known: Real, generic: Real, observed: Real, floor: Real, grid: Grid) -> dict[str, float]:
    roots, above = grid.detail.roots, above_floor(observed, floor)
    match, bands = matches(above, grid), slice(round(60 / grid.spacing), grid.low)
    calm = bang_gains(norms(observed[:, bands]))[:, None]
    known, generic, above = (calm * each[:, bands] for each in (known, generic, above))
    # A frame votes by its pitch, which a door lacks, and by its spread over the bands, which a beep does.
    pitched = clarity(match[:, PITCHES < SPEAKING_HZ].max(axis=1)) + UNVOICED
    votes = shares(importance(np.quantile(above, 0.75, axis=1) ** 2) * pitched)
    steady = usual_level(norms(floor / roots))
    fresh = np.maximum(np.minimum(generic, above) - reverberation(known, grid.hop * grid.overlap), 0)
    high = clarity(match.max(axis=1)) * (PITCHES[match.argmax(axis=1)] > SPEAKING_HZ)
    return {
        "prior": 1,
        "fresh": np.log(votes @ (norms(fresh) / np.hypot(norms(known), norms(generic))) ** 2 + 0.002),
        "dual": np.log(votes @ second_pitch(match, grid) + 0.02),
        "high": np.log(votes @ high + 0.02),
        "steady": steady / np.hypot(steady, talker_level(observed, floor, grid)),
    }
