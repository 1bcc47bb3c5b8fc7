import numpy as np
import pytest

from cmfsep.dsp.tdnn import fitted


def plainly(network, x, causal):
    for number, (delay, weights, bias) in enumerate(network.layers, start=1):
        taps, y = (x @ weights[:, None] if x.ndim > 2 else x @ weights), bias
        for tap, away in zip(taps, [-1, 0, 1] if delay else [0], strict=True):
            axis, places = int(delay < 0), np.arange(tap.shape[int(delay < 0)]) + away * abs(delay)
            there = (places >= 0) & (places < len(places)) & (not (causal and away * delay > 0 < delay))
            y = y + (np.moveaxis(tap.take(places, axis, mode="clip"), axis, -1) * there).transpose(
                np.insert(np.arange(x.ndim - 1), axis, x.ndim - 1)
            )
        x = y if number == len(network.layers) else np.maximum(y, 0) + (x if x.shape == y.shape else 0)
    return x


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("name", "shape"), [("mask", (29, 320)), ("mask", (1, 320)), ("pitch", (13, 20, 24))]
)
def test_the_kernel_is_a_sum_of_delayed_products(name, shape, causal):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    wanted = plainly(fitted(name), x.astype(float), causal)
    past = {} if causal else None
    found = np.concatenate(
        [fitted(name)(part, past=past) for part in np.split(x, [3, 4] * causal) if len(part)]
    )
    np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())
