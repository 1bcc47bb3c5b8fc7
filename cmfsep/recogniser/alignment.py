"""The forced alignment that gives words their times."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real


def monotonic_path(scores: Real) -> NDArray[np.intp]:
    """(rows, frames) -> the frame at which each row but the first takes over, for the largest sum."""
    sums = np.pad(scores.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    best, gains = sums[0], []
    for row in sums[1:]:
        gains.append(best - row)
        best = row + np.maximum.accumulate(gains[-1])
    starts = [scores.shape[1]]
    for gain in reversed(gains):
        starts.append(int(gain[: starts[-1] + 1].argmax()))
    return np.array(starts[:0:-1], np.intp)
