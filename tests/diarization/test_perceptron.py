import numpy as np
import pytest

from cmfsep.diarization.perceptron import Perceptron


def test_the_gradient_is_the_slope_of_the_loss():
    random = np.random.default_rng(0)
    network, inputs, slope = (
        Perceptron([4, 6, 5, 3], random),
        random.normal(size=(7, 4)),
        random.normal(size=(7, 3)),
    )
    network.values += random.normal(0, 0.1, len(network.values))
    gradient = network.gradient(network.forward(inputs.astype("f4")), slope.astype("f4"))
    for index in range(len(gradient)):
        losses = []
        for step in (1e-4, -2e-4):
            network.values[index] += step
            losses.append(np.sum(network.forward(inputs)[-1] * slope))
        assert gradient[index] == pytest.approx((losses[0] - losses[1]) / 2e-4, abs=0.01)


def test_it_learns_what_no_straight_line_could():
    random = np.random.default_rng(0)
    network, inputs = Perceptron([2, 16, 1], random), random.standard_normal((200, 2), np.float32)
    wanted = np.abs(inputs[:, :1] - inputs[:, 1:])
    for _ in range(400):
        levels = network.forward(inputs)
        network.learn(network.gradient(levels, levels[-1] - wanted), 0.01)
    assert np.abs(network.forward(inputs)[-1] - wanted).mean() < 0.05
