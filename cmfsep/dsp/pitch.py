"""Pitch and voicing, by harmonic template matching.

The score of a pitch is the cosine between a frame's root magnitudes and that pitch's comb, once the spectral
envelope is taken out of both.
"""

from functools import lru_cache

import numpy as np

from cmfsep.arrays import Real, norms, shares
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import ramp

LOWEST_PITCH_HZ = 70
PITCH_STEP_NEPERS = 0.015
# A voice's harmonics are distinct below this frequency.
HARMONICS_HZ = 1500
# Anyone may speak at this pitch. A higher one is more often a cry, a bark or a beep.
MAX_SPEAKING_HZ = 340.0
MAX_JUDGED_BASES = 600
FORMANT_BANDS_HZ = np.array([400, 800, 1200, 1700, 2300, 3000], np.float32)


def pitches(highest: float) -> Real:
    return np.asarray(
        np.exp(np.arange(np.log(LOWEST_PITCH_HZ), np.log(highest), PITCH_STEP_NEPERS)), np.float32
    )


def combs(pitch: Real, hz: Real, spacing: float, waver: float) -> Real:
    """(pitches, bins): a peak at each harmonic, as wide as the window and the wavering make it."""
    nearest = np.maximum(np.rint(hz / pitch[:, None]), 1) * pitch[:, None]
    width = np.hypot(0.85 * spacing, waver * hz)
    peaks = np.exp(np.maximum(-0.5 * ((hz - nearest) / width) ** 2, -30))
    return np.asarray(peaks * np.sqrt(0.85 * spacing / width))


PITCHES = pitches(900)


def matches(magnitudes: Real, grid: Grid) -> Real:
    """(frames, bands) -> (frames, PITCHES), the cosine of each frame's ripple to each pitch's."""
    flatten, patterns = _patterns(grid)
    ripple = np.sqrt(magnitudes[:, : len(flatten)]) @ flatten
    return np.asarray(ripple @ patterns.T / norms(ripple)[:, None])


def voicing(magnitudes: Real, grid: Grid) -> Real:
    """(frames, bands) -> how surely each frame has a speaking pitch, from zero to one."""
    lower, higher = np.split(matches(magnitudes, grid), [np.searchsorted(PITCHES, MAX_SPEAKING_HZ)], axis=1)
    return ramp(lower.max(axis=1), 0.35, 0.65) * ramp(lower.max(axis=1) - higher.max(axis=1), -0.02, 0.02)


def speech_likeness(spectra: Real, grid: Grid) -> float:
    """How surely these bases are a voice's, from zero to one: they have a speaking pitch, and vowels."""
    step = -(-len(spectra) // MAX_JUDGED_BASES)
    voiced = voicing(spectra[::step], grid)
    # A machine may have a speaking pitch, and change it, but it has just one vowel.
    hz = grid.detail.edges[:, None].astype(np.float32) * grid.spacing
    widths = 200 + FORMANT_BANDS_HZ / 20
    filters = np.exp(np.maximum(-0.5 * ((hz - FORMANT_BANDS_HZ) / widths) ** 2, -30))
    envelopes = np.log(np.square(spectra[::step] / grid.detail.roots) @ filters + 1e-7) / 2
    envelopes -= envelopes.mean(axis=1, keepdims=True)
    vowels = shares(voiced + np.float32(0.01))
    variety = np.sqrt(vowels @ np.square(envelopes - vowels @ envelopes).mean(axis=1))
    return float(ramp(voiced.mean(), 0.18, 0.29) * ramp(variety, 0.2, 0.32))


def _patterns(grid: Grid) -> tuple[Real, Real]:
    return _flat_combs(min(round(HARMONICS_HZ / grid.spacing), grid.detail.plain), grid.spacing)


@lru_cache(maxsize=4)
def _flat_combs(bins: int, spacing: float) -> tuple[Real, Real]:
    """A matrix that takes the envelope out of spectra, and each pitch's comb so treated."""
    hz = np.arange(bins, dtype=np.float32) * spacing
    nearby = np.abs(hz[:, None] - hz) < 200
    flatten = ((np.eye(bins) - nearby / nearby.sum(axis=0)) * (hz > 40)).astype(np.float32)
    patterns = combs(PITCHES, hz, spacing, 0.012) @ flatten
    return flatten, patterns / norms(patterns)[:, None]
