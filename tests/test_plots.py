"""Spectrograms and the pictures made of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import Turn, plots
from cmfsep.audio.recording import ArrayRecording, RecordingPart

AWKWARD = "$\\nosuch$ 日本 \udcff"


def spectrogram(audio, rate=16000, blocks=1):
    result = plots.PooledSpectrogram(rate, len(audio))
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


def test_turns_are_drawn_at_their_times_above_a_preview(monkeypatch):
    pytest.importorskip("matplotlib")
    figures = []
    monkeypatch.setattr(plots, "save", lambda figure, path: figures.append(figure))
    part = RecordingPart(ArrayRecording(np.ones(8000), 1000, "talk"), 2, 6)
    plot = plots.SeparationPlot(part, ["anna", "other"], [Turn(1, 3, "anna")])
    plot.add([np.ones(4000)] * 2)
    plot.save("nowhere", lambda done: None)
    turns, *spectrograms, _ = figures[0].axes
    assert [label.get_text() for label in turns.get_yticklabels()] == ["anna"]
    assert turns.collections[0].get_paths()[0].get_extents().intervalx.tolist() == [1, 3]
    assert (
        turns.get_xlim() == (2, 6)
        and [axes.images[0].get_extent()[:2] for axes in spectrograms] == [[2, 6]] * 3
    )


@pytest.mark.filterwarnings("error")
def test_any_name_can_be_drawn_and_silence_is_dark(tmp_path):
    image = pytest.importorskip("matplotlib.image")
    plots.save_spectrograms({AWKWARD: spectrogram(np.zeros(100))}, tmp_path / "a.part")
    plots.save_bases(np.zeros((1, 9), np.float32), 16000, AWKWARD, tmp_path / "b.part")
    for name in ("a.part", "b.part"):
        pixels = image.imread(tmp_path / name, "png")
        assert pixels[len(pixels) // 3, 200, :3].mean() < 0.1
