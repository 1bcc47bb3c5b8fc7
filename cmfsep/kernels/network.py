"""network.c: one layer of a network, which is a convolution over time and frequency."""

from collections.abc import Sequence

import numpy as np

from cmfsep.arrays import Real, aligned_stack
from cmfsep.kernels.library import LANES, call, reals

# The kernel takes outputs in groups of this many.
COLUMNS = 2 * LANES


def padded(values: Real) -> Real:
    """Weights or biases, (..., outputs), as `convolve` takes them."""
    widths = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % COLUMNS)]
    return aligned_stack([np.pad(values, widths)])


def convolve(
    x: Real,
    weights: Real,
    biases: Real,
    taps: Sequence[tuple[int, int]],
    *,
    outputs: int,
    stride: int,
    rectified: bool,
    residual: bool,
    first: int,
) -> Real:
    """(frames, steps, inputs) -> (frames - first, steps / stride, outputs).

    weights: (taps, inputs, padded outputs). taps: the offset of each, in frames and in steps.
    biases: (rows, padded outputs), with one row for all steps or a row for each.
    residual: whether x is added to the result, which must then have its shape.
    """
    frames, steps, inputs = x.shape
    if residual and (inputs != outputs or stride != 1):
        raise ValueError("a residual layer must keep its shape")
    width = outputs + -outputs % COLUMNS
    y = np.empty((frames - first, -(-steps // stride), outputs), np.float32)
    call(
        "convolve",
        frames,
        steps,
        inputs,
        reals(x, frames, steps, inputs),
        len(taps),
        np.array(taps, np.int64),
        reals(weights, len(taps), inputs, width),
        len(biases),
        reals(biases, len(biases), width),
        stride,
        int(rectified),
        int(residual),
        first,
        outputs,
        y,
    )
    return y
