from itertools import pairwise

import numpy as np

from cmfsep.core.magnitude import nmf
from cmfsep.core.phase import kameoka

FRAMES, RANK, BINS = 10, 4, 12
P = 1.2


def problem():
    random = np.random.default_rng(0)
    mixture = (random.standard_normal((FRAMES, BINS, 2)) @ [1, 1j]).astype(np.complex64)
    bases, weights = (
        random.random((RANK, BINS), np.float32) + 0.1,
        random.random((FRAMES, RANK), np.float32) + 0.1,
    )
    return mixture, bases, *kameoka.start(mixture, weights)


def paper_step(x, b, w, phases, sparsity):
    """The updates as published, in the paper's symbols. Arrays are (t, k, f)."""
    magnitudes = w[:, :, None].astype(float) * b
    beta = magnitudes / magnitudes.sum(axis=1, keepdims=True)
    c = magnitudes * phases
    z = c + beta * (x - c.sum(axis=1))[:, None]
    w = (b * abs(z) / beta).sum(axis=2) / ((b**2 / beta).sum(axis=2) + sparsity * P * w ** (P - 2))
    b = (w[:, :, None] * abs(z) / beta).sum(axis=0) / (w[:, :, None] ** 2 / beta).sum(axis=0)
    return b, w, z / abs(z)


def cost(x, b, w, phases):
    return np.sum(abs(x - (w[:, :, None] * b * phases).sum(axis=1)) ** 2) + 2 * kameoka.SPARSITY * np.sum(
        w**P
    )


def all_active():
    return np.tile(np.arange(RANK, dtype=np.int32), (FRAMES, 1))


def test_a_step_is_the_papers():
    mixture, bases, weights, phases = problem()
    expected = paper_step(mixture, bases, weights, phases, kameoka.SPARSITY)
    bases = kameoka.training_step(mixture, bases, all_active(), weights, phases)
    for found, wanted in zip((bases, weights, phases), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4)


def test_the_cost_falls_with_every_step():
    mixture, bases, weights, phases = problem()
    costs = []
    for _ in range(25):
        costs.append(cost(mixture, bases, weights, phases))
        bases = kameoka.training_step(mixture, bases, all_active(), weights, phases)
    assert all(after < before for before, after in pairwise(costs))


def test_twin_bases_start_at_the_magnitudes_of_nmf():
    mixture, bases, weights, _ = problem()
    twins, shared = bases[all_active() // 2], weights[:, [0, 0, 1, 1]]
    expected = np.einsum("tk,tkf->tf", shared, twins) * mixture / abs(mixture)
    np.testing.assert_allclose(kameoka.model(twins, *kameoka.start(mixture, shared)), expected, rtol=1e-4)


def fit(frames=slice(None), steps=100, turn=kameoka.TURN):
    mixture, bases, weights, _ = problem()
    mixture, groups = mixture[frames], [slice(0, 2), slice(2, 4)]
    start = kameoka.start(mixture, weights[frames] / 2, turn)
    return mixture, kameoka.fit(mixture, bases[all_active()][frames], *start, groups, steps)


def test_each_source_leaves_the_mixtures_phase():
    mixture, parts = fit()
    assert np.abs(np.angle(parts / mixture)).mean() > 0.2
    _, stuck = fit(steps=5, turn=0)
    assert np.abs(np.angle(stuck / mixture)).mean() < 1e-3
    assert np.linalg.norm(mixture - parts.sum(axis=0)) < 0.5 * np.linalg.norm(mixture - stuck.sum(axis=0))


def test_a_frame_does_not_depend_on_its_block():
    np.testing.assert_allclose(fit(slice(3, 5), 20)[1], fit(steps=20)[1][:, 3:5], atol=1e-4)


def test_planted_bases_are_recovered():
    random = np.random.default_rng(1)
    planted = random.random((3, 40)) ** 8
    planted /= np.linalg.norm(planted, axis=1, keepdims=True)
    terms = random.random((300, 3, 1)) ** 6 * planted * np.exp(2j * np.pi * random.random((300, 3, 40)))
    spectrum = terms.sum(axis=1).astype(np.complex64)
    start = nmf.factorise(np.abs(spectrum), 3, steps=100, sparsity=0.01, euclidean=True)
    bases = kameoka.factorise(spectrum, *start, lambda done: None)
    assert (planted @ bases.T).max(axis=1).min() > 0.98
