import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import ShortTimeFFT

from cmfsep.dsp.bands import Bands
from cmfsep.dsp.stft import Stft


def test_agrees_with_scipy():
    stft, audio = Stft(64), np.random.default_rng(0).standard_normal(1000).astype(np.float32)
    spectrum = stft.analyse(audio)
    reference = ShortTimeFFT(stft.window, stft.hop, fs=1, phase_shift=None).stft(audio).T / np.sqrt(64)
    assert spectrum.dtype == np.complex64
    np.testing.assert_allclose(spectrum, reference, atol=1e-5)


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
