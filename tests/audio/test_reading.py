"""A file is read whole or refused, whatever its format."""

import io
import os
import signal
import struct
import subprocess
import sys
import threading
import time
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from audio_files import needs_ffmpeg, refusal, repaired
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError
from cmfsep.audio import keeping, open_audio, read_audio, reading, recording, repair
from cmfsep.audio.shared_file import SharedFile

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
UNCOMPRESSED = list(KINDS)[:-4]
STREAMS = ["vorbis", "opus", "mp3"]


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


def keep_nothing(monkeypatch):
    monkeypatch.setattr(keeping, "MEMORY_BYTES", 1)
    monkeypatch.setattr(keeping, "DISK_BYTES", 0)


@every_kind
def test_content_decides_the_format_and_all_of_it_is_read(kind, files, save, capfd):
    audio, rate = read_audio(save(files[kind], "take.raw"))
    assert (audio.shape, audio.dtype, rate) == ((LENGTH, 2), np.float32, RATE)
    difference = audio - decode(files[kind])
    assert difference.std() < {"opus": 0.06, "mp3": 1e-5}.get(
        kind, 1e-6
    )  # Opus leaves filters to the decoder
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
    assert "cut short" in refusal(save(files[kind][: int(share * len(files[kind]))]))


@pytest.mark.parametrize("kind", [*UNCOMPRESSED, "flac"])
def test_joined_files_are_refused(kind, files, save):
    assert "is 3 files joined" in refusal(save(files[kind] * 3))


def test_joined_wavs_from_pipes_are_refused(files, save):
    assert "is 2 files joined" in refusal(save(with_wav_sizes(files["wav"], 0xFFFFFFFF) * 2))


@pytest.mark.parametrize("kind", STREAMS)
def test_streams_that_are_made_to_be_joined_are_read_one_after_another(kind, files, save):
    one = read_audio(save(files[kind]))[0]
    between = ID3V1 + ID3V2 if kind == "mp3" else b""
    np.testing.assert_array_equal(read_audio(save(files[kind] + between + files[kind]))[0], np.r_[one, one])
    assert "changes its rate" in refusal(save(files[kind] + between + encode(kind, rate=48000)))


@pytest.mark.parametrize("size", [0, 4, 32000, 32002, 4 * LENGTH - 8])
@pytest.mark.parametrize("trailer", [b"", ID3V1, b"LIST\4\0\0\0INFO"], ids=["bare", "id3", "list"])
def test_a_wav_is_read_past_a_stale_size(size, trailer, files, save):
    with open_audio(save(with_wav_sizes(files["wav"], size) + trailer)) as found:
        np.testing.assert_array_equal(np.concatenate(list(found.blocks())), decode(files["wav"]))
        assert bool(size) == ("never finished" in "".join(found.notes))


@pytest.mark.parametrize("kind", UNCOMPRESSED)
def test_any_uncompressed_file_is_read_past_a_stale_header(kind, save):
    audio = np.random.default_rng(0).uniform(-0.4, 0.4, (LENGTH, 2))
    whole, half = encode(kind, audio), encode(kind, audio[: LENGTH // 2])
    np.testing.assert_array_equal(read_audio(save(half + whole[len(half) :]))[0], decode(whole))


@pytest.mark.parametrize("subtype", ["IMA_ADPCM", "GSM610"])
def test_a_voice_recorders_codec_is_read_past_a_stale_size(subtype, save):
    file = io.BytesIO()
    soundfile.write(file, np.sin(np.arange(32000) / 9) / 2, 8000, subtype, format="WAV")
    data = file.getvalue()
    at = data.index(b"data") + 4
    stale = data[:at] + struct.pack("<I", 1300) + data[at + 4 :]
    np.testing.assert_array_equal(read_audio(save(stale))[0], read_audio(save(data))[0])


def test_silence_past_a_stale_size_is_audio(save):
    assert len(read_audio(save(with_wav_sizes(encode("wav", np.zeros(LENGTH)), 8000)))[0]) == LENGTH


@pytest.mark.parametrize(
    "junk",
    [b"<html>Not found</html>", np.random.default_rng(0).bytes(9000), b"LIST\4\0\0\0INFO" + bytes(9000)],
    ids=["text", "random", "after-metadata"],
)
def test_junk_after_a_finished_wav_is_not_taken_for_audio(junk, save):
    assert "neither" in refusal(save(encode("wav", np.sin(np.arange(LENGTH) / 50) / 9) + junk))


@pytest.mark.parametrize("length", [100, 4096, LENGTH - 4000, LENGTH - 1, LENGTH + 1])
def test_a_wrong_flac_length_loses_nothing(length, files, save):
    path = save(with_flac_length(files["flac"], length))
    if length > LENGTH:
        assert "cut short" in refusal(path)
    else:
        np.testing.assert_array_equal(read_audio(path)[0], decode(files["flac"]))


def test_ogg_with_any_page_damaged_or_missing_is_refused(save):
    data = encode("vorbis", np.random.default_rng(0).uniform(-0.4, 0.4, 4 * RATE))
    starts = [at for at in range(len(data)) if data.startswith(b"OggS", at)]
    assert len(starts) > 4
    for start, end in pairwise([*starts, len(data)]):
        assert "damaged" in refusal(save(data[: end - 1] + bytes([data[end - 1] ^ 1]) + data[end:]))
        if end < len(data):
            assert "damaged" in refusal(save(data[:start] + data[end:]))


@pytest.mark.parametrize("kind", ["vorbis", "opus"])
def test_ogg_needs_no_end_flag(kind, save):
    data = encode(kind, np.random.default_rng(0).uniform(-0.4, 0.4, 4 * RATE))
    whole, found = (read_audio(save(part))[0] for part in (data, data[: data.rindex(b"OggS")]))
    assert len(found) > 2 * RATE
    np.testing.assert_allclose(found[:-500], whole[: len(found) - 500], atol=1e-6)


@pytest.mark.parametrize("length", [300, 1000, 3001])
def test_vorbis_of_one_page_keeps_its_end(length, save):
    data = encode("vorbis", np.sin(np.arange(length) / 9) / 2)
    np.testing.assert_allclose(read_audio(save(data))[0], decode(data), atol=1e-6)


def test_mp3_cut_between_frames_is_held_to_its_header(save):
    data = encode("mp3", np.zeros(4 * RATE))
    last = data.rindex(data[:2])
    assert "cut short" in refusal(save(data[: data.rindex(data[:2], 0, data.rindex(data[:2], 0, last) - 40)]))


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
        (b"<html>404</html>\n" * 9, "is not audio"),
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


@pytest.mark.parametrize(("kind", "size"), [("wav", 44), ("vorbis", 3000), ("flac", 60)])
def test_a_file_cut_before_its_audio_is_offered_no_repair(kind, size, files, save):
    assert "ffmpeg" not in refusal(save(files[kind][:size]))


def test_bw64_is_rf64(files, save):
    data = b"BW64" + files["rf64"][4:]
    np.testing.assert_array_equal(read_audio(save(data))[0], decode(files["rf64"]))
    assert "cut short" in refusal(save(data[:-400]))


def test_a_folder_is_refused(tmp_path):
    assert "is a folder" in refusal(tmp_path)


@needs_ffmpeg
@pytest.mark.parametrize("kind", ["wav-big-endian", "wavex", "aiff", "flac"])
def test_the_repair_of_joined_files_takes_no_header_for_samples(kind, files, save):
    if kind == "wav-big-endian":  # which ffmpeg misreads; 24 bits are what matters
        soundfile.write(file := io.BytesIO(), decode(files[kind])[:-1], RATE, "PCM_24", format="WAV")
    first = file.getvalue() if kind == "wav-big-endian" else files[kind]
    np.testing.assert_array_equal(repaired(save(first + first)), np.r_[decode(first), decode(first)])


@needs_ffmpeg
def test_the_repair_of_joined_files_reads_past_a_stale_size(files, save):
    joined = with_wav_sizes(files["wav"], 4000) + files["wav"]
    np.testing.assert_array_equal(repaired(save(joined)), np.tile(decode(files["wav"]), (2, 1)))


@needs_ffmpeg
def test_the_repair_leaves_junk_out(save):
    data = encode("wav", np.sin(np.arange(LENGTH) / 50) / 9)
    np.testing.assert_array_equal(repaired(save(data + b"<html>Not found</html>")), decode(data))


def test_the_repair_is_quoted_for_both_shells_of_windows(files, save, monkeypatch):
    monkeypatch.setattr(repair, "WINDOWS", True)
    path = save(files["wav"] * 2, "Ann's take.wav")
    monkeypatch.chdir(path.parent)
    command = refusal(path.name).split(" with: ")[1]
    assert command.startswith(f'ffmpeg -i "subfile,,start,0,end,{len(files["wav"])},,:Ann\'s take.wav" -i "')
    assert command.endswith(' "-c:a" pcm_f32le -rf64 auto "Ann\'s take-fixed.wav"')
    assert "ffmpeg" not in refusal(path.rename("$take%1.wav"))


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
def test_the_repair_brings_joined_streams_to_one_rate(files, save):
    assert len(repaired(save(files["mp3"] + ID3V2 + encode("mp3", rate=32000)))) >= 1.45 * LENGTH


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "opus"])
def test_passes_over_a_long_file_do_not_disturb_each_other(kind, files, save, monkeypatch):
    path = save(files[kind])
    expected = read_audio(path)[0]
    keep_nothing(monkeypatch)
    monkeypatch.setattr(recording, "BLOCK_BYTES", 8000)
    with open_audio(path) as found:
        assert len(next(found.blocks())) <= 1000
        for audio in zip(*zip(found.blocks(), found.blocks(), strict=True), strict=True):
            np.testing.assert_array_equal(np.concatenate(audio), expected)


@pytest.mark.parametrize("room", ["enough", "outgrown", "unwritable"])
def test_compressed_audio_is_decoded_once_if_there_is_room(room, files, save, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(28, "No space left on device")

    expected = read_audio(path := save(files["flac"]))[0]
    monkeypatch.setattr(recording, "BLOCK_BYTES", 8000)
    monkeypatch.setattr(keeping, "MEMORY_BYTES", 10000)
    monkeypatch.setattr(keeping, "DISK_BYTES", expected.nbytes - (room == "outgrown"))
    if room == "unwritable":
        monkeypatch.setattr(keeping.tempfile, "TemporaryFile", fail)
    with open_audio(path) as found:
        if room == "enough":
            monkeypatch.setattr(reading, "SndfileDecoder", None)
        np.testing.assert_array_equal(np.concatenate(list(found.blocks())), expected)


def test_a_file_that_shrinks_between_passes_is_refused(files, save, monkeypatch):
    keep_nothing(monkeypatch)
    path = save(files["wav"])
    with open_audio(path) as recording, pytest.raises(CmfsepError, match=path.name):
        os.truncate(path, 1000)
        list(recording.blocks())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_read(files, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[files["flac"]], daemon=True).start()
    np.testing.assert_array_equal(read_audio(pipe)[0], decode(files["flac"]))


@pytest.mark.parametrize("kind", ["wav", "mp3"])
def test_a_disk_error_is_not_taken_for_the_end(kind, files, save, monkeypatch):
    def fail(self, offset, count):
        raise OSError(5, "Input/output error")

    keep_nothing(monkeypatch)
    with open_audio(save(files[kind])) as found, pytest.raises(OSError, match="Input/output"):
        monkeypatch.setattr(SharedFile, "peek", fail)
        list(found.blocks())


@pytest.mark.parametrize("kind", ["wav", "mp3"])
def test_ctrl_c_inside_a_library_is_not_lost(kind, files, save, monkeypatch):
    peek, sent = SharedFile.peek, []

    def interrupted(self, offset, count):
        if not sent:
            sent.append(signal.raise_signal(signal.SIGINT))
            time.sleep(0.01)
        return peek(self, offset, count)

    keep_nothing(monkeypatch)
    with open_audio(save(files[kind])) as found, pytest.raises(KeyboardInterrupt):
        monkeypatch.setattr(SharedFile, "peek", interrupted)
        list(found.blocks())


def test_wav_is_read_and_written_without_importing_pyav(files, save):
    script = """
import sys
from cmfsep.audio import AudioWriter, open_audio
with open_audio("-") as found, AudioWriter(sys.argv[1], found.rate, 2, metadata=found.metadata) as writer:
    writer.write(next(found.blocks()))
sys.exit("av" in sys.modules)
"""
    path = save(b"")
    subprocess.run([sys.executable, "-c", script, path], input=files["wav"], check=True)
    np.testing.assert_array_equal(read_audio(path)[0], decode(files["wav"]))


@pytest.mark.parametrize("kind", ["flac", "mp3"])
def test_progress_moves_while_a_file_is_opened(kind, save, monkeypatch):
    monkeypatch.setattr(recording, "BLOCK_BYTES", 200_000)
    seen = []
    with open_audio(
        save(encode(kind, np.random.default_rng(0).uniform(-0.4, 0.4, 20 * RATE))), progress=seen.append
    ):
        assert seen == sorted(seen) and seen[0] < 0.6 and seen[-1] == 1 and len(set(seen)) > 2


def test_a_closed_file_says_so(files, save, monkeypatch):
    keep_nothing(monkeypatch)
    with open_audio(save(files["wav"])) as found:
        pass
    for use in (lambda: found.metadata, lambda: next(found.blocks())):
        with pytest.raises(CmfsepError, match="is closed"):
            use()


@pytest.mark.parametrize("path", [None, 3, b"a.wav", "", "a\0.wav", io.BytesIO(), np.zeros(9)])
def test_a_bad_path_is_refused(path):
    with pytest.raises(CmfsepError, match="path is"):
        read_audio(path)


@pytest.mark.parametrize("stream", [0, -1, 1.5, "1", True, 2])
def test_a_bad_stream_is_refused(stream, files, save):
    with pytest.raises(CmfsepError, match="stream"):
        read_audio(save(files["wav"]), stream=stream)


@pytest.mark.parametrize("samples", [1000, 5_000_000], ids=["kept in memory", "read again"])
@pytest.mark.parametrize("in_place", [True, False])
def test_a_file_that_is_saved_again_at_the_same_length_is_refused(write_audio, samples, in_place):
    path, new = (write_audio(f"{n}.wav", np.full(samples, n / 4), subtype="PCM_U8") for n in (1, 2))
    for each, seconds in ((path, 1), (new, 2)):
        os.utime(each, (seconds, seconds))
    with open_audio(path) as recording:
        path.write_bytes(new.read_bytes()) if in_place else new.replace(path)
        with pytest.raises(CmfsepError, match="changed while it was being read"):
            list(recording.blocks())
