"""Spectrograms and the pictures made of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import plots

AWKWARD = "$\\nosuch$ 日本 \udcff"


def spectrogram(audio, rate=16000, blocks=1):
    result = plots.Spectrogram(rate, len(audio))
    for block in np.array_split(audio, blocks):
        result.add(block)
    return result


@given(length=st.integers(1, 40000), rate=st.sampled_from([1, 8000, 48000]), blocks=st.integers(2, 30))
def test_blocks_leave_no_trace(length, rate, blocks):
    audio = np.random.default_rng(0).standard_normal((length, 2))
    whole = spectrogram(audio, rate).decibels()
    np.testing.assert_allclose(spectrogram(audio, rate, min(blocks, length)).decibels(), whole, atol=1e-6)
    assert whole.shape[1] <= plots.COLUMNS
    assert whole.max(axis=0).min() > -200  # no column is left empty


def test_a_tone_in_antiphase_shows_at_its_time_pitch_and_level():
    time = np.arange(60 * 16000) / 16000
    tone = 0.1 * np.sin(2 * np.pi * 2000 * time) * (time > 45)
    decibels = spectrogram(np.c_[tone, -tone], blocks=7).decibels()
    bins, columns = np.nonzero(decibels > -23)
    assert set(bins) == {(len(decibels) - 1) // 4}
    assert columns.min() == pytest.approx(0.75 * plots.COLUMNS, abs=1)
    assert decibels.max() == pytest.approx(-20, abs=0.1)


@pytest.mark.filterwarnings("error")
def test_any_name_can_be_drawn_and_silence_is_dark(tmp_path):
    image = pytest.importorskip("matplotlib.image")
    plots.save_spectrograms({AWKWARD: spectrogram(np.zeros(100))}, tmp_path / "a.part")
    plots.save_bases(np.zeros((1, 9), np.float32), 16000, AWKWARD, tmp_path / "b.part")
    plots.save_curves({"_" + AWKWARD: {0: 1}}, "dB", tmp_path / "c.part")
    for name, brightness in {"a.part": 0, "b.part": 0, "c.part": 1}.items():
        pixels = image.imread(tmp_path / name, "png")
        assert pixels[len(pixels) // 3, 200, :3].mean() == pytest.approx(brightness, abs=0.1)
