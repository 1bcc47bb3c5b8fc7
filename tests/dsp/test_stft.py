import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import ShortTimeFFT

from cmfsep.dsp.bands import Bands
from cmfsep.dsp.stft import Stft


@pytest.mark.parametrize("size", [64, 4 * 2 * 9 * 5 * 7, 4 * 11])
def test_agrees_with_scipy(size):
    stft, audio = Stft(size), np.random.default_rng(0).standard_normal(20 * size - 3).astype(np.float32)
    spectrum = stft.analyse(audio)
    reference = ShortTimeFFT(stft.window, stft.hop, fs=1, phase_shift=None).stft(audio).T / np.sqrt(size)
    assert spectrum.dtype == np.complex64
    np.testing.assert_allclose(spectrum, reference, atol=1e-5)
    np.testing.assert_array_equal(stft.analyse(audio, 5, np.array([7, 2])), spectrum[[7, 2], :5])
    whole = 2 * np.abs(reference) ** 2
    np.testing.assert_allclose(stft.energies(audio), whole.sum(1) - whole[:, [0, -1]].sum(1) / 2, atol=1e-2)


def test_a_gain_on_whole_frames_needs_no_transform():
    random, stft = np.random.default_rng(0), Stft(32)
    audio, gains = random.standard_normal(203, np.float32), random.random(stft.count(203), np.float32)
    wanted = stft.synthesise(gains[:, None] * stft.analyse(audio), 203)
    np.testing.assert_allclose(stft.envelope(gains, 203) * audio, wanted, atol=1e-5)


@pytest.mark.parametrize("size", [16, 60])
def test_inverts_at_every_length(size):
    stft, audio = Stft(size), np.random.default_rng(0).standard_normal((2, 200)).astype(np.float32)
    for length in range(1, 200):
        back = stft.synthesise(stft.analyse(audio[:, :length]), length)
        assert back.dtype == np.float32
        np.testing.assert_allclose(back, audio[:, :length], atol=1e-5)


@given(st.integers(1000, 768_000))
def test_the_window_follows_the_rate(rate):
    stft = Stft.lasting(0.064, rate)
    assert stft.size % 4 == 0
    assert stft.size / rate == pytest.approx(0.064, rel=0.07)


def test_making_consistent_is_a_projection():
    random, stft = np.random.default_rng(0), Stft(32)
    spectrum = (random.standard_normal((20, 17)) + 1j * random.standard_normal((20, 17))).astype(np.complex64)
    once = stft.make_consistent(spectrum)
    assert np.linalg.norm(once) < 0.7 * np.linalg.norm(spectrum)
    np.testing.assert_allclose(stft.make_consistent(once), once, atol=1e-5)


@given(st.integers(5, 3000), st.integers(1, 2), st.integers(1, 300))
def test_bands_sum_runs_of_bins_and_spread_them_back(bins, width, even):
    bands = Bands(np.arange(bins), bins, width=width, even=even, growing=16)
    values = np.random.default_rng(0).random((3, bins), np.float32)
    pooled = bands.pool(values)
    np.testing.assert_allclose(pooled, np.add.reduceat(values, bands.edges, axis=1), rtol=1e-4)
    np.testing.assert_allclose(bands.pool(bands.spread(pooled)), pooled, rtol=1e-4)
