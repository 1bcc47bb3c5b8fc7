"""Time-delay neural networks (Waibel and others, 1989): the form of the package's small fitted models.

Each layer is y[t] = max(0, b + W [x[t − d], x[t], x[t + d]]), plus x[t] where the sizes agree. The last is
linear. A network may also slide along frequency in steps, and a negative d then counts those. The scripts of
fitting/ make the weights, which are stored as bytes with a scale for each output.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cmfsep.arrays import Real
from cmfsep.kernels.network import layer, padded

FOLDER = Path(__file__).parents[1] / "weights"


class Tdnn:
    def __init__(self, stored: Mapping[str, Any]) -> None:
        self.stored = stored = dict(stored)
        self.layers = [
            (int(delay), stored[f"weights{n}"] * stored[f"scale{n}"], stored[f"bias{n}"])
            for n, delay in enumerate(stored["delays"])
        ]
        self._steps = len(np.atleast_2d(self.layers[0][2]))
        self._padded = [
            (padded(weights), padded(np.broadcast_to(bias, (self._steps, bias.shape[-1]))))
            for _, weights, bias in self.layers
        ]

    def __call__(self, x: Real, *, past: dict[int, Real] | None = None) -> Real:
        """(frames, [steps,] inputs) -> outputs.

        past: to leave out x[t + d], if it was fitted for that. Each layer's last inputs are kept in it.
        """
        lead, x = x.shape[:-1], np.ascontiguousarray(x, np.float32).reshape(-1, self._steps, x.shape[-1])
        for n, ((delay, _, bias), (weights, biases)) in enumerate(
            zip(self.layers, self._padded, strict=True)
        ):
            first, last = 0, n == len(self.layers) - 1
            if past is not None and delay > 0:
                x, weights, first = np.concatenate([past.get(n, x[:0]), x]), weights[:2], len(past.get(n, ()))
                past[n] = x[-delay:]
            x = layer(x, weights, biases, delay=delay, outputs=bias.shape[-1], last=last, first=first)
        return x.reshape(*lead, x.shape[-1])


@cache
def fitted(name: str) -> Tdnn:
    with np.load(FOLDER / f"{name}.npz") as stored:
        return Tdnn(stored)
