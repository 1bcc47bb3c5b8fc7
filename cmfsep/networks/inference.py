"""Running a fitted network. Its weights are stored as bytes, with a scale for each output."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cmfsep.arrays import Real
from cmfsep.dsp.running import Past
from cmfsep.kernels.network import convolve, padded
from cmfsep.networks.wiring import WIRING, Wiring

FOLDER = Path(__file__).parents[1] / "weights"


class Network:
    """stored: each layer's weights, (taps, inputs, outputs), its scale, and its bias, ([steps,] outputs)."""

    def __init__(self, wiring: Wiring, stored: Mapping[str, Any]) -> None:
        numbers = range(len(wiring.layers))
        self.wiring = wiring
        self.weights = [padded(stored[f"weights{n}"] * stored[f"scale{n}"]) for n in numbers]
        self.biases = [padded(np.atleast_2d(stored[f"bias{n}"])) for n in numbers]

    def __call__(self, x: Real, *, past: Past | None = None) -> Real:
        """(frames, steps, inputs) -> (frames, steps, outputs). An axis of one step is left out of both.

        past: for a stream. A frame stands in for those after it, and each layer keeps its last inputs here.
        """
        x = np.ascontiguousarray(x, np.float32)
        x = x.reshape(len(x), self.wiring.steps, self.wiring.layers[0].inputs)
        skipped = {layer.skip: x for layer in self.wiring.layers}
        for n, layer in enumerate(self.wiring.layers):
            x = x.reshape(len(x), x.shape[1] * x.shape[2] // layer.inputs, layer.inputs)
            taps, known = layer.taps, 0
            if past is not None and layer.frames:
                taps = [(min(frames, 0), steps) for frames, steps in taps]
                earlier = past.get(n, x[:0])
                x, known = np.concatenate([earlier, x]), len(earlier)
                past[n] = x[-layer.frames :]
            hidden = n < len(self.wiring.layers) - 1
            x = convolve(
                x,
                self.weights[n],
                self.biases[n],
                taps,
                outputs=layer.outputs,
                stride=layer.stride,
                rectified=hidden,
                residual=hidden and layer.keeps_shape,
                first=known,
            )
            if layer.skip is not None:
                x += skipped.pop(layer.skip).reshape(x.shape)
            if n in skipped:
                skipped[n] = x
        return x[:, 0] if x.shape[1] == 1 else x


@cache
def fitted(name: str) -> Network:
    with np.load(FOLDER / f"{name}.npz") as stored:
        return Network(WIRING[name], stored)
