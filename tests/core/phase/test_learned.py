"""Learned phase: its two kernels against plain NumPy, and what only phase can separate."""

import numpy as np
import pytest
from signals import RATE, buzz, gain, noise

import cmfsep
from cmfsep.arrays import planes
from cmfsep.core.dictionary import Dictionary, copy_frames
from cmfsep.core.phase import alignment
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.stft import Stft
from cmfsep.kernels.phase import project
from cmfsep.system.threads import Threads

STFT, GRID = Stft(1024), Grid(513, 15.625)


def aligner_of(audio):
    dictionary = Dictionary(GRID, [[copy_frames(audio, STFT, GRID, stride=1, offset=0)]], penalty=1)
    atoms = dictionary.atoms[:, 0] + 1j * dictionary.atoms[:, 1]
    return alignment.Aligner(dictionary, Threads(2)), atoms


def test_alignment_finds_the_peak_of_the_weighted_correlation(speech):
    aligner, atoms = aligner_of(speech("carlo", "test-1"))
    random = np.random.default_rng(0)
    target, emphasis = atoms[100:140], random.random((40, GRID.low), np.float32)
    rows = random.integers(20, 400, (40, 8), np.int32)
    delays, matches = aligner.align(target, emphasis, rows)
    for t, m in np.ndindex(rows.shape):
        moved, root = atoms[rows[t, m]] * aligner.ramps, np.sqrt(emphasis[t])
        curve = ((moved * root).conj() @ (target[t] * root)).real
        curve /= np.linalg.norm(moved[0] * root) * np.linalg.norm(target[t] * root)
        # The search is coarse, with a parabola between its steps, so it may settle on a near-equal peak.
        assert matches[t, m] == pytest.approx(curve[delays[t, m]], abs=0.05)
        assert curve[:: alignment.SUBSTEPS].max() - 1e-4 <= matches[t, m] <= curve.max() + 0.02


@pytest.mark.parametrize("turn", [1, -1, np.exp(1j)])
def test_the_probe_finds_the_turn_of_the_recording_chain(speech, turn):
    aligner, atoms = aligner_of(speech("carlo", "test-1"))
    rows = np.arange(50, 350, dtype=np.int32)[:, None] + np.int32([-2, -1, 1, 2])
    ones = np.ones((300, GRID.low), np.float32)
    likeness = aligner.coherence(
        (atoms[50:350] * turn).astype(np.complex64), ones, rows, ones[:, :4], ones[:, 0]
    )
    assert abs(likeness.rotation - turn) < 0.15
    assert likeness.incoherence < 0.2


def test_the_probe_doubts_noise():
    aligner, atoms = aligner_of(noise(16 * RATE))
    rows = np.random.default_rng(0).integers(500, 900, (300, 16), np.int32)
    ones = np.ones((300, GRID.low), np.float32)
    assert aligner.coherence(atoms[50:350], ones, rows, ones[:, :16], ones[:, 0]).incoherence > 0.9


@pytest.mark.parametrize("solves", [1, 2])
def test_projection_is_the_gaussian_posterior_mean(solves):
    random, (frames, sources, places, bins) = np.random.default_rng(0), (5, 3, 8, 21)
    atoms, mixture = (
        (random.standard_normal((n, bins, 2)) @ [1, 1j]).astype(np.complex64) for n in (50, frames)
    )
    ramps = np.exp(2j * np.pi * random.random((7, bins))).astype(np.complex64)
    rows, delays = (random.integers(0, n, (frames, sources, places), np.int32) for n in (50, 7))
    variances, whitening = (
        random.random(rows.shape, np.float32),
        random.random((frames, bins), np.float32) + 0.2,
    )
    arrays = planes(mixture), whitening, rows, delays, variances, planes(atoms), planes(ramps)
    gains, parts = project(*arrays, solves=solves, focus=0.5, threads=Threads())
    for t in range(frames):
        moved = (atoms[rows[t]] * ramps[delays[t]]).reshape(-1, bins).astype(complex)
        a, x, prior = moved * whitening[t], mixture[t] * whitening[t], variances[t].ravel()
        for _ in range(solves):
            expected = np.linalg.solve((a.conj() @ a.T).real + np.diag(1 / prior), (a.conj() @ x).real)
            used = np.maximum(expected, 0) ** 2
            prior = (prior + prior.sum() * used / used.sum()) / 2
        np.testing.assert_allclose(gains[t].ravel(), expected, atol=2e-3)
        sums = (expected[:, None] * moved).reshape(sources, places, bins).sum(axis=1)
        np.testing.assert_allclose(parts[t], planes(sums), atol=5e-3)


def test_waveforms_separate_sources_whose_harmonics_overlap():
    """Both are trained over the same pitches with the same magnitudes. Only their pulses differ in shape."""
    shapes = dict(zip("ab", 2 * np.pi * np.random.default_rng(0).random((2, 8)), strict=True))
    bases = {
        name: cmfsep.train([buzz(pitch, shape, RATE // 2) for pitch in range(100, 125, 2)], RATE)
        for name, shape in shapes.items()
    }
    truth = {"a": buzz(106, shapes["a"], 2 * RATE, 11), "b": buzz(108, shapes["b"], 2 * RATE, 47)}
    cmf, nmf = (
        gain(cmfsep.separate(sum(truth.values()), RATE, bases, model=m), truth) for m in ("cmf", "nmf")
    )
    assert nmf < 1
    assert cmf > 15
