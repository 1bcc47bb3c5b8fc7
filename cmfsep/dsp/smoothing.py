"""Smoothing, and morphology on runs of frames.

scipy.ndimage has the like, but importing it takes 0.15 s, which is a sixth of cleaning a clip of 2.5 minutes.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Flags, Real


def smooth(values: Real, axis: int = -2, share: float = 0.25) -> Real:
    """y[t] = x[t] + share (x[t − 1] − 2 x[t] + x[t + 1]), with the ends mirrored."""
    result = values.copy()
    view = np.moveaxis(result, axis, 0)
    flow = np.diff(view, axis=0)
    flow *= np.float32(share)
    view[:-1] += flow
    view[1:] -= flow
    return result


def blur(values: Real, reach: float) -> Real:
    """(frames, ...) -> each frame's mean with its neighbours, under a Hann window of this reach."""
    count = min(max(round(reach), 1), len(values))
    window = np.hanning(2 * count + 3)[1:-1].astype(np.float32)
    return np.asarray(np.einsum("...n,n->...", nearby(values, count, 0, "symmetric"), window / window.sum()))


def by_sample(gains: NDArray[Any], step: int, first: int, last: int) -> Real:
    """Samples first to last of the straight lines through gains that lie amid steps of so many samples.

    np.interp takes twenty times as long, as it searches for each sample's place.
    """
    start, stop = (first + step // 2) // step, (last + step // 2) // step + 1
    knots = gains[np.arange(start - 1, stop).clip(0, len(gains) - 1)].astype(np.float32)
    lines = knots[:-1, None] + np.diff(knots)[:, None] * (np.arange(step, dtype=np.float32) / step)
    return np.asarray(lines.ravel()[(first + step // 2) % step :][: last - first])


def nearby(
    values: NDArray[Any], reach: int, axis: int = -1, ends: Literal["edge", "symmetric"] = "edge"
) -> NDArray[Any]:
    """A view with a new last axis, of each value amid its 2 * reach neighbours."""
    widths = [(reach, reach) if n == axis % values.ndim else (0, 0) for n in range(values.ndim)]
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, widths, ends), 2 * reach + 1, axis)


def running_maximum(values: Real, reach: int) -> Real:
    return np.asarray(nearby(values, reach).max(axis=-1))


def dilate(flags: Flags, reach: int) -> Flags:
    return np.asarray(nearby(flags, reach).any(axis=-1))


def erode(flags: Flags, reach: int) -> Flags:
    return np.asarray(nearby(flags, reach).all(axis=-1))


def runs(flags: Flags) -> list[tuple[int, int]]:
    """The start and stop of each run of true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
