"""RCMF with non-negative and sparse factors."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from cmfsep import factorize


def planted(samples=500, density=0.4, noise=0.0):
    rng = np.random.default_rng(0)
    bases = rng.standard_normal((12, 4)) + 1j * rng.standard_normal((12, 4))
    weights = rng.exponential(size=(4, samples)) * (rng.random((4, samples)) < density)
    bases /= np.linalg.norm(bases, axis=0)
    return bases, weights, bases @ weights + noise * rng.standard_normal((12, samples))


def rcmf(data, rank=4, **options):
    return factorize(data, model="rcmf", rank=rank, **options)


def matching(bases, found):
    return linear_sum_assignment((bases.conj().T @ found).real, maximize=True)[1]


@pytest.mark.parametrize("start", ["svd", "random"])
@pytest.mark.parametrize(
    ("samples", "density", "error"), [(500, 0.4, 0.001), (9000, 0.4, 0.001), (500, 1, 0.05)]
)
def test_planted_nonnegative_factors_are_recovered(start, samples, density, error):
    bases, weights, data = planted(samples, density)
    result = rcmf(data, nonnegative=True, start=start)
    order = matching(bases, result.A)
    assert result.X.min() >= 0
    assert result.fit > 1 - 1e-8
    assert np.linalg.norm(result.A[:, order] - bases) < error * np.linalg.norm(bases)
    assert np.linalg.norm(result.X[order] - weights) < error * np.linalg.norm(weights)


def test_sparse_weights_find_the_planted_zeros_in_noise():
    bases, weights, data = planted(noise=0.01)
    result = rcmf(data, nonnegative=True, weight_sparsity=0.02)
    assert np.mean((result.X[matching(bases, result.A)] > 0) == (weights > 0)) > 0.95


def test_sparse_bases_find_the_planted_zeros_in_noise():
    bases, weights, _ = planted()
    support = np.arange(12)[:, None] % 4 == np.arange(4)
    data = (support * np.sign(bases)) @ weights + 0.05 * np.random.default_rng(1).standard_normal((12, 500))
    result = rcmf(data, nonnegative=True, basis_sparsity=0.05)
    assert np.array_equal(result.A[:, matching(support * bases, result.A)] != 0, support)


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize(("on_weights", "on_bases"), [(0.1, 0), (0, 0.05), (0.05, 0.05), (0.3, 0.3)])
def test_the_stated_cost_falls_to_a_constrained_minimum(nonnegative, on_weights, on_bases):
    data = planted(5000, noise=0.2)[2]
    sparsities = {"weight_sparsity": on_weights, "basis_sparsity": on_bases}
    result = rcmf(data, nonnegative=nonnegative, tolerance=1e-11, **sparsities)
    total, level = np.linalg.norm(data) ** 2, np.linalg.norm(data) / np.sqrt(5000)
    error = 2 * result.cost(data) / total
    weights, prices = result.X / level, on_bases * np.abs(result.A).sum(axis=0) * np.sqrt(5000 / 12)
    norms = np.linalg.norm(weights, axis=1)
    penalty = (on_weights * np.abs(weights).sum() + prices @ norms) / 5000
    assert (result.costs[-1], result.fit) == pytest.approx((error + 2 * penalty, 1 - error))
    assert result.converged
    assert np.all(np.diff(result.costs) <= 1e-12)
    np.testing.assert_allclose(np.linalg.norm(result.A, axis=0), 1)
    # No weight can move to a lower cost (the Karush–Kuhn–Tucker conditions).
    pull = -result.gradients(data).X / level - (prices / norms)[:, None] * weights
    np.testing.assert_allclose(pull[result.X != 0], on_weights * np.sign(result.X[result.X != 0]), atol=1e-3)
    assert (pull if nonnegative else np.abs(pull)).max() < on_weights + 1e-3


@pytest.mark.parametrize("nonnegative", [False, True])
def test_the_strongest_sparsity_still_gives_a_falling_cost(nonnegative):
    result = rcmf(planted()[2], nonnegative=nonnegative, weight_sparsity=1, basis_sparsity=1)
    assert result.converged
    assert result.costs[-1] <= result.costs[0] + 1e-12 <= 1 + 1e-9
    np.testing.assert_allclose(np.linalg.norm(result.A, axis=0), 1)


def test_sparsity_does_not_depend_on_the_scale():
    data = planted(noise=0.05)[2]
    plain, tiny = (rcmf(y, weight_sparsity=0.1, basis_sparsity=0.05) for y in (data, data * 1e-200))
    np.testing.assert_allclose(tiny.X * 1e200, plain.X, atol=1e-6)


@pytest.mark.parametrize("start", ["svd", "random"])
@pytest.mark.parametrize(
    "data", [np.zeros((5, 9)), -np.ones((5, 9)), np.eye(4), np.eye(4, 9000, -3, int)[:, ::-1]]
)
def test_degenerate_data_is_fitted_exactly(data, start):
    result = rcmf(data, nonnegative=True, start=start)
    np.testing.assert_allclose(result.reconstruct(), data, atol=1e-5)
