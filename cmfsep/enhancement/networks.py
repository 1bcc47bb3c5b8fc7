"""How the mask estimator's networks are wired. It is written once, for NumPy and for PyTorch, which fits it.

A wide network sees whole frames, and says what kind of sound is there. Two narrow ones then slide along
frequency, so that what they learn of one harmonic holds for all: the first over the scores of 160 pitches,
and the second over the cells, to which it adds what those pitches explain.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cmfsep.arrays import Real, norms
from cmfsep.dsp.pitch import combs

GROUP, PITCH_GROUP = 4, 8  # bands, and pitches, that a narrow network takes at a step
PITCHES = np.geomspace(65, 700, 160, dtype=np.float32)

Network = Callable[[Any], Any]


@cache
def harmonics(bands: int, even: int, spacing: float) -> Real:
    """(PITCHES, bands): each one's comb less its local mean, over the bands that are single bins."""
    hz = np.arange(even, dtype=np.float32) * np.float32(spacing)
    near = np.abs(hz[:, None] - hz) < np.maximum(PITCHES, 100)[:, None, None]
    peaks = combs(PITCHES, hz, spacing, 0.008)
    peaks -= np.einsum("pf,pfg->pg", peaks, near / near.sum(axis=1, keepdims=True, dtype=np.float32))
    return np.pad(peaks / norms(peaks)[:, None], ((0, 0), (0, bands - even))).astype(np.float32)


def coarse_odds(wide: Network, cells: Any) -> Any:
    """a + b · snr + c · peak, where the network gives a, b and c. So the cells keep their own detail."""
    bands, lead = cells.shape[-1], cells.shape[:-2]
    outputs = wide(cells[..., :2, :].reshape(*lead, -1))
    slopes = outputs[..., bands:].reshape(*lead, 2, -1, 1)
    terms = (slopes * cells[..., 1:, :].reshape(*lead, 2, -1, GROUP)).reshape(*lead, 2, bands)
    return outputs[..., :bands] + terms[..., 0, :] + terms[..., 1, :]


def refined_odds(tracker: Network, refiner: Network, odds: Any, cells: Any, sieve: Any, xp: Any = np) -> Any:
    """odds: (..., frames, bands). cells: (..., frames, 3, bands). sieve: `harmonics`. xp: their library."""
    level, snr, peak = (cells[..., n, :] for n in range(3))
    first = odds.clip(-8, 8) / 3
    scores = _product(xp.stack([level, xp.exp(level - 1), first / 2], -2), sieve.T)
    explained = _product(across(tracker, scores, PITCH_GROUP).clip(0, None), sieve) / 3
    spoken = level + first.clip(None, 0) * 1.5
    maps = xp.concatenate([xp.stack([level, snr, peak, first, spoken], -2), explained], -2)
    change = across(refiner, maps, GROUP)
    return odds + 2 * (change[..., 0, :] + change[..., 1, :] * peak)


def across(network: Network, maps: Any, group: int) -> Any:
    """(..., frames, maps, bands) -> the same with the network's maps, which takes `group` bands at a step."""
    *lead, count, bands = maps.shape
    outputs = network(
        maps.reshape(*lead, count, -1, group).swapaxes(-3, -2).reshape(*lead, -1, count * group)
    )
    return outputs.reshape(*lead, bands // group, -1, group).swapaxes(-3, -2).reshape(*lead, -1, bands)


def _product(rows: Any, matrix: Any) -> Any:
    return (rows.reshape(-1, rows.shape[-1]) @ matrix).reshape(*rows.shape[:-1], -1)
