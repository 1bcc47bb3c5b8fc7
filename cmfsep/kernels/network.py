"""network.c: one layer of a time-delay network."""

import numpy as np

from cmfsep.arrays import Real, aligned_stack
from cmfsep.kernels.library import LANES, call, reals


def padded(values: Real) -> Real:
    """Weights or biases, (..., outputs), as `layer` takes them."""
    return aligned_stack(
        [np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % (2 * LANES))])]
    )


def layer(
    x: Real, weights: Real, biases: Real, *, delay: int, outputs: int, last: bool, first: int = 0
) -> Real:
    """(frames, steps, inputs) -> (frames - first, steps, outputs).

    weights: (taps, inputs, padded outputs), for x before, x, and x after if there is a third; or for x alone.
    delay: between taps, in frames, or if it is negative in steps. biases: (steps, padded outputs).
    last: whether to leave it linear. Otherwise it is rectified, and added to x if they have one shape.
    """
    (frames, steps, inputs), taps, width = x.shape, min(len(weights), 3), outputs + -outputs % (2 * LANES)
    y = np.empty((frames - first, steps, outputs), np.float32)
    form = taps, delay, reals(weights, taps, inputs, width), reals(biases, steps, width)
    ending = int(not last), int(inputs == outputs and not last)
    call("layer", frames, steps, inputs, reals(x, *x.shape), *form, *ending, max(first, 0), outputs, y)
    return y
