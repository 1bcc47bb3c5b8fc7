"""What is written reads back, never clips, and never carries the time."""

import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError
from cmfsep.audio import AudioWriter, read_audio, writing
from cmfsep.formats import BITS


def write(file, audio, format="float", rate=16000):
    with AudioWriter(file, rate, audio.shape[1], format) as writer:
        for block in np.array_split(audio, 3):
            writer.write(block)


@given(
    format=st.sampled_from(list(BITS)),
    length=st.integers(1, 5000),
    channels=st.integers(1, 8),
    rate=st.sampled_from([8000, 11025, 44100, 192000]),
)
def test_audio_reads_back_within_half_a_step(tmp_path_factory, format, length, channels, rate):
    path = tmp_path_factory.mktemp("written") / "no-suffix"
    audio = np.random.default_rng(length).uniform(-0.99, 0.99, (length, channels)).astype(np.float32)
    write(path, audio, format, rate)
    found, found_rate = read_audio(path)
    assert (found.shape, found_rate) == (audio.shape, rate)
    assert np.abs(found - audio).max() <= (0 if format == "float" else 2.0 ** -BITS[format])


def test_float_keeps_samples_past_full_scale():
    file = io.BytesIO()
    write(file, np.array([[30.0], [-1e-20]]))
    found, _ = soundfile.read(io.BytesIO(file.getvalue()))
    np.testing.assert_allclose(found, [30, -1e-20])
    assert b"PEAK" not in file.getvalue()  # the chunk in which libsndfile stamps the time


@pytest.mark.parametrize("format", ["pcm16", "pcm24", "flac16", "flac"])
def test_integers_hold_full_scale_and_refuse_more(format, tmp_path):
    write(tmp_path / "a", np.array([[1.0], [-1.0]]), format)
    np.testing.assert_allclose(read_audio(tmp_path / "a")[0], [[1], [-1]], atol=4e-5)
    with pytest.raises(CmfsepError, match=r"would clip.*\+6 dB.*--format float"):
        write(tmp_path / "a", np.array([[0.0], [-2.0]]), format)


@pytest.mark.parametrize("format", ["float", "pcm16"])
def test_nan_is_refused(format, tmp_path):
    with pytest.raises(CmfsepError, match="NaN"):
        write(tmp_path / "a", np.array([[0.5, np.nan]]), format)


@pytest.mark.parametrize("format", ["float", "pcm24"])
def test_wav_too_large_for_riff_becomes_rf64(format, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_RIFF_BYTES", 1000)
    audio = np.linspace(-0.5, 0.5, 999)[:, None]
    write(tmp_path / "a.wav", audio, format)
    assert soundfile.info(tmp_path / "a.wav").format == "RF64"
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav")[0], audio, atol=1e-6)


def test_flac_refuses_more_channels_than_it_holds(tmp_path):
    with pytest.raises(CmfsepError, match=r"9 channels.*pcm24"):
        write(tmp_path / "a", np.zeros((9, 9)), "flac")
