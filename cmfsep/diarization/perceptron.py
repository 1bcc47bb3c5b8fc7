"""A small perceptron, and Adam to train it."""

from itertools import pairwise

import numpy as np

from cmfsep.arrays import Real

# At each step the parameters shrink by this share for each unit of the learning rate.
WEIGHT_DECAY = 0.05


class Perceptron:
    """Layers of these sizes, with a rectifier between each two."""

    def __init__(self, sizes: list[int], random: np.random.Generator) -> None:
        self._sizes = sizes
        self._steps = 0
        # All the parameters lie in one array, so that a step of Adam is a handful of operations.
        count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        self.values, self._gradient, self._mean, self._square = np.zeros((4, count), np.float32)
        self._layers = self._views(self.values)
        self._gradients = self._views(self._gradient)
        for weights, _ in self._layers:
            weights[:] = random.standard_normal(weights.shape) / np.sqrt(len(weights))

    def forward(self, inputs: Real) -> list[Real]:
        """The inputs, and each layer's outputs."""
        activations = [inputs]
        for weights, bias in self._layers:
            if len(activations) > 1:
                np.maximum(activations[-1], 0, out=activations[-1])
            activations.append(activations[-1] @ weights + bias)
        return activations

    def gradient(self, activations: list[Real], slope: Real) -> Real:
        """The gradient with respect to `values` of a loss that has this slope at the outputs."""
        for index in reversed(range(len(self._layers))):
            weights, bias = self._gradients[index]
            np.matmul(activations[index].T, slope, out=weights)
            slope.sum(axis=0, out=bias)
            if index:
                slope = (slope @ self._layers[index][0].T) * (activations[index] > 0)
        return np.asarray(self._gradient)

    def learn(self, gradient: Real, rate: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient + 1e-20 - self._square)
        unbiased = (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self.values *= 1 - rate * WEIGHT_DECAY
        self.values -= rate * unbiased * self._mean / (np.sqrt(self._square) + 1e-8)

    def _views(self, flat: Real) -> list[tuple[Real, Real]]:
        views = []
        for inputs, outputs in pairwise(self._sizes):
            layer, flat = np.split(flat, [(inputs + 1) * outputs])
            views.append((layer[outputs:].reshape(inputs, outputs), layer[:outputs]))
        return views
