"""Robust levels: one bang or one silence moves none of them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cmfsep.arrays import TINY, Flags, Real

LOUD = 0.9  # the quantile of frames that stands for a source's loud ones
BANG = 2.0  # a frame counts as at most so many times as loud as those
SILENT = 1e-3  # and not at all if it is this much quieter
PAUSE = 0.01  # of the loud frames' level: a frame under this is a pause
BRIEF = 24  # frames, or a twentieth of all: so many loud ones do not set that level
Levels = NDArray[np.floating]


def loud_level(levels: Levels, weights: Levels | None = None) -> float:
    """The LOUD quantile of frames' levels."""
    if weights is None:
        return float(np.quantile(levels, LOUD))
    return float(np.quantile(levels, LOUD, weights=weights, method="inverted_cdf"))


def usual_level(levels: Levels, weights: Levels | None = None) -> np.float32:
    """The root mean square of frames' levels, with bangs clipped. Unless they have weights, no silences."""
    loud = loud_level(levels, weights)
    counts = levels >= SILENT * loud if weights is None else weights
    return np.float32(np.sqrt(np.average(np.square(np.minimum(levels, BANG * loud)), weights=counts)) + TINY)


def bang_gains(levels: Real) -> Real:
    """The gain, at most one, that keeps each frame from being a bang."""
    return np.asarray(np.minimum((BANG * loud_level(levels) + TINY) / (levels + TINY), 1), np.float32)


def audible(energy: Levels) -> Flags:
    """Which frames hold the source and not a pause. A thump is too brief to make a pause of the rest."""
    heard = np.sort(energy[energy >= 1e-10 * energy.max()])
    brief = min(max(len(heard) // 20, BRIEF), len(heard) // 3)
    return np.asarray(energy > PAUSE**2 * heard[-1 - brief])


def ramp(values: ArrayLike, none: float, full: float) -> Real:
    """Zero up to `none`, one from `full` on, and a straight line between them."""
    return np.asarray((np.asarray(values) - none) / (full - none), np.float32).clip(0, 1)
