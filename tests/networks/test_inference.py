"""The kernel against the plain equation of a network."""

import numpy as np
import pytest

from cmfsep.networks.inference import FOLDER, fitted
from cmfsep.networks.wiring import WIRING


def plainly(name, x, causal):
    stored, layers = np.load(FOLDER / f"{name}.npz"), WIRING[name].layers
    outputs = []
    for n, layer in enumerate(layers):
        x = x.reshape(len(x), -1, layer.inputs)
        frames, steps, _ = x.shape
        y = np.zeros((frames, -(-steps // layer.stride), layer.outputs)) + stored[f"bias{n}"]
        for (later, higher), weights in zip(
            layer.taps, stored[f"weights{n}"] * stored[f"scale{n}"], strict=True
        ):
            for frame, step in np.ndindex(y.shape[:2]):
                source = frame + (min(later, 0) if causal else later), step * layer.stride + higher
                if 0 <= source[0] < frames and 0 <= source[1] < steps:
                    y[frame, step] += x[source] @ weights
        x = y.clip(0) + x if y.shape == x.shape else y.clip(0)
        if layer.skip is not None:
            x = x + outputs[layer.skip].reshape(x.shape)
        outputs.append(x)
    return y


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("frames", [1, 41])
@pytest.mark.parametrize("name", WIRING)
def test_a_network_is_its_equation_whole_or_as_a_stream(name, frames, causal):
    shape = frames, WIRING[name].steps, WIRING[name].layers[0].inputs
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    wanted, past = plainly(name, x.astype(float), causal), {} if causal else None
    parts = np.split(x, [3, 4]) if causal else [x]
    found = np.concatenate([fitted(name)(part, past=past) for part in parts if len(part)])
    np.testing.assert_allclose(found.reshape(wanted.shape), wanted, atol=1e-4 * np.abs(wanted).max())


def test_every_stored_model_is_wired_and_all_fit_in_three_megabytes():
    assert {path.stem for path in FOLDER.iterdir()} == set(WIRING)
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 3_000_000
