"""Pitch and voicing, by harmonic template matching.

The score of a pitch is the cosine between a frame's root magnitudes and that pitch's comb, once the spectral
envelope is taken out of both.
"""

from functools import lru_cache

import numpy as np

from cmfsep.arrays import Real, norms, shares
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import ramp

LOWEST_PITCH, PITCH_STEP = 70, 0.015  # in Hz, and in nepers
HARMONICS_HZ = 1500  # a voice's harmonics are distinct below this
SPEAKING_HZ = 340.0  # anyone may speak at this pitch. A higher one is more often a cry, a bark or a beep.
RAISED = 2.4  # times a talker's median pitch: that of a call or a question


def pitches(highest: float) -> Real:
    return np.asarray(np.exp(np.arange(np.log(LOWEST_PITCH), np.log(highest), PITCH_STEP)), np.float32)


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


def clarity(match: Real) -> Real:
    """How surely such a match is a pitch."""
    return ramp(match, 0.35, 0.65)


def voicing(magnitudes: Real, grid: Grid, highest: float = SPEAKING_HZ) -> Real:
    """(frames, bands) -> how surely each frame has a pitch under `highest`, from zero to one."""
    lower, higher = np.split(matches(magnitudes, grid), [np.searchsorted(PITCHES, highest)], axis=1)
    return clarity(lower.max(axis=1)) * ramp(lower.max(axis=1) - higher.max(axis=1), -0.02, 0.02)


def highest_pitch(magnitudes: Real, grid: Grid) -> float:
    """That the talker in these frames may reach."""
    pitch = matches(magnitudes, grid)[:, PITCHES < SPEAKING_HZ].argmax(axis=1)
    heard = np.bincount(pitch, weights=importance(norms(magnitudes)) * voicing(magnitudes, grid))
    return max(RAISED * float(PITCHES[np.searchsorted(heard.cumsum(), heard.sum() / 2)]), SPEAKING_HZ)


def second_pitch(match: Real, grid: Grid) -> Real:
    """From `matches`: how surely each frame has another speaking pitch beside its best one.

    An octave is no other pitch, and neither is the last frame's, which may still ring in the room.
    """
    _, patterns = _patterns(grid)
    best, logs = match.argmax(axis=1), np.log(PITCHES)
    distance = np.abs(logs - logs[best, None])
    left = match - match.max(axis=1, keepdims=True) * (patterns @ patterns.T)[best]
    left *= (distance > 0.1) & (np.abs(distance - np.log(2)) > 0.06) & (PITCHES < SPEAKING_HZ)
    new = np.abs(logs[left.argmax(axis=1)] - np.roll(logs[best], 1)) > 0.06
    return np.asarray(ramp(left.max(axis=1), 0.25, 0.45) * new)


def importance(levels: Real) -> Real:
    """Each frame's share of a vote, by its level. The loudest fifth count alike."""
    return shares(np.minimum(levels, np.quantile(levels, 0.8)))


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
