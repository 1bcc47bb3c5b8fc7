"""Robust levels: one bang or one silence moves none of them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cmfsep.arrays import TINY, Flags, Real

# This quantile of the frames' levels stands for a source's loud frames.
LOUD_QUANTILE = 0.9
# A frame counts as at most this many times as loud as the loud frames.
BANG_RATIO = 2.0
# A frame below this fraction of the loud frames' level is left out of the usual level.
SILENCE_RATIO = 1e-3
# A frame below this fraction of the loud frames' level is a pause.
PAUSE_RATIO = 0.01
# Pauses are judged without this many of the loudest frames, or a twentieth of all if that is more.
BRIEF_FRAMES = 24

Levels = NDArray[np.floating]


def loud_level(levels: Levels, weights: Levels | None = None) -> float:
    """The LOUD_QUANTILE quantile of frames' levels."""
    if weights is None:
        return float(np.quantile(levels, LOUD_QUANTILE))
    return float(np.quantile(levels, LOUD_QUANTILE, weights=weights, method="inverted_cdf"))


def usual_level(levels: Levels, weights: Levels | None = None) -> np.float32:
    """The RMS of frames' levels, with bangs clipped. Without `weights`, silent frames are left out."""
    loud = loud_level(levels, weights)
    counts = levels >= SILENCE_RATIO * loud if weights is None else weights
    return np.float32(
        np.sqrt(np.average(np.square(np.minimum(levels, BANG_RATIO * loud)), weights=counts)) + TINY
    )


def bang_gains(levels: Real) -> Real:
    """The gain, at most one, that keeps each frame from being a bang."""
    return np.asarray(np.minimum((BANG_RATIO * loud_level(levels) + TINY) / (levels + TINY), 1), np.float32)


def audible(energy: Levels) -> Flags:
    """Which frames hold the source and not a pause. A thump is too brief to make a pause of the rest."""
    heard = np.sort(energy[energy >= 1e-10 * energy.max()])
    brief = min(max(len(heard) // 20, BRIEF_FRAMES), len(heard) // 3)
    return np.asarray(energy > PAUSE_RATIO**2 * heard[-1 - brief])


def ramp(values: ArrayLike, none: float, full: float) -> Real:
    """Zero up to `none`, one from `full` on, and a straight line between them."""
    return np.asarray((np.asarray(values) - none) / (full - none), np.float32).clip(0, 1)
