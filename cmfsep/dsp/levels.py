"""Statistics that one accident cannot move, and evidence that comes by degrees."""

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.dsp.arrays import TINY, Real

LOUD = 0.9  # the quantile of frames that stands for a source's loud ones
BANG = 2.0  # a frame counts as at most so many times as loud as those
SILENT = 1e-3  # and not at all if it is this much quieter


def usual_level(levels: Real) -> np.float32:
    """The root mean square of frames' levels, without the bangs and the silences."""
    loud = np.quantile(levels, LOUD)
    heard = np.minimum(levels[levels >= SILENT * loud], BANG * loud)
    return np.float32(np.sqrt(np.mean(np.square(heard))) + TINY)


def tamed(levels: Real) -> Real:
    """The gain, at most one, that keeps each frame from being a bang."""
    return np.asarray(np.minimum((BANG * np.quantile(levels, LOUD) + TINY) / (levels + TINY), 1), np.float32)


def ramp(values: ArrayLike, none: float, full: float) -> Real:
    """Zero up to `none`, one from `full` on, and a straight line between them."""
    return np.asarray((np.asarray(values) - none) / (full - none), np.float32).clip(0, 1)


def blur(values: Real, reach: float) -> Real:
    """(frames, ...) -> each frame's mean with its neighbours, under a Hann window of this reach."""
    count = min(max(round(reach), 1), len(values))
    window = np.hanning(2 * count + 3)[1:-1].astype(np.float32)
    padded = np.concatenate([values[:count][::-1], values, values[-count:][::-1]])
    result = np.zeros_like(values)
    for shift, weight in enumerate(window / window.sum()):
        result += weight * padded[shift : shift + len(values)]
    return result
