"""A universal speech dictionary, from the source-filter model and no audio: harmonics under formants."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real
from cmfsep.core.dictionary import Source, from_factors
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.pitch import combs, pitches

Floats = NDArray[Any]

HIGHEST_PITCH_HZ = 360
# The pitch moves by one of these fractions within a frame, which blurs the upper harmonics.
WAVERS = (0.006, 0.015, 0.036)
# A formant has a usual frequency in Hz, a spread in nepers, a half width in Hz, and a height in nepers.
FORMANTS = ((450, 0.3, 150, 1.9), (1450, 0.28, 200, 1.7), (2650, 0.1, 300, 1.4), (3700, 0.1, 300, 1.4))
VOWELS = 163
VOWELS_PER_PITCH = 20
FRICATIVES = 144
# A fricative's loudness is relative to a vowel's.
FRICATIVE_LOUDNESS_NEPERS = -0.5


def universal_dictionary(grid: Grid) -> Source:
    """Bases for any speaking voice: a seeded draw of vowels at each pitch, and of fricatives."""
    hz = np.arange(grid.bins, dtype=np.float32) * grid.spacing
    random = np.random.default_rng(0)
    breath = np.minimum(0.034 + hz / 25_000, 0.2)
    sources = np.stack([combs(pitches(HIGHEST_PITCH_HZ), hz, grid.spacing, w) + breath for w in WAVERS])
    n = np.arange(sources.shape[1] * VOWELS_PER_PITCH)
    voiced = sources[n % len(WAVERS), n // VOWELS_PER_PITCH] * _vowels(hz, random)[n % VOWELS]
    loudness = np.repeat(np.array([0, FRICATIVE_LOUDNESS_NEPERS], np.float32), [len(voiced), FRICATIVES])
    return replace(from_factors(np.vstack([voiced, _fricatives(hz, random)]), grid), loudness=loudness)


def _vowels(hz: Real, random: np.random.Generator) -> Real:
    def draw() -> Floats:
        return random.standard_normal((VOWELS, 1), np.float32).clip(-2, 2)

    envelope = -(1.3 + 0.45 * draw()) * np.log(np.hypot(1, hz / 250))
    for usual, spread, width, height in FORMANTS:
        envelope += height * (1 + draw()) / np.hypot(1, (hz - usual * np.exp(spread * draw())) / width)
    return np.asarray(np.exp(envelope))


def _fricatives(hz: Real, random: np.random.Generator) -> Real:
    """From "sh" to a whistled "s": a steep rise to a peak, and mostly a slower fall."""
    peak = np.geomspace(2500, 8000, FRICATIVES, dtype=np.float32)[:, None]
    rise = random.uniform(0.03, 0.3, (FRICATIVES, 1)).astype(np.float32)
    fall = random.uniform(0.04, 0.8, (FRICATIVES, 1)).astype(np.float32)
    distance = hz / peak - 1
    return np.asarray(np.exp(-np.hypot(1, distance / np.where(distance < 0, rise, fall))) + 0.005)
