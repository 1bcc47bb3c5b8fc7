"""A voice in general, from textbook acoustics and no audio: harmonics under formants."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmfsep.core.arrays import Real, norms, shares
from cmfsep.core.dictionary import Grid

Floats = NDArray[Any]

LOWEST_PITCH, HIGHEST_PITCH = 75, 330  # Hz
FIRST_FORMANTS = (250, 350, 480, 620, 780)
SECOND_FORMANTS = (900, 1300, 1750, 2250)
UPPER_FORMANTS = (2650, 3600, 4600)
BANDWIDTHS = (100, 150, 250, 350, 500)  # of the five formants
HISSES = (3000, 4000, 5500, 7500)  # centres of fricatives
VOICED = 0.25  # the share of spectra with a speaking pitch: 0.4 to 0.8 for speech
STEADY = 0.6  # the standard deviation of loudness, in nepers: about 1.1 for speech, 0.3 for babble
SAME = 0.65  # spectra's mean cosine to each other: about 0.4 for speech, over 0.7 for steady noise
WAVER = 0.012  # how far the pitch moves within a frame, which blurs the upper harmonics


def _pitches(highest: float) -> Floats:
    return np.asarray(np.exp(np.arange(np.log(LOWEST_PITCH), np.log(highest), 0.02)))


def _combs(pitches: Floats, hz: Floats, spacing: float) -> Floats:
    """(pitches, bins): a peak at each harmonic, as wide as the window and the wavering make it."""
    nearest = np.maximum(np.rint(hz / pitches[:, None]), 1) * pitches[:, None]
    width = np.hypot(0.75 * spacing, WAVER * hz)
    return np.asarray(np.exp(-0.5 * ((hz - nearest) / width) ** 2) * np.sqrt(0.75 * spacing / width))


def _vowel(first: float, second: float, hz: Floats) -> Floats:
    envelope = np.hypot(1, hz / 150) ** -0.7  # the glottal source falls by 4 dB an octave
    for formant, bandwidth in zip((first, second, *UPPER_FORMANTS), BANDWIDTHS, strict=True):
        envelope *= formant**2 / np.hypot(formant**2 - hz**2, hz * bandwidth)
    return np.asarray(envelope + 0.002 * envelope.max() / (1 + hz / 4000))


def generic_voice(grid: Grid) -> Real:
    """Bases for any speaking voice, (bases, detail bands): each vowel at each pitch, and some fricatives."""
    hz = np.arange(grid.bins) * grid.spacing
    excitations = _combs(_pitches(0.9 * HIGHEST_PITCH), hz, grid.spacing) + np.minimum(hz / 10_000, 0.3)
    vowels = [excitations * _vowel(*formants, hz) for formants in product(FIRST_FORMANTS, SECOND_FORMANTS)]
    hisses = [
        np.exp(-0.5 * ((hz / centre - 1) / width) ** 2) + 0.02 for centre in HISSES for width in (0.15, 0.3)
    ]
    spectra = np.vstack([*vowels, *hisses]).astype(np.float32)
    return grid.detail.pool(spectra / norms(spectra)[:, None])


def is_voice(spectra: Real, loudness: Real, grid: Grid) -> bool:
    """Whether these bases are one voice's: pitched like speech, and varied as an engine or a crowd is not."""
    if loudness.std() < STEADY:  # never so for factorised bases, whose loudness is NaN
        return False
    bins = min(round(1500 / grid.spacing), grid.detail.plain)
    hz = np.arange(bins) * grid.spacing
    nearby = np.abs(hz[:, None] - hz) < 200

    def ripple(values: Floats) -> Real:
        rest = (values - values @ (nearby / nearby.sum(axis=0)))[:, hz > 40].astype(np.float32)
        return np.asarray(rest / norms(rest)[:, None])

    low, importance = spectra[:, :bins], shares(np.exp(np.nan_to_num(loudness)))
    pitches = _pitches(900)  # past any speaking pitch, so that a baby's cry is not heard an octave down
    match = ripple(np.sqrt(low)) @ ripple(_combs(pitches, hz, grid.spacing)).T
    voiced = (match.max(axis=1) > 0.6) & (pitches[match.argmax(axis=1)] < HIGHEST_PITCH)
    sameness = norms(importance @ (low / norms(low)[:, None])) ** 2
    return bool(importance @ voiced > VOICED and sameness < SAME)
