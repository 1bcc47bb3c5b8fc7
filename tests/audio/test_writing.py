"""What is written reads back, never clips, and never carries the time."""

import errno
import io
from typing import get_args

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError
from cmfsep.audio import AudioWriter, check_writable, read_audio, wav
from cmfsep.audio.formats import INTEGER_BITS, LOSSY, AudioFormat, format_of


def write(file, audio, format="float", rate=16000, blocks=3):
    with AudioWriter(file, rate, audio.shape[1], format) as writer:
        for block in np.array_split(audio, blocks):
            writer.write(block)


@given(
    format=st.sampled_from(["float", *INTEGER_BITS]),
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
    assert np.abs(found - audio).max() <= (0 if format == "float" else 2.0 ** -INTEGER_BITS[format])


def test_float_keeps_samples_past_full_scale():
    file = io.BytesIO()
    write(file, np.array([[30.0], [-1e-20]]))
    found, _ = soundfile.read(io.BytesIO(file.getvalue()))
    np.testing.assert_allclose(found, [30, -1e-20])
    assert b"PEAK" not in file.getvalue()  # the chunk in which libsndfile stamps the time


@pytest.mark.parametrize("format", ["pcm16", "pcm24", "flac16", "flac"])
def test_integers_hold_full_scale_and_refuse_more(format, tmp_path):
    write(tmp_path / "a", np.array([[1.000001], [-1.000001]]), format)
    np.testing.assert_allclose(read_audio(tmp_path / "a")[0], [[1], [-1]], atol=4e-5)
    with pytest.raises(CmfsepError, match=r"would clip.*\+6 dB.*--format float"):
        write(tmp_path / "a", np.array([[0.0], [-2.0]]), format)


@pytest.mark.parametrize("format", ["float", "pcm16"])
def test_nan_is_refused(format, tmp_path):
    with pytest.raises(CmfsepError, match="NaN"):
        write(tmp_path / "a", np.array([[0.5, np.nan]]), format)


@pytest.mark.parametrize("format", ["float", "pcm24"])
def test_wav_too_large_for_riff_becomes_rf64(format, tmp_path, monkeypatch):
    monkeypatch.setattr(wav, "MAX_RIFF_BYTES", 1000)
    audio = np.linspace(-0.5, 0.5, 999)[:, None]
    write(tmp_path / "a.wav", audio, format)
    assert soundfile.info(tmp_path / "a.wav").format == "RF64"
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav")[0], audio, atol=1e-6)


def sweep(length, rate, channels=1):
    time = np.arange(length)[:, None] / rate
    return 0.4 * np.sin(2 * np.pi * (300 + 170 * np.arange(channels) + 500 * time) * time)


@pytest.mark.parametrize("format", LOSSY)
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (16000, 2), (22050, 1), (44100, 2), (48000, 1)])
def test_lossy_audio_lines_up_to_the_sample(format, rate, channels, tmp_path):
    write(tmp_path / "a", sweep(12347, rate, channels), format, rate)
    found, found_rate = read_audio(tmp_path / "a")
    assert found_rate == (48000 if format == "opus" and rate % 4000 else rate)
    expected = sweep(round(12347 * found_rate / rate), found_rate, channels)
    assert found.shape == expected.shape
    errors = [(np.roll(found, lag, axis=0) - expected).std() for lag in (-1, 0, 1)]
    assert errors[1] == min(errors) < 0.05


@pytest.mark.parametrize("format", LOSSY)
@pytest.mark.parametrize("length", [1, 47, 48, 648, 960, 1024, 1152, 1153, 1198, 2048])
def test_lossy_audio_of_any_length_keeps_it(format, length, tmp_path):
    write(path := tmp_path / "a", sweep(length, 48000), format, 48000)
    assert len(read_audio(path)[0]) == length


@pytest.mark.parametrize("format", ["m4a", "opus"])
@pytest.mark.parametrize("channels", [3, 6, 7, 8])
def test_an_array_of_microphones_keeps_every_channel_in_its_place(format, channels, tmp_path):
    write(tmp_path / "a", audio := sweep(5000, 48000, channels), format, 48000)
    assert (read_audio(tmp_path / "a")[0] - audio).std(axis=0).max() < 0.08


@pytest.mark.parametrize("format", get_args(AudioFormat))
def test_the_same_samples_give_the_same_bytes_in_any_blocks(format):
    files = io.BytesIO(), io.BytesIO()
    for file, blocks in zip(files, (1, 7), strict=True):
        write(file, sweep(20000, 44100), format, 44100, blocks)
    assert files[0].getvalue() == files[1].getvalue()


@pytest.mark.parametrize("format", LOSSY)
def test_lossy_audio_may_pass_full_scale_a_little(format, tmp_path):
    write(tmp_path / "a", 3 * sweep(9000, 48000), format, 48000)
    assert read_audio(tmp_path / "a")[0].max() > 1.1
    with pytest.raises(CmfsepError, match="would clip"):
        write(tmp_path / "a", 9 * sweep(9000, 48000), format, 48000)


@pytest.mark.parametrize("format", ["float", "flac", *LOSSY])
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_full_disk_is_reported(format, share, capfd):
    class Small(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > share * len(whole.getvalue()):
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    write(whole := io.BytesIO(), sweep(9000, 16000), format)
    with pytest.raises(OSError, match="No space"):
        write(Small(), sweep(9000, 16000), format)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("format", "rate", "channels"),
    [
        ("flac", 8000, 9),
        ("flac", 96001, 1),
        ("flac16", 768000, 1),
        ("mp3", 96000, 1),
        ("mp3", 8000, 3),
        ("m4a", 9000, 1),
    ],
)
def test_what_a_format_cannot_hold_is_refused_before_a_file_is_made(format, rate, channels, tmp_path):
    for attempt in (check_writable, AudioWriter):
        with pytest.raises(CmfsepError, match=r"a: \w+ cannot hold.*--format"):
            attempt(tmp_path / "a", rate, channels, format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", get_args(AudioFormat))
def test_whatever_passes_the_check_can_be_written(format, tmp_path):
    written = 0
    for rate in (1000, 7350, 8000, 11025, 12000, 65535, 88200, 96000, 352800, 655350, 768000):
        for channels in (1, 2, 8, 64) if rate in (8000, 96000) else (1,):
            try:
                check_writable("a", rate, channels, format)
            except CmfsepError:
                continue
            write(tmp_path / "a", np.zeros((rate // 50, channels)), format, rate)
            found, found_rate = read_audio(tmp_path / "a")
            assert found.shape[1] == channels and abs(len(found) / found_rate - rate // 50 / rate) < 1e-4
            written += 1
    assert written > 3


@pytest.mark.parametrize(
    "bad",
    [
        *({"file": file} for file in (None, 3, "", "a\0", io.StringIO(), io.BufferedReader(io.BytesIO()))),
        *({"rate": rate} for rate in (None, 0, 0.5, "16000", np.nan)),
        *({"channels": channels} for channels in (None, 0, 1.5, 65, True)),
        *({"format": "wav"}, {"format": None}, {"name": 3}, {"metadata": {"title": "a"}}),
    ],
)
def test_a_bad_argument_is_refused(bad):
    with pytest.raises(CmfsepError):
        AudioWriter(**{"file": io.BytesIO(), "rate": 16000, "channels": 1} | bad)


@pytest.mark.parametrize(
    "block", [None, "a", 0.5, [0.5], [[1j, 0]], [[0], [0, 0]], np.zeros((2, 9)), [[1e300, 0]]]
)
def test_a_bad_block_is_refused(block):
    with AudioWriter(io.BytesIO(), 16000, 2) as writer, pytest.raises(CmfsepError):
        writer.write(block)
    with pytest.raises(CmfsepError, match="closed"):
        writer.write([[0.0, 0.0]])


def test_a_suffix_asks_for_a_format():
    assert [format_of(name) for name in ("a.WAV", "a.flac", "a.m4a", "a.ogg")] == [
        "float",
        "flac",
        "m4a",
        None,
    ]
