"""network.c: one layer of a network, which is a convolution over time and frequency, in fixed point."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real, aligned_stack
from cmfsep.kernels.library import LANES, call, checked, reals

Fixed = NDArray[np.int16]

LARGEST = np.iinfo(np.int16).max
# The kernel takes outputs in groups of this many.
COLUMNS = 2 * LANES


class Parameters(NamedTuple):
    """One layer's, laid out as network.c says."""

    weights: Fixed
    scales: Real
    biases: Real
    outputs: int

    @classmethod
    def of(cls, weights: NDArray[np.int8], scales: Real, biases: Real) -> "Parameters":
        """weights: (taps, inputs, outputs). scales: (outputs,).

        biases: ([steps,] outputs), on the scale of the activations.
        """
        taps, inputs, outputs = weights.shape
        even = np.pad(weights.astype(np.int16), ((0, 0), (0, inputs % 2), (0, 0)))
        pairs = _padded(even.reshape(taps, -1, 2, outputs)).swapaxes(2, 3)
        return cls(aligned_stack([pairs]), _padded(scales), _padded(np.atleast_2d(biases)), outputs)


def _padded(values: NDArray[Any]) -> NDArray[Any]:
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % COLUMNS)])


def to_fixed(values: Real, one: float) -> Fixed:
    """one: the integer that stands for 1."""
    scaled = np.multiply(values, one, dtype=np.float32, order="C")
    return np.asarray(np.rint(scaled, out=scaled).clip(-LARGEST, LARGEST, out=scaled), np.int16)


def convolve(
    x: Fixed,
    parameters: Parameters,
    taps: Sequence[tuple[int, int]],
    *,
    stride: int,
    rectified: bool,
    added: Fixed | None,
    first: int,
) -> Fixed:
    """(frames, steps, inputs) -> (frames - first, steps / stride, outputs).

    taps: the offset of each, in frames and in steps.
    added: what is added to the result after it is rectified. It has as many values.
    """
    weights, scales, biases, outputs = parameters
    if x.shape[2] % 2:
        x = np.dstack([x, np.zeros_like(x[..., :1])])
    frames, steps, inputs = x.shape
    if added is not None and outputs % LANES:
        raise ValueError(f"a layer that adds to another must have a multiple of {LANES} channels")
    width = outputs + -outputs % COLUMNS
    y = np.empty((frames - first, -(-steps // stride), outputs), np.int16)
    call(
        "convolve",
        frames,
        steps,
        inputs,
        checked(x, np.int16, (frames, steps, inputs)),
        len(taps),
        np.array(taps, np.int64),
        checked(weights, np.int16, (len(taps), inputs // 2, width, 2)),
        reals(scales, width),
        len(biases),
        reals(biases, len(biases), width),
        stride,
        int(rectified),
        0 if added is None else checked(added.reshape(y.shape), np.int16, y.shape),
        first,
        outputs,
        y,
    )
    return y
