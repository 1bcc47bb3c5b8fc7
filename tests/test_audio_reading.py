"""A file is read whole or refused, whatever its format."""

import io
import os
import shutil
import struct
import subprocess
import threading
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError
from cmfsep.audio import open_audio, read_audio, reading

RATE = LENGTH = 16000
KINDS = {
    "wav": ("WAV", "PCM_16", "FILE"),
    "wav-big-endian": ("WAV", "PCM_24", "BIG"),
    "wavex": ("WAVEX", "FLOAT", "FILE"),
    "rf64": ("RF64", "PCM_16", "FILE"),
    "w64": ("W64", "PCM_16", "FILE"),
    "aiff": ("AIFF", "PCM_16", "FILE"),
    "aiff-little-endian": ("AIFF", "PCM_16", "LITTLE"),
    "caf": ("CAF", "PCM_24", "FILE"),
    "au": ("AU", "ULAW", "FILE"),
    "sphere": ("NIST", "PCM_16", "FILE"),
    "flac": ("FLAC", "PCM_16", "FILE"),
    "vorbis": ("OGG", "VORBIS", "FILE"),
    "opus": ("OGG", "OPUS", "FILE"),
    "mp3": ("MP3", "MPEG_LAYER_III", "FILE"),
}
ID3V1 = b"TAG" + b"title".ljust(125, b"\0")
ID3V2 = b"ID3\3\0\0\0\0\1\0" + b"TIT2".ljust(128, b"\0")
APE = b"\1\0\0\0\0\0\0\0Title\0x" + b"APETAGEX" + struct.pack("<IIII8x", 2000, 47, 1, 0)

every_kind = pytest.mark.parametrize("kind", KINDS)
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="runs the repair command")


def encode(kind, audio=None, rate=RATE):
    if audio is None:
        audio = np.random.default_rng(0).uniform(-0.4, 0.4, (LENGTH, 2))
    format, subtype, endian = KINDS[kind]
    file = io.BytesIO()
    soundfile.write(file, audio, rate, subtype, endian, format)
    return file.getvalue()


def decode(data):
    return soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0]


def with_wav_sizes(data, size):
    return (
        b"RIFF"
        + struct.pack("<I", min(size + 36, 0xFFFFFFFF))
        + data[8:40]
        + struct.pack("<I", size)
        + data[44:]
    )


@pytest.fixture(scope="module")
def files():
    return {kind: encode(kind) for kind in KINDS}


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def save(data, name="take.wav"):
        path = tmp_path_factory.mktemp("audio") / name
        path.write_bytes(data)
        return path

    return save


def refusal(path):
    with pytest.raises(CmfsepError) as caught:
        read_audio(path)
    message = str(caught.value)
    assert message.startswith(f"{path}: ") and "\n" not in message
    return message


def repaired(path):
    subprocess.run(refusal(path).split(" with: ")[1], shell=True, check=True, capture_output=True, input=b"")
    return read_audio(path.with_name(f"{path.stem}-fixed.wav"))[0]


@every_kind
def test_content_decides_the_format_and_all_of_it_is_read(kind, files, save, capfd):
    audio, rate = read_audio(save(files[kind], "take.raw"))
    assert (audio.shape, audio.dtype, rate) == ((LENGTH, 2), np.float32, RATE)
    np.testing.assert_allclose(audio, decode(files[kind]), atol=1e-6)
    assert not capfd.readouterr().err


@every_kind
def test_tags_change_nothing(kind, files, save):
    clean = read_audio(save(files[kind]))[0]
    for tagged in (ID3V2 + files[kind], files[kind] + ID3V1, ID3V2 + bytes(9) + files[kind] + APE + ID3V1):
        np.testing.assert_array_equal(read_audio(save(tagged))[0], clean)


@pytest.mark.parametrize(
    ("kind", "trailer"),
    [
        ("wav", b"LIST" + struct.pack("<I", 5) + b"INFOx\0" + b"cue " + struct.pack("<I", 4) + bytes(4)),
        ("wav", b"iXML" + struct.pack("<I", 3) + b"<a>" + b"bext" + struct.pack("<I", 2) + b"hi"),
        ("wav", b"id3 " + struct.pack("<I", 100_000) + b"\xab" * 100_000),
        ("wav", b"LIST" + struct.pack("<I", 50) + b"INFO"),
        ("wav", ID3V2),
        ("wav", bytes(2000)),
        ("aiff", b"ANNO" + struct.pack(">I", 4) + b"note"),
        ("caf", b"free" + struct.pack(">Q", 4) + b"note"),
        ("w64", b"junk" + b"\xab" * 12 + struct.pack("<Q", 64) + b"\x7f" * 40),
    ],
    ids=["two", "unpadded", "cover", "cut", "id3", "padding", "aiff", "caf", "w64"],
)
def test_metadata_after_the_audio_is_not_audio(kind, trailer, files, save):
    np.testing.assert_array_equal(read_audio(save(files[kind] + trailer))[0], decode(files[kind]))


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000, 0x80000000])
def test_wav_from_a_pipe_is_read_to_its_end(size, files, save):
    np.testing.assert_array_equal(
        read_audio(save(with_wav_sizes(files["wav"], size)))[0], decode(files["wav"])
    )


def with_flac_length(data, length):
    return data[:22] + struct.pack(">I", length) + data[26:]


def test_flac_of_unknown_length_is_counted(files, save):
    np.testing.assert_array_equal(
        read_audio(save(with_flac_length(files["flac"], 0)))[0], decode(files["flac"])
    )


def test_mp3_without_a_length_header_is_read_past_the_decoders_guess(save):
    loud_then_silent = np.pad(np.random.default_rng(0).uniform(-0.4, 0.4, RATE), (0, 4 * RATE))
    data = encode("mp3", loud_then_silent)
    headless = data[data.index(data[:2], data.index(b"Xing") + 150) :]
    assert len(decode(headless)) < 4 * RATE
    assert len(read_audio(save(headless))[0]) >= 5 * RATE


@every_kind
@given(share=st.floats(0.01, 0.999))
def test_a_file_cut_anywhere_is_refused(kind, files, save, share):
    assert "ffmpeg" in refusal(save(files[kind][: int(share * len(files[kind]))]))


@every_kind
def test_two_files_joined_are_refused(kind, files, save):
    assert "ffmpeg" in refusal(save(files[kind] + encode(kind)))


@pytest.mark.parametrize("size", [0, 4, 32000, 4 * LENGTH - 8])
def test_a_stale_wav_header_is_refused(size, files, save):
    assert "never closed" in refusal(save(with_wav_sizes(files["wav"], size)))


def test_a_stale_header_before_silence_is_refused(save):
    assert "never closed" in refusal(save(with_wav_sizes(encode("wav", np.zeros(LENGTH)), 8000)))


@pytest.mark.parametrize("length", [100, 4096, LENGTH - 4000, LENGTH - 1, LENGTH + 1])
def test_a_wrong_flac_length_loses_nothing(length, files, save):
    path = save(with_flac_length(files["flac"], length))
    if length > LENGTH:
        assert "cut short" in refusal(path)
    else:
        np.testing.assert_array_equal(read_audio(path)[0], decode(files["flac"]))


def test_a_large_flac_is_held_to_its_length(files, save, monkeypatch):
    monkeypatch.setattr(reading, "RECOUNT_BYTES", 0)
    np.testing.assert_array_equal(read_audio(save(files["flac"]))[0], decode(files["flac"]))
    assert "more follows" in refusal(save(with_flac_length(files["flac"], LENGTH // 2)))
    assert "more follows" in refusal(save(files["flac"] * 2))


def test_ogg_with_any_page_damaged_or_missing_is_refused(save):
    data = encode("vorbis", np.random.default_rng(0).uniform(-0.4, 0.4, 4 * RATE))
    starts = [at for at in range(len(data)) if data.startswith(b"OggS", at)]
    assert len(starts) > 4
    for start, end in pairwise([*starts, len(data)]):
        assert "ffmpeg" in refusal(save(data[: end - 1] + bytes([data[end - 1] ^ 1]) + data[end:]))
        assert "ffmpeg" in refusal(save(data[:start] + data[end:]))


@pytest.mark.parametrize("kind", ["flac", "mp3"])
def test_a_hole_in_compressed_audio_is_refused(kind, files, save):
    middle = len(files[kind]) // 2
    assert "damaged" in refusal(save(files[kind][:middle] + bytes(1500) + files[kind][middle + 1500 :]))


@every_kind
@given(changes=st.dictionaries(st.integers(0, 127), st.sampled_from([0, 1, 0x7F, 0x80, 0xFF]), max_size=3))
def test_a_damaged_header_gives_finite_audio_or_a_refusal(kind, files, save, changes):
    data = bytearray(files[kind])
    for at, byte in changes.items():
        data[at] = byte
    path = save(data)
    try:
        audio, _ = read_audio(path)
    except CmfsepError as error:
        assert str(error).startswith(f"{path}: ")
    else:
        assert np.isfinite(audio).all()
        # A header may now tell of wider samples, four times at most, but every byte is still decoded.
        assert audio.size >= 2 * LENGTH // 8


@given(size=st.integers(0, 0xFFFFFFFF) | st.integers(0, 5 * LENGTH))
def test_no_wav_size_loses_audio(files, save, size):
    try:
        audio, _ = read_audio(save(with_wav_sizes(files["wav"], size)))
    except CmfsepError:
        assert size != 4 * LENGTH
    else:
        assert len(audio) >= LENGTH - 1


@given(
    magic=st.sampled_from(
        [b"RIFF", b"RF64", b"riff", b"FORM", b"caff", b".snd", b"NIST", b"OggS", b"fLaC", ID3V2]
    ),
    rest=st.binary(max_size=200),
)
def test_junk_behind_a_known_start_is_refused(save, magic, rest):
    assert refusal(save(magic + rest))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"<html>404</html>\n" * 9, "is not WAV"),
        (encode("wav", np.zeros(0)), "no samples"),
        (encode("wav", np.zeros((9, 65))), "65 channels"),
        (encode("wav", np.zeros(9), 1_000_000), "1000000 Hz"),
        (encode("wavex", np.r_[np.zeros(8000), np.nan]), "NaN, infinity or a sample past 1e+30 at 0.500 s"),
        (encode("wavex", np.r_[-np.inf]), "infinity"),
    ],
    ids=["empty", "page", "header", "channels", "rate", "nan", "infinity"],
)
def test_refusals_name_the_cause(data, cause, save):
    assert cause in refusal(save(data))


def test_a_folder_is_refused(tmp_path):
    assert "is a folder" in refusal(tmp_path)


@needs_ffmpeg
@pytest.mark.parametrize("kind", ["wav", "rf64", "w64", "aiff", "aiff-little-endian", "caf", "au", "sphere"])
def test_the_repair_recovers_audio_past_a_stale_header(kind, save):
    audio = np.random.default_rng(0).uniform(-0.4, 0.4, (LENGTH, 2))
    whole, half = encode(kind, audio), encode(kind, audio[: LENGTH // 2])
    np.testing.assert_allclose(repaired(save(half + whole[len(half) :])), decode(whole), atol=1e-6)


@needs_ffmpeg
@pytest.mark.parametrize("name", ["-it's $HOME `x`.wav", "take:1.wav"])
def test_the_repair_works_for_any_name(name, files, save, monkeypatch):
    path = save(files["wav"][: 44 + 4000], name)
    monkeypatch.chdir(path.parent)
    np.testing.assert_array_equal(repaired(path.relative_to(path.parent)), decode(files["wav"])[:1000])


@needs_ffmpeg
def test_the_repair_zeroes_only_bad_samples(save):
    audio = np.array([[0.5, np.nan], [np.inf, -2], [0.25, 1e35]])
    np.testing.assert_array_equal(repaired(save(encode("wavex", audio))), [[0.5, 0], [0, -2], [0.25, 0]])


@needs_ffmpeg
def test_the_repair_joins_chained_ogg(files, save):
    assert len(repaired(save(files["vorbis"] + encode("vorbis"), "radio.ogg"))) >= 2 * LENGTH


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3"])
def test_passes_over_a_long_file_do_not_disturb_each_other(kind, files, save, monkeypatch):
    path = save(files[kind])
    expected = read_audio(path)[0]
    monkeypatch.setattr(reading, "KEEP_BYTES", 0)
    monkeypatch.setattr(reading, "block_length", lambda channels: 1000)
    with open_audio(path) as recording:
        next(recording.blocks())
        for audio in zip(*zip(recording.blocks(), recording.blocks(), strict=True), strict=True):
            np.testing.assert_array_equal(np.concatenate(audio), expected)


def test_a_file_that_shrinks_between_passes_is_refused(files, save, monkeypatch):
    monkeypatch.setattr(reading, "KEEP_BYTES", 0)
    path = save(files["wav"])
    with open_audio(path) as recording, pytest.raises(CmfsepError, match=path.name):
        os.truncate(path, 1000)
        list(recording.blocks())


def test_a_named_pipe_is_read(files, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[files["flac"]], daemon=True).start()
    np.testing.assert_array_equal(read_audio(pipe)[0], decode(files["flac"]))
