"""The compiled sparse solver, against its equations on dense matrices."""

from itertools import pairwise

import numpy as np
import pytest
from signals import dense

from cmfsep.core.dictionary import Dictionary, from_factors
from cmfsep.core.magnitude import weights as solver
from cmfsep.dsp.bands import Grid
from cmfsep.system.threads import Threads

GRID = Grid(bins=203, spacing=31.25)  # pooled at all three resolutions, and not in whole vectors
SIZES = (37, 22)
STEPS = 4
NO_EXTRA = np.float32(0)


def make_dictionary(euclidean=False, penalty=1.5):
    random = np.random.default_rng(0)
    sources = [[from_factors(random.random((n, GRID.bins), np.float32) ** 8 + 0.01, GRID)] for n in SIZES]
    return Dictionary(GRID, sources, penalty=penalty, euclidean=euclidean)


def make_target(dictionary, frames=21):
    """Each frame is one basis of each source, at weights 1 and 2."""
    random = np.random.default_rng(1)
    planted = np.stack([random.integers(rows.start, rows.stop, frames) for rows in dictionary.rows()], axis=1)
    return dictionary.spectra[planted[:, 0]] + 2 * dictionary.spectra[planted[:, 1]], planted


def every_basis(frames):
    chosen = np.tile(np.arange(sum(SIZES), dtype=np.int32), (frames, 1))
    return solver.Weights(chosen, np.full(chosen.shape, 0.1, np.float32), np.int32([0, SIZES[0], sum(SIZES)]))


def dense_shortlist(dictionary, observed):
    bases, wanted = dictionary.coarse.astype(float), GRID.coarse.pool(observed)
    wanted = wanted / wanted.sum(axis=1, keepdims=True)
    weights = np.full((len(observed), len(bases)), 1 / len(bases))
    for _ in range(STEPS):
        weights *= ((wanted / (weights @ bases + 1e-6)) @ bases.T) ** 4
        weights /= weights.sum(axis=1, keepdims=True)
    return weights * observed.sum(axis=1, keepdims=True) / (dictionary.mass + dictionary.penalty)


def test_the_shortlist_takes_long_dense_steps(monkeypatch):
    monkeypatch.setattr(solver, "SHORTLIST_NEGLECT", 0)
    dictionary = make_dictionary()
    observed, _ = make_target(dictionary)
    found = solver.shortlist(dictionary, dictionary.spans, observed, 64, STEPS, Threads())
    np.testing.assert_allclose(dense(found, sum(SIZES)), dense_shortlist(dictionary, observed), 2e-3, 1e-7)


def test_a_short_list_holds_the_largest_weights_of_each_source(monkeypatch):
    monkeypatch.setattr(solver, "SHORTLIST_NEGLECT", 0)
    dictionary = make_dictionary()
    observed, _ = make_target(dictionary)
    shares = dense_shortlist(dictionary, observed) * (dictionary.mass + dictionary.penalty)
    found = solver.shortlist(dictionary, dictionary.spans, observed, 5, STEPS, Threads())
    for rows, columns in zip(dictionary.rows(), found.columns(), strict=True):
        chosen = found.chosen[:, columns]
        assert all(
            len(set(frame)) == 5 and rows.start <= min(frame) <= max(frame) < rows.stop for frame in chosen
        )
        fifth = np.sort(shares[:, rows], axis=1)[:, -5]
        assert (
            np.take_along_axis(shares, chosen, axis=1).min(axis=1) > fifth * 15 / 17
        ).all()  # to one level


def test_kl_steps_follow_their_equation(monkeypatch):
    monkeypatch.setattr(solver, "NEGLECT", 0)
    dictionary = make_dictionary()
    v, b = dictionary.features(make_target(dictionary)[0]), dictionary.fit.astype(float)
    found = every_basis(len(v))
    extra = np.random.default_rng(2).random(found.values.shape, np.float32)
    w, costs = found.values.astype(float), b.sum(axis=1) + 1.5 + extra
    for _ in range(7):
        w *= ((v / (w @ b)) @ b.T / costs) ** 2
        w *= (v.sum(axis=1) / (w * costs).sum(axis=1))[:, None]
    solver.refine(dictionary, found, v, extra, 7, Threads())
    np.testing.assert_allclose(found.values, w, rtol=2e-3, atol=1e-7)


def test_euclidean_steps_follow_their_equation_and_lower_the_cost():
    dictionary = make_dictionary(euclidean=True)
    v, b = dictionary.features(make_target(dictionary)[0]), dictionary.fit.astype(float)
    found = every_basis(len(v))
    w, costs = found.values.astype(float), []
    sparsity = 1.5 * solver.EUCLIDEAN_PENALTY * np.linalg.norm(v, axis=1, keepdims=True)
    for _ in range(5):
        for _ in range(3):
            w *= v @ b.T / (w @ b @ b.T + sparsity)
        solver.refine(dictionary, found, v, NO_EXTRA, 1, Threads())
        np.testing.assert_allclose(found.values, w, rtol=1e-3, atol=1e-7)
        costs.append(np.sum((v - found.values @ b) ** 2) / 2 + np.sum(sparsity * found.values))
    assert all(after < before for before, after in pairwise(costs))


@pytest.mark.parametrize("euclidean", [False, True])
def test_planted_weights_are_recovered(euclidean):
    dictionary = make_dictionary(euclidean, penalty=0.01)
    observed, planted = make_target(dictionary)
    found = solver.shortlist(dictionary, dictionary.spans, observed, 16, STEPS, Threads())
    solver.refine(dictionary, found, dictionary.features(observed), NO_EXTRA, 200, Threads())
    recovered = np.take_along_axis(dense(found, sum(SIZES)), planted, axis=1)
    np.testing.assert_allclose(recovered, np.broadcast_to([1, 2], recovered.shape), atol=0.05)


def test_each_model_is_the_product_of_its_own_weights_and_bases():
    dictionary = make_dictionary()
    found = solver.shortlist(dictionary, dictionary.spans, make_target(dictionary)[0], 6, STEPS, Threads())
    full = dense(found, sum(SIZES))
    expected = [full[:, rows] @ dictionary.spectra[rows] for rows in dictionary.rows()]
    np.testing.assert_allclose(solver.combine(found, dictionary.spectra, Threads(3)), expected, rtol=1e-4)


def test_silent_frames_get_no_weight():
    dictionary = make_dictionary()
    observed, _ = make_target(dictionary)
    observed[::2] = 0
    found = solver.shortlist(dictionary, dictionary.spans, observed, 8, STEPS, Threads())
    solver.refine(dictionary, found, dictionary.features(observed), NO_EXTRA, 5, Threads())
    assert not found.values[::2].any()
    assert found.values[1::2].any(axis=1).all()
