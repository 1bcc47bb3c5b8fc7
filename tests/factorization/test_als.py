"""CMF, ACMF and RCMF against the SVD, the paper's own updates and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from cmfsep import CmfsepError, factorize
from cmfsep.factorization import als, statistics
from cmfsep.factorization.augmented import Factors, to_factors
from cmfsep.factorization.real_form import stack

MODELS = ["cmf", "acmf", "rcmf"]
every_model = pytest.mark.parametrize("model", MODELS)
every_start = pytest.mark.parametrize("start", ["svd", "random"])


def noise(*shape, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imaginary


def with_singular_values(values, samples=200):
    left, _, right = np.linalg.svd(noise(len(values), samples), full_matrices=False)
    return left * values @ right


def optimum(data, model, rank):
    form = data if model == "cmf" else np.vstack([data.real, data.imag])
    return np.sum(np.linalg.svd(form, compute_uv=False)[rank * (2 if model == "acmf" else 1) :] ** 2) / 2


def assert_optimal(data, model, rank, **options):
    result = factorize(data, model=model, rank=rank, **options)
    total = np.linalg.norm(data) ** 2 / 2
    assert result.converged
    assert result.cost(data) <= 1.001 * optimum(data, model, rank) + 1e-26 * total
    assert result.costs[-1] * total == pytest.approx(result.cost(data), rel=1e-4, abs=1e-26 * total)
    assert result.A.shape == (len(data), rank)
    assert result.X.shape == (rank, data.shape[1])
    assert np.isrealobj(result.X) == (model == "rcmf")
    assert (result.B is None) == (model != "acmf")


HARD = {
    "circular": noise(40, 50),
    "long": noise(6, 3000) + 0.5 * noise(6, 3000).real,
    "tall": noise(300, 7),
    "real": noise(12, 80).real,
    "imaginary": 1j * noise(12, 80).real,
    "rank deficient": noise(10, 2) @ noise(2, 90),
    "repeated and empty rows": np.vstack([noise(2, 60)] * 3 + [np.zeros((2, 60))]),
    "ill-conditioned": with_singular_values(np.array([1, 1e-5, 1e-10, 8e-11, 5e-11, 1e-12])),
    "nearly tied": with_singular_values(np.array([5, 3, 1, 0.998])),
    "identity": np.eye(9),
}


@every_model
@every_start
@pytest.mark.parametrize("kind", HARD)
def test_defaults_reach_the_svd_optimum(model, start, kind):
    assert_optimal(HARD[kind], model, 3, start=start)


@given(st.sampled_from(MODELS), st.integers(1, 7), st.integers(1, 20), st.integers(0, 99), st.data())
def test_every_shape_and_rank(model, rows, samples, seed, draw):
    rank = draw.draw(st.integers(1, min(rows, samples)))
    start = draw.draw(st.sampled_from(["svd", "random"]))
    assert_optimal(
        noise(rows, samples, seed=seed),
        model,
        rank,
        start=start,
        seed=seed + 1 if start == "random" else None,
    )


def test_small_steps_near_a_saddle_are_not_convergence():
    core = np.diag([1.01, 1.0])
    saddle = np.array([[1e-6], [1.0]])
    solution = als.alternate(core, saddle, statistics.least_cost(core, 1), als.Stopping(1e-7, 10_000))
    assert abs(solution.bases[0, 0]) > 0.99


def paper_iteration(y, factors):
    """Updates (8), (23) and (18) as printed. Those of A and B are repeated until they agree."""
    inv, (a, x, b) = np.linalg.inv, (factors.A, factors.X, factors.B)
    both = np.vstack([y, y.conj()])
    if b is None:
        a = y @ x.conj().T @ inv(x @ x.conj().T)
        c, target = (a, y) if np.iscomplexobj(x) else (np.vstack([a, a.conj()]), both)
        x = inv(c.conj().T @ c) @ c.conj().T @ target
        return Factors(a, x if np.iscomplexobj(factors.X) else x.real)
    for _ in range(200):
        a = (y @ x.conj().T - b @ x.conj() @ x.conj().T) @ inv(x @ x.conj().T)
        b = (y @ x.T - a @ x @ x.T) @ inv(x.conj() @ x.T)
    c = np.block([[a, b], [b.conj(), a.conj()]])
    return Factors(a, (inv(c.conj().T @ c) @ c.conj().T @ both)[: len(x)], b)


@every_model
def test_iterates_are_the_papers(model):
    data = noise(6, 700)
    form = data if model == "cmf" else stack(data)
    bases = als.random_start(form, 4 if model == "acmf" else 2, seed=5)
    weights = bases.conj().T @ form
    plain = Factors(bases, weights) if model == "cmf" else to_factors(model, bases, weights)
    costs = []
    for _ in range(4):
        plain = paper_iteration(data, plain)
        costs.append(2 * plain.cost(data) / np.linalg.norm(data) ** 2)
    result = factorize(data, model=model, rank=2, start="random", seed=5, max_iterations=4)
    assert not result.converged
    np.testing.assert_allclose(result.costs, costs, rtol=1e-10)
    np.testing.assert_allclose(result.reconstruct(), plain.reconstruct(), atol=1e-9)


@every_model
def test_gradients_match_finite_differences(model):
    data, x = noise(4, 5), noise(2, 5, seed=2)
    b = noise(4, 2, seed=3) if model == "acmf" else None
    factors = Factors(noise(4, 2, seed=1), x.real if model == "rcmf" else x, b)
    for name in "AXB" if model == "acmf" else "AX":
        value = getattr(factors, name)
        slopes = np.zeros_like(value)
        for index in np.ndindex(value.shape):
            for unit in (1, 1j) if np.iscomplexobj(value) else (1,):
                step = np.zeros_like(value)
                step[index] = 1e-5 * unit
                up, down = (replace(factors, **{name: value + s}).cost(data) for s in (step, -step))
                slopes[index] += unit * (up - down) / 2e-5
        np.testing.assert_allclose(getattr(factors.gradients(data), name), slopes, atol=1e-6)


@every_model
def test_gradients_vanish_at_the_result(model):
    data = noise(6, 40)
    gradients = factorize(data, model=model, rank=2).gradients(data)
    for gradient in (gradients.A, gradients.X, gradients.B):
        assert gradient is None or np.abs(gradient).max() < 1e-10


@every_model
def test_random_start_is_seeded_and_stops_by_the_tolerance(model):
    def costs(**options):
        return factorize(noise(20, 30), model=model, rank=3, start="random", **options).costs

    assert np.array_equal(costs(seed=1), costs(seed=1))
    # Seeds start at their own distances from the optimum, and all end at it.
    assert abs(costs(seed=1)[0] - costs(seed=2)[0]) > 1e-4
    assert costs(seed=1)[-1] == pytest.approx(costs(seed=2)[-1], abs=1e-5)
    assert np.all(np.diff(costs()) < 0)
    assert len(costs(tolerance=1e-2)) < len(costs()) < len(costs(tolerance=1e-12))


@every_model
@pytest.mark.parametrize("scale", [1e-310, 1e-170, 1e170, 1e299])
def test_scale_changes_only_the_weights(model, scale):
    data = noise(5, 30)
    plain, scaled = (factorize(y, model=model, rank=2) for y in (data, data * scale))
    np.testing.assert_allclose(scaled.A, plain.A, atol=1e-9)
    np.testing.assert_allclose(stack(scaled.X) / scale, stack(plain.X), atol=1e-9)
    assert (scaled.fit, scaled.noncircularity) == pytest.approx((plain.fit, plain.noncircularity))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "u8", "f2", "f4", ">f8", "g", "c8", "G"])
def test_any_numeric_type_gives_the_result_of_its_values(dtype):
    data = np.random.default_rng(0).integers(-128, 2, (5, 300)).astype(dtype)
    before = data.copy()
    result, expected = (factorize(y, model="acmf", rank=1) for y in (data, data.astype(complex)))
    assert np.array_equal(result.X, expected.X)
    assert np.array_equal(data, before)


@every_model
@every_start
@pytest.mark.parametrize("audio", [False, True])
def test_zeros_are_fitted_exactly(model, start, audio):
    result = factorize(np.zeros((8, 8)), model=model, rank=2, start=start, audio=audio)
    assert not result.reconstruct().any()
    assert (result.fit, result.noncircularity, result.converged) == (1, 0, True)


def test_best_fits_are_what_each_model_then_reaches():
    data = HARD["long"]
    promised = factorize(data, model="cmf", rank=2).best_fits
    for model in MODELS:
        result = factorize(data, model=model, rank=2)
        measured = 1 - 2 * result.cost(data) / np.linalg.norm(data) ** 2
        assert (result.fit, promised[model]) == pytest.approx((measured, measured))


@pytest.mark.parametrize(
    ("data", "expected", "margin"),
    [
        (noise(3, 20_000), 0, 0.03),
        (noise(100, 100), 0, 0.2),
        (noise(5, 40).real * (1 + 1j), 1, 1e-9),
        (noise(1, 1).real, 1, 1e-9),
        (2 * noise(2, 20_000).real + 1j * noise(2, 20_000).imag, (4 - 1) / (4 + 1), 0.02),
        (np.vstack([noise(1, 20_000), noise(1, 20_000).conj()]), 1, 0.02),  # each row alone is circular
    ],
)
def test_noncircularity(data, expected, margin):
    assert factorize(data, model="cmf", rank=1).noncircularity == pytest.approx(expected, abs=margin)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((3, 9)), {"rank": 4}, "rank 4 is too large for a 3 × 9 matrix; expected at most 3"),
        (np.ones((3, 9)), {"rank": 0}, "rank is 0"),
        (np.ones((3, 9)), {"rank": 1.5}, "rank is 1.5"),
        (np.ones((3, 9)), {"model": "nmf"}, "expected one of cmf, acmf, rcmf"),
        (np.ones((3, 9)), {"tolerance": np.nan}, "tolerance is nan"),
        (np.ones((3, 9)), {"nonnegative": True}, "need the rcmf model"),
        (np.ones((3, 9)), {"rank": True}, "rank is True"),
        (np.ones((3, 9)), {"tolerance": "small"}, "tolerance is 'small'"),
        (np.ones((3, 9)), {"basis_sparsity": None}, "basis_sparsity is None"),
        (np.ones((3, 9)), {"audio": "no"}, "audio is 'no'"),
        (np.ones((3, 9)), {"nonnegative": np.ones(2)}, "nonnegative is"),
        (np.ones((3, 9)), {"progress": 1}, "progress is 1"),
        (np.ones((3, 9)), {"seed": 1}, "takes no seed"),
        (np.ones((3, 9)), {"seed": -1, "start": "random"}, "seed is -1"),
        ([[1], [1, 2]], {}, "cannot be made an array"),
        (np.ma.masked_equal(np.eye(2), 0), {}, "masked"),
        (np.ones(9), {}, r"shape \(9,\)"),
        (np.ones((3, 0)), {}, r"shape \(3, 0\)"),
        ([["a"]], {}, "expected real or complex numbers"),
        (np.append(np.ones(2000), np.nan)[None], {}, "NaN"),
        ([[1, complex(0, np.inf)]], {}, "infinity"),
        ([[1e308, 1]], {}, "past 1e"),
        (np.broadcast_to(1.0, (10**6, 10**6)), {}, "shorter side of at most"),
        (np.ones((9, 3)), {"audio": True}, r"odd number of channels \(3\)"),
        (np.ones((9, 2), complex), {"audio": True}, "expected floats"),
        (np.ones((2, 900)), {"audio": True}, "900 channels"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(CmfsepError, match=message):
        factorize(data, **{"model": "cmf", "rank": 1, **options})


@pytest.mark.parametrize("method", ["cost", "gradients", "save"])
@pytest.mark.parametrize("argument", [None, np.ones((1, 9))])
def test_the_result_checks_its_arguments_too(method, argument):
    with pytest.raises(CmfsepError):
        getattr(factorize(noise(3, 9), model="cmf", rank=1), method)(argument)


@pytest.mark.parametrize("options", [{"model": "acmf"}, {"model": "rcmf", "weight_sparsity": 0.1}])
def test_the_bytes_do_not_depend_on_the_callers_threads(options):
    def run(threads):
        with threadpool_limits(threads, "blas"):
            result = factorize(noise(60, 500), rank=2, max_iterations=3, **options)
            assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {
                threads
            }
        return result.A.tobytes(), result.X.tobytes(), result.costs.tobytes()

    assert run(1) == run(2)
