"""`cmfsep live` in a real pipe."""

import io
import os
import select
import signal
import struct
import subprocess

import numpy as np
import pytest
import soundfile
from audio_files import ffmpeg, needs_ffmpeg
from separating import CMFSEP, started
from signals import in_noise, in_room, si_sdr

from cmfsep import CmfsepError
from cmfsep.audio import read_audio
from cmfsep.audio.streaming import Pipe
from cmfsep.audio.wav import float_header

RATE, HEADER = 16000, len(float_header(1, 1))
PIPES = {"stdin": subprocess.PIPE, "text": False, "bufsize": 0}


def live(data, *words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([*CMFSEP, "live", *map(str, words)], input=data, check=False, **options)


def decoded(data, size=7):
    stream = io.BytesIO(data)
    pipe = Pipe(lambda: stream.read(size))
    return np.concatenate(list(pipe.blocks(pipe.header())))


@needs_ffmpeg
@pytest.mark.parametrize("codec", ["u8", "s16le", "s24le", "s32le", "f32le", "f64le", "alaw", "mulaw"])
def test_a_stream_is_read_as_its_file_is(codec, tmp_path):
    line = f"-f lavfi -i sine=d=0.02 -ac 3 -c:a pcm_{codec} -f wav"
    ffmpeg(f"{line} a.wav", tmp_path)
    np.testing.assert_array_equal(decoded(ffmpeg(f"{line} -", tmp_path)), read_audio(tmp_path / "a.wav")[0])


def test_only_metadata_makes_the_promised_length_true():
    samples = np.linspace(0, 1, 50, dtype="<f4")
    for promised in 0, 10:
        assert len(decoded(float_header(RATE, 1, promised) + samples.tobytes())) == 50
    assert len(decoded(float_header(RATE, 1, 50) + samples.tobytes() + b"LIST\4\0\0\0INFO", 999)) == 50


@pytest.mark.parametrize("tag", [b"", b"TAG" + b"A title".ljust(125)])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24"])
def test_a_files_padding_and_last_tag_are_not_played(subtype, tag, write_audio, two_voices):
    path = write_audio("a.wav", two_voices[:301], subtype=subtype)
    np.testing.assert_array_equal(decoded(path.read_bytes() + tag), read_audio(path)[0])


@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
def test_sun_au_is_read_as_pipewire_writes_it(endian, write_audio, two_voices):
    path = write_audio("a.au", two_voices[:300], subtype="PCM_16", endian=endian)
    wanted, data = read_audio(path)[0], path.read_bytes()
    path.write_bytes(data[:8] + b"\xff" * 4 + data[12:])
    np.testing.assert_array_equal(decoded(path.read_bytes()), wanted)
    np.testing.assert_array_equal(read_audio(path)[0], wanted)


def test_24_bits_in_four_bytes_have_their_level(two_voices, tmp_path):
    header = struct.pack(
        "<4sI4s4sIHHIIHH4sI",
        b"RIFF",
        2**31 + 36,
        b"WAVE",
        b"fmt ",
        16,
        1,
        1,
        RATE,
        4 * RATE,
        4,
        24,
        b"data",
        2**31,
    )
    low = np.round(two_voices * 2**23).astype("<i4")
    np.testing.assert_allclose(decoded(header + low.tobytes(), 999)[:, 0], two_voices, atol=1e-6)
    for samples in low, low & 0xFFFFFF, low << 8:
        (tmp_path / "a.wav").write_bytes(header + samples.tobytes())
        np.testing.assert_allclose(read_audio(tmp_path / "a.wav")[0][:, 0], two_voices, atol=1e-6)


@pytest.mark.parametrize("size", [1, 7, 9999])
@pytest.mark.parametrize(("promised", "trailer"), [(None, b""), (50, b""), (50, b"LIST\4\0\0\0INFO")])
def test_a_second_header_is_not_played(promised, trailer, size):
    samples = np.r_[np.linspace(0, 1, 49, dtype="<f4"), np.frombuffer(b"RIFF", "<f4")]
    one = float_header(RATE, 1, promised) + samples.tobytes() + trailer
    np.testing.assert_array_equal(decoded(one * 2, size)[:, 0], np.tile(samples, 2))
    with pytest.raises(CmfsepError, match=r"has a header for .* 8000 Hz, but is read as .* 16000 Hz"):
        decoded(one + float_header(8000, 1), size)


@pytest.mark.parametrize("format", ["AU", "RF64"])
def test_no_kind_of_second_header_is_played_when_it_comes_in_pieces(format, two_voices):
    soundfile.write(file := io.BytesIO(), two_voices[:99], RATE, "PCM_16", format=format)
    data = file.getvalue() + (b"LIST\4\0\0\0INFO" if format == "RF64" else b"")
    np.testing.assert_allclose(decoded(data * 2, 3)[:, 0], np.tile(two_voices[:99], 2), atol=1e-4)


def test_the_noise_is_turned_down_by_as_much_as_was_asked(two_voices):
    data = float_header(RATE, 1) + in_noise(two_voices, 0).astype("<f4").tobytes()
    stems, mix = (decoded(live(data, *words).stdout, 9999) for words in ([], ["--turn-down", "other=6"]))
    np.testing.assert_allclose(mix[:, 0], stems @ [1, 10**-0.3], atol=1e-6)


def test_a_channel_for_each_stem_or_the_one_that_is_kept(quick_bases, two_voices, tmp_path):
    raw, bases = (two_voices * 2**15).astype("<i2"), quick_bases[2:]
    with (tmp_path / "a.wav").open("wb") as file:
        assert live(raw.tobytes(), "--rate", RATE, *bases, stdout=file).returncode == 0
    stems = soundfile.read(tmp_path / "a.wav", dtype="float32")[0]
    assert (tmp_path / "a.wav").read_bytes()[:HEADER] == float_header(RATE, 2, len(raw))
    np.testing.assert_allclose(stems.sum(axis=1), raw / 2**15, atol=1e-6)
    kept = live(float_header(RATE, 1) + (raw / np.float32(2**15)).tobytes(), *bases, "--keep", "carlo")
    np.testing.assert_array_equal(decoded(kept.stdout, 9999)[:, 0], stems[:, 1])


def test_raw_samples_are_read_with_their_encoding_and_channels(two_voices):
    raw = np.c_[2 * two_voices, 0 * two_voices].astype("<f4").tobytes()
    stems = decoded(live(raw, "--rate", RATE, "--channels", 2, "--encoding", "f32").stdout, 9999)
    np.testing.assert_allclose(stems.sum(axis=1), two_voices, atol=1e-6)


def test_dereverb_takes_the_late_echo_off_the_voice(speech):
    heard, early = in_room(speech("carlo", "test-3")[: 4 * RATE])
    data = float_header(RATE, 1) + heard.astype("<f4").tobytes()
    plain, dry = (decoded(live(data, *words).stdout, 9999)[:, 0] for words in ([], ["--dereverb"]))
    assert si_sdr(dry, early) > si_sdr(plain, early) + 0.5


def test_a_short_latency_holds_back_no_more_than_that(two_voices):
    """The input stays open, so only the latency decides how much has come out. The default is twice this."""
    due = HEADER + (3072 - 32 * RATE // 1000) * 8
    with started(*CMFSEP, "live", "--latency", 32, **PIPES) as process:
        process.stdin.write(float_header(RATE, 1) + two_voices[:3072].tobytes())
        heard = b""
        while len(heard) < due and select.select([process.stdout], [], [], 60)[0]:
            assert process.poll() is None
            heard += process.stdout.read(due)
    assert len(heard) >= due


def first_answer(process, audio):
    """Give it the audio, and read until samples follow its header, which shows that it is under way."""
    process.stdin.write(float_header(RATE, 1) + audio.tobytes())
    heard = b""
    while len(heard) <= HEADER:
        heard += process.stdout.read(HEADER + 1)
    return heard


def test_ctrl_c_writes_what_is_held(two_voices):
    with started(*CMFSEP, "live", **PIPES) as process:
        heard = first_answer(process, two_voices[:3000])
        process.send_signal(signal.SIGINT)
        assert len(heard + process.stdout.readall()) == HEADER + 3000 * 8 and process.wait() == 130


def test_ctrl_c_is_reported_though_it_stopped_the_player_too(two_voices):
    with started(*CMFSEP, "live", **PIPES) as process:
        first_answer(process, two_voices[:3000])
        process.stdout.close()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130


def test_a_closed_pipe_ends_it_quietly(two_voices):
    reader, writer = os.pipe()
    os.close(reader)
    result = live(float_header(RATE, 1) + two_voices.tobytes(), stdout=writer)
    os.close(writer)
    assert result.stderr == b""


def test_it_says_once_that_it_falls_behind(two_voices):
    slow = "from cmfsep.cli import live, main; live.BEHIND_SECONDS = -1; main()"
    data = float_header(RATE, 1) + two_voices.tobytes()
    result = subprocess.run([CMFSEP[0], "-c", slow, "live"], input=data, capture_output=True, check=True)
    assert result.stderr.count(b"falling behind") == 1


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_audio_is_not_written_to_a_terminal():
    ends = os.openpty()
    result = live(b"", stdout=ends[1])
    for end in ends:
        os.close(end)
    assert result.returncode == 2 and b"terminal" in result.stderr


@pytest.mark.parametrize(
    ("data", "words", "status", "cause"),
    [
        (b"", "", 1, "ended before any audio"),
        (bytes(99), "", 1, "give --rate"),
        (b"", "--keep anna", 2, "voice, other"),
        (b"", "--keep voice --turn-down other=6", 2, "cannot go with"),
        (b"", "--channels 2", 2, "give --rate"),
    ],
)
def test_a_mistake_is_named(data, words, status, cause):
    result = live(data, *words.split())
    assert (result.returncode, result.stdout) == (status, b"") and cause in result.stderr.decode()
