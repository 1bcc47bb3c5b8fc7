"""Phones' and cameras' files give what ffmpeg decodes, whole or not at all, and lead nowhere else."""

import re
import socket
import struct

import av
import numpy as np
import pytest
import soundfile
from audio_files import ffmpeg, needs_ffmpeg, refusal, repaired

from cmfsep.audio import AudioWriter, libav, open_audio, read_audio, reading

RATE, LENGTH = 48000, 110_123
PICTURE = "-f lavfi -i color=s=16x16:r=5:d=2"
# The name says the container. Each is also trimmed by copying, and sent through a pipe.
FILES = {
    "aac.m4a": "aac",
    "aac.mkv": "aac",
    "aac.aac": "aac",
    "aac.ts": "aac",
    "aac.flv": "aac",
    "alac.m4a": "alac",
    "opus.opus": "libopus",
    "opus.webm": "libopus",
    "opus.mp4": "libopus",
    "vorbis.ogg": "libvorbis",
    "vorbis.webm": "libvorbis",
    "mp3.mp3": "libmp3lame",
    "mp3.wav": "libmp3lame",
    "mp2.mpg": "mp2",
    "flac.flac": "flac",
    "flac.oga": "flac",
    "wma.wma": "wmav2",
    "ac3.ac3": "ac3",
    "pcm.mov": "pcm_s24le",
    "pcm.wav": "pcm_s64le",
    "pcm.avi": "pcm_u8",
    "wavpack.wv": "wavpack",
}
SURROUND = ["aac.m4a", "alac.m4a", "alac.caf", "opus.opus", "opus.webm", "vorbis.ogg", "flac.oga", "ac3.ac3"]
TONES = np.array([500, 700, 900, 60, 1100, 1300])  # the fourth speaker takes only bass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Every file, and beside it ffmpeg's decoding of it. One run makes many, as starting ffmpeg is slow."""
    folder, time = tmp_path_factory.mktemp("compressed"), np.arange(LENGTH) / RATE
    sweep = 0.4 * np.sin(2 * np.pi * (200 + 400 * time) * time)
    soundfile.write(folder / "in.wav", np.c_[sweep, sweep[::-1]], RATE)
    soundfile.write(folder / "six.wav", 0.3 * np.sin(2 * np.pi * time[:12000, None] * TONES), RATE)
    ffmpeg("-i in.wav " + " ".join(f"-c:a {codec} {name}" for name, codec in FILES.items()), folder)
    codecs = FILES | {"alac.caf": "alac"}
    ffmpeg("-i six.wav " + " ".join(f"-c:a {codecs[name]} six-{name}" for name in SURROUND), folder)

    def each(names, before, after):
        inputs = " ".join(f"{before} -i {name}" for name in names)
        ffmpeg(inputs + "".join(f" -map {n}:a {after}{name}" for n, name in enumerate(names)), folder)

    each(FILES, "-ss 1.2", "-c copy trimmed-")
    each(
        [name for name in FILES if not name.endswith((".m4a", ".mp4", ".mov"))],
        "",
        "-c copy -seekable 0 piped-",
    )
    each(
        ["aac.m4a", "alac.m4a", "opus.mp4", "pcm.mov"],
        "",
        "-c copy -movflags frag_keyframe+empty_moov piped-",
    )
    each(
        [way + name for way in ("", "trimmed-", "piped-") for name in FILES], "", "-c:a pcm_f32le -f wav wav-"
    )
    return folder


@needs_ffmpeg
@pytest.mark.parametrize("way", ["", "trimmed-", "piped-"])
@pytest.mark.parametrize("name", FILES)
def test_start_length_and_samples_are_ffmpegs(name, way, folder, capfd):
    with open_audio(folder / f"{way}{name}") as recording:
        found = np.concatenate(list(recording.blocks()))
    expected, rate = soundfile.read(folder / f"wav-{way}{name}")
    # Older ffmpeg ignores the end that an MP4 states.
    padding = 1024 if name.endswith((".m4a", ".mp4")) else 0
    assert recording.rate == rate and 0 <= len(expected) - len(found) <= padding
    assert (found - expected[: len(found)]).std() < 2e-3
    assert not recording.notes and not capfd.readouterr().err


@needs_ffmpeg
@pytest.mark.parametrize("name", ["aac.m4a", "opus.mp4"])
def test_mp4_ends_where_its_index_says(name, folder):
    assert abs(len(read_audio(folder / name)[0]) - LENGTH) <= RATE / 1000


def test_apples_tag_gives_the_length(tmp_path):
    def box(kind, body):
        return struct.pack(">I4s", 8 + len(body), kind) + body

    with AudioWriter(path := tmp_path / "memo.m4a", RATE, 1, "m4a") as writer:
        writer.write(np.zeros(9000))
    value = b" 00000000 00000400 00000100 %016X" % 7000
    parts = [(b"mean", b"com.apple.iTunes"), (b"name", b"iTunSMPB"), (b"data", bytes(4) + value)]
    tag = box(b"----", b"".join(box(kind, bytes(4) + body) for kind, body in parts))
    data = bytearray(path.read_bytes() + tag)
    for kind in (b"moov", b"udta", b"meta", b"ilst"):  # each ends the file, and now holds the tag
        at = data.rindex(kind) - 4
        struct.pack_into(">I", data, at, len(data) - at)
    path.write_bytes(data)
    assert len(read_audio(path)[0]) == 7000


@needs_ffmpeg
@pytest.mark.parametrize("name", SURROUND)
def test_surround_comes_in_wav_order(name, folder):
    with open_audio(folder / f"six-{name}") as recording:
        found, speakers = np.concatenate(list(recording.blocks())), recording.metadata.speakers
    np.testing.assert_allclose(np.abs(np.fft.rfft(found, RATE, axis=0)).argmax(axis=0), TONES, atol=3)
    assert speakers[:4] == ("FL", "FR", "FC", "LFE") and len(speakers) == 6


def encode(path, container, codec, rate, samples, format, times=(0,), **options):
    """Mono, with PyAV, which has encoders that ffmpeg may lack. The samples start at each of `times`."""
    with av.open(path, "w", container) as file:
        stream = file.add_stream(codec, rate, options, layout="mono", format=format)
        for time in times:
            frame = av.AudioFrame.from_ndarray(samples[None], format, "mono")
            frame.sample_rate, frame.pts = rate, time * rate
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def test_flac_of_32_bits_is_read_and_checked(tmp_path):
    samples = np.random.default_rng(0).integers(-(2**30), 2**30, 20000, np.int32)
    options = {"strict": "experimental", "bits_per_raw_sample": "32"}
    path = encode(tmp_path / "a.flac", "flac", "flac", RATE, samples, "s32", **options)
    data = path.read_bytes()
    assert int.from_bytes(data[20:22]) >> 4 & 31 == 31
    np.testing.assert_allclose(read_audio(path)[0][:, 0], samples / 2**31, rtol=1e-6)
    for bad in (data[:-3000], data[:-3000] + bytes([data[-3000] ^ 1]) + data[-2999:]):
        path.write_bytes(bad)
        assert "cut short" in refusal(path)


def test_amr_is_read(tmp_path):
    frame = b"\x3c" + np.random.default_rng(0).bytes(31)  # 20 ms at 12.2 kbit/s
    (path := tmp_path / "call.amr").write_bytes(b"#!AMR\n" + frame * 50)
    audio, rate = read_audio(path)
    assert (audio.shape, rate) == ((8000, 1), 8000)


def test_a_pause_in_the_timestamps_is_filled_and_told(tmp_path):
    path = encode(tmp_path / "a.mka", "matroska", "pcm_s16le", RATE, np.ones(9600, np.int16), "s16", (0, 1))
    with open_audio(path) as found:
        assert found.length == RATE + 9600 and "lacks 0.800 s at 0.2 s" in found.notes[0]


@needs_ffmpeg
@pytest.mark.parametrize(
    "name", ["aac.m4a", "aac.mkv", "piped-opus.webm", "piped-aac.m4a", "aac.aac", "flac.oga", "wma.wma"]
)
@pytest.mark.parametrize("share", [0.31, 0.77])
def test_a_cut_file_is_refused(name, share, folder, tmp_path):
    data = (folder / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(share * len(data))])
    assert "cut short" in refusal(tmp_path / name)


@needs_ffmpeg
@pytest.mark.parametrize("name", ["aac.m4a", "opus.mp4", "opus.webm", "aac.ts", "flac.oga", "wavpack.wv"])
def test_a_hole_is_refused(name, folder, tmp_path):
    data = (folder / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) // 2] + bytes(3000) + data[len(data) // 2 + 3000 :])
    assert "damaged" in refusal(tmp_path / name)


@needs_ffmpeg
@pytest.mark.parametrize("name", ["alac.m4a", "wma.wma", "aac.flv"])
def test_joined_files_are_refused_and_repaired(name, folder, tmp_path):
    (tmp_path / name).write_bytes((folder / name).read_bytes() * 2)
    assert len(repaired(tmp_path / name)) == 2 * len(read_audio(folder / name)[0])


@needs_ffmpeg
def test_an_mp4_without_its_index_is_offered_no_repair(folder, tmp_path):
    (path := tmp_path / "memo.m4a").write_bytes((folder / "aac.m4a").read_bytes()[:9000])
    assert "index is missing" in refusal(path) and "ffmpeg" not in refusal(path)


@needs_ffmpeg
def test_a_stream_is_chosen_and_the_choice_is_told(folder):
    streams = "-map 0 -map 1 -map 2 -c:a flac -disposition:a:0 0 -disposition:a:1 default"
    ffmpeg(f"{PICTURE} -i in.wav -i six.wav {streams} -metadata:s:a:0 language=fra two.mkv", folder)
    with open_audio(path := folder / "two.mkv") as recording:
        assert (recording.channels, len(recording.metadata.speakers)) == (6, 6)
        assert "2 audio streams (1: flac stereo fra, 2: flac 5.1); took 2" in recording.notes[0]
    with open_audio(path, stream=1) as recording:
        assert (recording.channels, recording.length, recording.notes) == (2, LENGTH, ())
    assert "no audio stream 3" in refusal(path, stream=3)
    path.write_bytes(path.read_bytes()[:-2000])
    assert repaired(path, stream=1).shape[1] == 2


@needs_ffmpeg
def test_late_sound_and_no_sound_are_told(folder):
    ffmpeg(f"{PICTURE} -itsoffset 0.5 -i in.wav -c:a flac late.mkv -an mute.mp4", folder)
    with open_audio(folder / "late.mkv") as recording:
        assert "starts 0.500 s after its picture" in recording.notes[0]
    assert "no audio stream" in refusal(folder / "mute.mp4")


@pytest.mark.parametrize("recognised", [False, True])
@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile {}\n",
    ],
    ids=["hls", "concat"],
)
def test_a_playlist_leads_nowhere(text, remote, recognised, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with AudioWriter("other.mp3", RATE, 1, "mp3") as writer:
        writer.write(np.zeros(9000))
    with socket.create_server(("127.0.0.1", 0)) as server:
        target = f"http://127.0.0.1:{server.getsockname()[1]}/other.mp3" if remote else "other.mp3"
        if not recognised:  # so FFmpeg is given it
            monkeypatch.setattr(reading, "_PLAYLIST", re.compile(b"never"))
        (path := tmp_path / "list.m3u8").write_bytes(text.format(target).encode())
        assert ("is a playlist" if recognised else "is not audio") in refusal(path)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_pyavs_log_is_left_as_it_was():
    with libav.logged():
        assert av.logging.get_level() == av.logging.WARNING
    assert av.logging.get_level() is None and av.logging.get_skip_repeated()
