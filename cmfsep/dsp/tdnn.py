"""Time-delay neural networks (Waibel and others, 1989): the form of the package's small fitted models.

Each layer is y[t] = max(0, b + W [x[t − d], x[t], x[t + d]]), plus x[t] where the sizes agree. The last is
linear. The scripts of fitting/ make the weights, which are stored as bytes with a scale for each output.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cmfsep.arrays import Real

FOLDER = Path(__file__).parents[1] / "weights"


class Tdnn:
    def __init__(self, stored: Mapping[str, Any]) -> None:
        self.stored = stored = dict(stored)
        self.layers = [
            (int(delay), stored[f"weights{n}"] * stored[f"scale{n}"], stored[f"bias{n}"])
            for n, delay in enumerate(stored["delays"])
        ]

    def __call__(self, x: Real, *, causal: bool = False) -> Real:
        """(frames, inputs) -> (frames, outputs). causal: leave out x[t + d], if it was fitted for that."""
        for number, (delay, weights, bias) in enumerate(self.layers, start=1):
            y = x @ weights[len(weights) // 2]
            y += bias
            if delay:
                y[delay:] += x[:-delay] @ weights[0]
            if delay and not causal:
                y[:-delay] += x[delay:] @ weights[2]
            if number < len(self.layers):
                np.maximum(y, 0, out=y)
            x = y + x if y.shape == x.shape else y
        return x


@cache
def fitted(name: str) -> Tdnn:
    with np.load(FOLDER / f"{name}.npz") as stored:
        return Tdnn(stored)
