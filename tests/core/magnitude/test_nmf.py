from itertools import pairwise

import numpy as np
import pytest

from cmfsep.core.magnitude import nmf

COSTS = pytest.mark.parametrize("euclidean", [False, True])


def problem(frames=12, bins=9, rank=3):
    random = np.random.default_rng(0)
    magnitudes = random.random((frames, bins), np.float32) + 0.1
    return magnitudes, *nmf.start(magnitudes, rank)


def cost(magnitudes, bases, weights, sparsity, euclidean):
    v, y = magnitudes.astype(float), weights.astype(float) @ bases
    fit = (v - y) ** 2 / 2 if euclidean else v * np.log(v / y) - v + y
    return fit.sum() + sparsity * weights.sum(dtype=float)


@COSTS
def test_the_weights_update_is_the_textbook_one(euclidean):
    v, b, w = problem()
    y, expected = w @ b, np.empty_like(w)
    for t, k in np.ndindex(w.shape):
        up, down = (v[t], y[t]) if euclidean else (v[t] / y[t], 1)
        expected[t, k] = w[t, k] * sum(b[k] * up) / (sum(b[k] * down) + 0.3)
    np.testing.assert_allclose(nmf.update_weights(v, b, w, 0.3, euclidean), expected, rtol=1e-5)


@COSTS
def test_the_bases_update_has_the_normalisation_in_its_gradient(euclidean):
    v, b, w = problem()
    y, expected = w @ b, np.empty_like(b)
    for k in range(len(b)):
        n = sum(w[t, k] * (v[t] if euclidean else v[t] / y[t]) for t in range(len(v)))
        p = sum(w[t, k] * (y[t] if euclidean else np.ones_like(y[t])) for t in range(len(v)))
        grown = b[k] * (n + b[k] * sum(p * b[k])) / (p + b[k] * sum(n * b[k]))
        expected[k] = grown / np.linalg.norm(grown)
    np.testing.assert_allclose(nmf.update_bases(v, y, b, w, euclidean), expected, rtol=1e-5)


@COSTS
def test_the_cost_falls_with_each_update_of_the_weights(euclidean):
    v, b, w = problem(40, 30, 8)
    costs = []
    for _ in range(25):
        costs.append(cost(v, b, w, 0.3, euclidean))
        w = nmf.update_weights(v, b, w, 0.3, euclidean)
    assert all(after < before for before, after in pairwise(costs))


@COSTS
def test_planted_bases_are_recovered(euclidean):
    random = np.random.default_rng(1)
    planted = random.random((4, 40)) ** 6
    planted /= np.linalg.norm(planted, axis=1, keepdims=True)
    magnitudes = (random.random((300, 4)) ** 6 @ planted).astype(np.float32)
    bases, weights = nmf.factorise(magnitudes, 4, steps=300, sparsity=0.01, euclidean=euclidean)
    assert bases.dtype == weights.dtype == np.float32
    assert (planted @ bases.T).max(axis=1).min() > 0.995


@COSTS
def test_silence_stays_finite(euclidean):
    factors = nmf.factorise(np.zeros((5, 7), np.float32), 8, steps=20, sparsity=1, euclidean=euclidean)
    assert all(np.isfinite(factor).all() for factor in factors)
