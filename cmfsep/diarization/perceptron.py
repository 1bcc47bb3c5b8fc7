"""A small perceptron, and Adam to train it."""

from itertools import pairwise

import numpy as np

from cmfsep.arrays import Real

DECAY = 0.05  # of the weights, for each unit of the learning rate


class Perceptron:
    """Layers of these sizes, with a rectifier between each two."""

    def __init__(self, sizes: list[int], random: np.random.Generator) -> None:
        # All the numbers lie in one array, so that a step of Adam is a handful of operations.
        self._sizes, self._steps = sizes, 0
        count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        self.values, self._gradient, self._mean, self._square = np.zeros((4, count), np.float32)
        self._layers, self._gradients = self._views(self.values), self._views(self._gradient)
        for weights, _ in self._layers:
            weights[:] = random.standard_normal(weights.shape) / np.sqrt(len(weights))

    def forward(self, inputs: Real) -> list[Real]:
        """The inputs, and each layer's outputs."""
        levels = [inputs]
        for weights, bias in self._layers:
            if len(levels) > 1:
                np.maximum(levels[-1], 0, out=levels[-1])
            levels.append(levels[-1] @ weights + bias)
        return levels

    def gradient(self, levels: list[Real], slope: Real) -> Real:
        """Of a loss that has this slope at the outputs, with respect to `values`."""
        for index in reversed(range(len(self._layers))):
            weights, bias = self._gradients[index]
            np.matmul(levels[index].T, slope, out=weights)
            slope.sum(axis=0, out=bias)
            if index:
                slope = (slope @ self._layers[index][0].T) * (levels[index] > 0)
        return np.asarray(self._gradient)

    def learn(self, gradient: Real, rate: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient + 1e-20 - self._square)
        unbiased = (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self.values *= 1 - rate * DECAY
        self.values -= rate * unbiased * self._mean / (np.sqrt(self._square) + 1e-8)

    def _views(self, flat: Real) -> list[tuple[Real, Real]]:
        views = []
        for inputs, outputs in pairwise(self._sizes):
            layer, flat = np.split(flat, [(inputs + 1) * outputs])
            views.append((layer[outputs:].reshape(inputs, outputs), layer[:outputs]))
        return views
