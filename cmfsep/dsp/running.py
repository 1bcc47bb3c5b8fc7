"""Running statistics over frames, which are centred in a file and look only back in a stream."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real

# What a stream remembers from one call to the next: mostly the latest frames of something, by its name.
Past = dict[str | int, Any]


def running(
    name: str,
    combine: Callable[[Real, Real], Real],
    values: Real,
    frames: int,
    beyond: float,
    past: Past | None,
) -> Real:
    """Each frame combined with those around it, by doubling, so `frames` must be a power of two.

    beyond: the value that stands for frames outside the recording.
    """
    ahead = frames // 2 if past is None else 0
    values = with_earlier(name, values, frames - 1 - ahead, beyond, past)
    values = np.concatenate([values, np.full((ahead, values.shape[1]), beyond, values.dtype)])
    for shift in 2 ** np.arange(frames.bit_length() - 1):
        values = combine(values[shift:], values[:-shift])
    return values


def with_earlier(
    name: str, values: NDArray[Any], count: int, beyond: float, past: Past | None
) -> NDArray[Any]:
    """With the `count` frames before them, which a stream remembers under this name."""
    earlier = (
        past[name] if past and name in past else np.full((count, *values.shape[1:]), beyond, values.dtype)
    )
    values = np.concatenate([earlier, values])
    if past is not None:
        past[name] = values[-count:]
    return values
