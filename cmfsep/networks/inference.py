"""Running a fitted network. Its weights are stored as bytes, with a scale for each output."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cmfsep.arrays import Real
from cmfsep.dsp.running import Past
from cmfsep.kernels.network import LARGEST, Parameters, convolve, to_fixed
from cmfsep.networks.wiring import WIRING, Wiring

FOLDER = Path(__file__).parents[1] / "weights"


class Network:
    """stored: each layer's weights, (taps, inputs, outputs), its scale, and its bias, ([steps,] outputs)."""

    def __init__(self, wiring: Wiring, stored: Mapping[str, Any]) -> None:
        self.wiring, self._one = wiring, (LARGEST + 1) / wiring.largest
        self.parameters = [
            Parameters.of(stored[f"weights{n}"], stored[f"scale{n}"], self._one * stored[f"bias{n}"])
            for n in range(len(wiring.layers))
        ]

    def __call__(self, features: Real, *, past: Past | None = None) -> Real:
        """(frames, steps, inputs) -> (frames, steps, outputs). An axis of one step is left out of both.

        past: for a stream. A frame stands in for those after it, and each layer keeps its last inputs here.
        """
        layers = self.wiring.layers
        x = to_fixed(features, self._one).reshape(len(features), self.wiring.steps, layers[0].inputs)
        skipped = {layer.skip: x for layer in layers}
        for n, (layer, parameters) in enumerate(zip(layers, self.parameters, strict=True)):
            x = x.reshape(len(x), x.shape[1] * x.shape[2] // layer.inputs, layer.inputs)
            taps, known = layer.taps, 0
            if past is not None and layer.frames:
                taps = [(min(frames, 0), steps) for frames, steps in taps]
                earlier = past.get(n, x[:0])
                x, known = np.concatenate([earlier, x]), len(earlier)
                past[n] = x[-layer.frames :]
            hidden = n < len(layers) - 1
            added = x[known:] if hidden and layer.keeps_shape else None
            if layer.skip is not None:
                added = skipped.pop(layer.skip)
            x = convolve(x, parameters, taps, stride=layer.stride, rectified=hidden, added=added, first=known)
            if n in skipped:
                skipped[n] = x
        outputs: Real = np.divide(x, self._one, dtype=np.float32)
        return outputs[:, 0] if x.shape[1] == 1 else outputs


@cache
def fitted(name: str) -> Network:
    with np.load(FOLDER / f"{name}.npz") as stored:
        return Network(WIRING[name], stored)
