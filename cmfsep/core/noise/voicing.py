"""Evidence that a spectrum, or a trained source, is a speaking voice."""

from functools import lru_cache

import numpy as np

from cmfsep.core.arrays import TINY, Real, norms, shares
from cmfsep.core.dictionary import Grid
from cmfsep.core.levels import ramp, tamed, usual_level
from cmfsep.core.noise.voice import combs, pitches

HARMONICS_HZ = 1500  # a voice's harmonics are distinct below this
SPEAKING_HZ = 340  # a pitch above this is more often a cry, a bark or a beep
MOST_BASES = 600  # of a source, that are judged
FORMANT_BANDS = np.array([400, 800, 1200, 1700, 2300, 3000], np.float32)  # Hz


def harmonicity(magnitudes: Real, grid: Grid) -> tuple[Real, Real]:
    """(frames, bands) -> each frame's best match, up to one, with a speaking pitch and with a higher one."""
    flatten, patterns, speaking = _patterns(
        min(round(HARMONICS_HZ / grid.spacing), grid.detail.plain), grid.spacing
    )
    ripple = np.sqrt(magnitudes[:, : len(flatten)]) @ flatten
    match = ripple @ patterns.T / norms(ripple)[:, None]
    return match[:, :speaking].max(axis=1), match[:, speaking:].max(axis=1)


def voicing(magnitudes: Real, grid: Grid) -> Real:
    """(frames, bands) -> how surely each frame has a speaking pitch, from zero to one."""
    speaking, higher = harmonicity(magnitudes, grid)
    return ramp(speaking, 0.35, 0.65) * ramp(speaking - higher, -0.02, 0.02)


def speech_likeness(spectra: Real, loudness: Real, grid: Grid) -> float:
    """How surely these bases are one voice's, from zero to one: pitched, with vowels, and in syllables.

    Each ramp ends where speech in a room, down a telephone or in noise begins.
    """
    step = -(-len(spectra) // MOST_BASES)
    voiced, level = voicing(spectra[::step], grid), np.exp(np.nan_to_num(loudness[::step]))
    importance = shares(np.minimum(level, np.quantile(level, 0.8)))

    # A machine may have a speaking pitch, and change it, but it has just one vowel.
    hz = grid.detail.edges[:, None].astype(np.float32) * grid.spacing
    filters = np.exp(np.maximum(-0.5 * ((hz - FORMANT_BANDS) / (200 + FORMANT_BANDS / 20)) ** 2, -30))
    envelopes = np.log(np.square(spectra[::step] / grid.detail.roots) @ filters + 1e-7) / 2
    envelopes -= envelopes.mean(axis=1, keepdims=True)
    vowels = shares(importance * (voiced + 0.01))
    variety = np.sqrt(vowels @ np.square(envelopes - vowels @ envelopes).mean(axis=1))

    # A crowd has pitches and vowels, but an even level. Factorised bases have no level, and pass.
    unevenness = np.nan_to_num(loudness.std(), nan=1)
    return float(
        ramp(importance @ voiced, 0.18, 0.29) * ramp(variety, 0.2, 0.32) * ramp(unevenness, 0.35, 0.55)
    )


def speech_presence(target: Real, floor: Real, grid: Grid) -> float:
    """How surely someone speaks in these magnitudes, above their floor."""
    above = np.maximum(target - floor, 0.1 * target)
    level = norms(above[:, : grid.low])
    return float(ramp(shares(np.minimum(level, np.quantile(level, 0.8))) @ voicing(above, grid), 0.08, 0.2))


def second_voice(known: Real, generic: Real, target: Real, floor: Real, grid: Grid) -> float:
    """How surely the models of a trained voice and of the generic one, (frames, bands), are of two talkers.

    Two talkers often sound at once on different harmonics, or else the trained one explains little. Both
    signs are allowed for a steady noise, in which the generic voice finds chance harmonics.
    """
    roots = grid.detail.roots
    steady = max(float(usual_level(norms(floor / roots)) / usual_level(norms(target / roots))) - 0.17, 0)
    bands = slice(round(60 / grid.spacing), grid.low)
    calm = tamed(norms(target[:, bands]))[:, None]
    known, generic, target, floor = (calm * each[:, bands] for each in (known, generic, target, floor))
    a, b, above = norms(known), norms(generic), norms(np.maximum(target - floor, 0))
    cosine = np.einsum("tf,tf->t", known, generic) / (a * b + TINY)
    apart = (a * b) @ np.maximum(1 - 2 * cosine**2, 0) / (a @ a + b @ b + TINY)
    share = shares(np.minimum(above, np.quantile(above, 0.8)) ** 2) @ (b * b / (a * a + b * b + TINY))
    together = ramp((apart - 0.1 * steady) * max(share - 0.15, 0), 0.0004, 0.0008)
    return float(max(together, ramp(share - 2.5 * steady, 0.36, 0.46)))


@lru_cache(maxsize=4)
def _patterns(bins: int, spacing: float) -> tuple[Real, Real, int]:
    """A matrix that takes the envelope out of spectra, combs so treated, and how many could be speech."""
    hz, pitch = np.arange(bins, dtype=np.float32) * spacing, pitches(900)
    nearby = np.abs(hz[:, None] - hz) < 200
    flatten = ((np.eye(bins) - nearby / nearby.sum(axis=0)) * (hz > 40)).astype(np.float32)
    patterns = combs(pitch, hz, spacing, 0.012) @ flatten
    return flatten, patterns / norms(patterns)[:, None], int(np.searchsorted(pitch, SPEAKING_HZ))
