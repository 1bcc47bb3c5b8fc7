"""`--video`: the same picture, in step with a stem."""

from fractions import Fraction

import av
import numpy as np
import pytest
from audio_files import ffmpeg, needs_ffmpeg
from scipy.signal import correlate

from cmfsep.audio import open_audio, read_audio

pytestmark = needs_ffmpeg
PICTURE = "-f lavfi -i testsrc=s=32x32:r=25:d=2"


@pytest.fixture
def run(cli, write_audio, two_voices, tmp_path):
    write_audio("a.wav", two_voices)
    return lambda name, *more: cli("separate", tmp_path / name, "--talkers", 1, "-o", tmp_path, *more)


def frames(path):
    with av.open(path) as file:
        return [(x.time, x.rotation, x.to_ndarray().tobytes()) for x in file.decode(video=0)]


@pytest.mark.parametrize(
    ("name", "copy", "late"),
    [
        ("a.mp4", "mp4", 0),
        ("a.mov", "mov", 0.5),
        ("a.mkv", "mkv", 0.5),
        ("a.webm", "webm", 0),
        ("a.avi", "mkv", 0),
        ("a.ts", "mkv", 0.5),
    ],
)
def test_the_picture_is_copied_and_the_stem_is_in_step(run, name, copy, late, two_voices, tmp_path):
    codec = "-c:a pcm_s16le" * (name == "a.avi")  # it cannot say that an encoder is late
    ffmpeg(f"{PICTURE} -itsoffset {late} -i a.wav -pix_fmt yuv420p {codec} {name}", tmp_path)
    assert run(name, "--video", "talker-1").exit_code == 0
    before, after = frames(tmp_path / name), frames(video := tmp_path / f"a/talker-1.{copy}")
    assert [x[2] for x in after] == [x[2] for x in before]
    sound = np.frombuffer(
        ffmpeg(f"-copyts -i {video} -af aresample=16000:first_pts=0 -f f32le -", "."), "<f4"
    )
    start = (correlate(sound, two_voices).argmax() + 1 - len(two_voices)) / 16000
    assert start - after[0][0] == pytest.approx(late, abs=0.01)
    stem, rate = read_audio(tmp_path / "a/talker-1.wav")
    assert len(stem) / rate == pytest.approx(1 + late, abs=0.15)


def test_a_cameras_timecode_and_rotation_are_kept(run, tmp_path):
    ffmpeg(f"{PICTURE} -i a.wav -pix_fmt yuv420p b.mov", tmp_path)
    with av.open(tmp_path / "b.mov") as upright, av.open(tmp_path / "a.mov", "w") as turned:
        copies = [turned.add_stream_from_template(stream) for stream in upright.streams]
        copies[0].set_display_rotation(90)
        turned.metadata["timecode"] = "01:00:00:05"
        for packet in filter(lambda packet: packet.size, upright.demux()):
            packet.stream = copies[packet.stream.index]
            turned.mux(packet)
    assert run("a.mov", "--video", "remix", "--turn-down", "other=6").exit_code == 0
    assert frames(tmp_path / "a/remix.mov")[0][1] == frames(tmp_path / "a.mov")[0][1] != 0
    for name in "remix.mov", "talker-1.wav":
        with open_audio(tmp_path / "a" / name) as written:
            assert written.metadata.time_reference == round(3600.2 * 16000)


@pytest.mark.parametrize(
    ("name", "codecs", "copy"),
    [
        ("a.webm", "-c:v libx264 -c:a libopus -f matroska", "mkv"),
        ("a.wmv", "-c:v wmv2 -c:a wmav2", "wmv"),
        ("a.avi", "-c:v rawvideo -c:a pcm_s16le", "mkv"),
        ("a.flv", "-c:v flv -c:a aac", "avi"),
        ("a.avi", "-c:v libx264 -bf 2 -c:a pcm_s16le", "mkv"),
    ],
)
def test_a_browsers_video_and_older_ones_come_back_in_order(run, name, codecs, copy, tmp_path):
    ffmpeg(f"{PICTURE} -i a.wav -pix_fmt yuv420p {codecs} {name}", tmp_path)
    assert run(name, "--video", "talker-1").exit_code == 0
    after = frames(tmp_path / f"a/talker-1.{copy}")
    assert [x[2] for x in after] == [x[2] for x in frames(tmp_path / name)]
    assert (np.diff([x[0] for x in after]) > 0).all()


def test_a_master_keeps_its_shape_timecode_subtitles_and_uncompressed_sound(run, tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:00,200 --> 00:00:00,900\nHello\n")
    codecs = "-c:v prores_ks -c:a pcm_s24le -c:s mov_text -timecode 10:00:00:00"
    ffmpeg(f"{PICTURE} -i a.wav -i a.srt {codecs} b.mov", tmp_path)
    ffmpeg("-i b.mov -map 0:v -map 0:a -map 0:s -c copy -aspect 16:9 a.mov", tmp_path)
    assert run("a.mov", "--level", "--video", "remix").exit_code == 0
    with av.open(tmp_path / "a/remix.mov") as copy:
        picture = copy.streams.video[0]
        assert (picture.sample_aspect_ratio, picture.metadata["timecode"]) == (
            Fraction(16, 9),
            "10:00:00:00",
        )
        assert copy.streams.audio[0].codec_context.name.startswith("pcm_")
    assert b"Hello" in ffmpeg("-i a/remix.mov -f srt -", tmp_path)


@pytest.mark.parametrize("name", ["a.mxf", "a.mkv"])
def test_a_timecode_is_kept_wherever_the_input_has_it(run, name, tmp_path):
    ffmpeg(
        f"{PICTURE} -i a.wav -c:v mpeg2video -c:a pcm_s16le -ar 48000 -timecode 10:00:00:00 {name}", tmp_path
    )
    assert run(name, "--video", "talker-1").exit_code == 0
    with av.open(tmp_path / "a/talker-1.mkv") as copy:
        assert copy.streams.video[0].metadata["TIMECODE"] == "10:00:00:00"


def test_subtitles_keep_their_title_and_lost_fonts_are_mentioned(run, tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:00,200 --> 00:00:00,900\nHello\n")
    tags = "-metadata:s:s title=Signs -attach a.srt -metadata:s:t mimetype=font/ttf"
    ffmpeg(f"{PICTURE} -i a.wav -i a.srt -pix_fmt yuv420p {tags} a.mkv", tmp_path)
    assert "fonts, are left out" in run("a.mkv", "--video", "talker-1").stderr
    with av.open(tmp_path / "a/talker-1.mkv") as copy:
        assert copy.streams.subtitles[0].metadata["title"] == "Signs"


def test_subtitles_that_cannot_be_kept_are_mentioned(run, tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:00,200 --> 00:00:00,900\nHello\n")
    ffmpeg(f"{PICTURE} -i a.wav -i a.srt -pix_fmt yuv420p -c:s mov_text -f mp4 a.3gp", tmp_path)
    assert "subtitle track 1 is left out" in run("a.3gp", "--video", "talker-1").stderr


def test_a_picture_that_no_file_can_hold_is_refused(run, tmp_path):
    ffmpeg(f"{PICTURE} -i a.wav -c:v rv20 -c:a ac3 -ar 44100 a.rm", tmp_path)
    assert "a.rm: its picture cannot be copied" in run("a.rm", "--video", "talker-1").stderr


def test_no_picture_or_no_such_stem_is_refused(run):
    assert "has no picture" in run("a.wav", "--video", "talker-1").stderr
    assert run("a.wav", "--video", "anna").exit_code == 2
