"""Time reference, markers, speakers and tags pass from a recording to its stems."""

import json
import struct
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from audio_files import ffmpeg, needs_ffmpeg
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError
from cmfsep.audio import AudioWriter, open_audio, riff, wav
from cmfsep.audio.metadata import Marker, Metadata

RATE = 48000
SURROUND = ("FL", "FR", "FC", "LFE", "BL", "BR")
TAKE = Metadata(
    {"title": "会議 é", "artist": "Anna", "date": "2024", "comment": "two\nlines"},
    time_reference=2**32 + 5,
    markers=(Marker(4800, "start"), Marker(38400, "réponse", 4800)),
)
IXML = b'<?xml version="1.0" encoding="UTF-8"?><BWFXML><SCENE>4</SCENE></BWFXML>'


def write(path, metadata, format="float", channels=1):
    with AudioWriter(path, RATE, channels, format, metadata=metadata) as writer:
        writer.write(np.zeros((RATE, channels)))
    return path


def read(path):
    with open_audio(path) as recording:
        return recording.metadata


@pytest.mark.parametrize("limit", [wav.MAX_RIFF_BYTES, 1000], ids=["riff", "rf64"])
def test_wav_keeps_everything(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(wav, "MAX_RIFF_BYTES", limit)
    given = replace(TAKE, speakers=SURROUND, ixml=IXML, bext=b"Scene 1".ljust(602, b"\1") + b"A=PCM")
    found = read(write(tmp_path / "a.wav", given, "pcm24", 6))
    assert replace(found, bext=given.bext) == given
    assert found.bext[:338] == given.bext[:338] and found.bext.endswith(b"A=PCM\0")
    assert not any(found.bext[348:422])  # the identifier and the loudness were the original's
    assert soundfile.SoundFile(tmp_path / "a.wav").artist == "Anna"


def test_a_recorders_place_is_not_passed_on(tmp_path):
    ixml = IXML.replace(b"<SCENE>", b"<LOCATION><LOCATION_GPS>47.1, 8.2</LOCATION_GPS></LOCATION><SCENE>")
    assert read(write(tmp_path / "a.wav", Metadata(ixml=ixml))).ixml == IXML


@pytest.mark.parametrize("format", ["mp3", "m4a"])
def test_a_last_chapter_keeps_its_end(format, tmp_path):
    given = Metadata(markers=(Marker(0, "a"), Marker(9600, "b", 9600)))
    assert read(write(tmp_path / f"a.{format}", given, format)).markers == given.markers


@pytest.mark.parametrize("format", ["flac", "mp3", "m4a", "opus"])
def test_other_formats_keep_what_they_have_a_place_for(format, tmp_path):
    speakers = () if format == "mp3" else SURROUND
    found = read(write(tmp_path / "a", replace(TAKE, speakers=speakers), format, len(speakers) or 2))
    assert (found.tags, found.speakers) == (TAKE.tags, speakers)
    assert found.markers == tuple(marker._replace(length=0) for marker in TAKE.markers)
    assert found.time_reference == (None if format == "m4a" else TAKE.time_reference)


@needs_ffmpeg
def test_ffmpeg_reads_what_is_written(tmp_path):
    path = write(tmp_path / "a.wav", replace(TAKE, speakers=SURROUND), channels=6)
    line = ["ffprobe", "-v", "error", "-show_format", "-show_streams", "-show_chapters", "-of", "json", path]
    found = json.loads(subprocess.check_output(line))
    assert found["format"]["tags"].items() >= {**TAKE.tags, "time_reference": str(2**32 + 5)}.items()
    assert found["streams"][0]["channel_layout"] == "5.1"
    assert [(one["start"], one["tags"]["title"]) for one in found["chapters"]] == [
        m[:2] for m in TAKE.markers
    ]


@needs_ffmpeg
def test_what_ffmpeg_writes_is_read(tmp_path):
    tags = "-metadata title=Talk -metadata location=+48.85+002.29/ -metadata time_reference=99"
    outputs = f"{tags} -write_bext 1 a.wav {tags} a.mka {tags} a.ogg {tags} -write_id3v2 1 a.aiff"
    ffmpeg(f"-f lavfi -i anullsrc=cl=4.0:d=0.1 {outputs}", tmp_path)
    for name in ("a.wav", "a.mka", "a.ogg", "a.aiff"):
        found = read(tmp_path / name)
        assert (found.tags, found.time_reference) == ({"title": "Talk"}, 99), name
        assert found.speakers == ("FL", "FR", "FC", "BC") or name in (
            "a.mka",
            "a.ogg",
        )  # Vorbis has only quad


def test_metadata_after_the_audio_is_read_and_its_bytes_are_kept(tmp_path):
    frame = b"TALB" + struct.pack(">I2x", 5) + b"\0Days"
    id3 = riff.chunk(b"id3 ", b"ID3\3\0\0" + struct.pack(">I", len(frame)) + frame)
    info = riff.chunk(b"LIST", b"INFO" + riff.chunk(b"INAM", b"caf\xe9\0"))  # as Windows wrote it
    path = write(tmp_path / "a.wav", Metadata())
    path.write_bytes(path.read_bytes() + info + id3)
    assert read(path).tags["album"] == "Days"
    assert b"caf\xe9\0" in write(tmp_path / "b.wav", read(path)).read_bytes()
    assert read(write(tmp_path / "b.mp3", read(path), "mp3")).tags["title"] == "caf?"


def test_a_tag_that_is_not_utf8_does_not_cost_the_audio(tmp_path):
    path = write(tmp_path / "a.m4a", Metadata({"title": "cafQ"}), "m4a")
    path.write_bytes(path.read_bytes().replace(b"cafQ", b"caf\xe9"))
    assert b"caf\xe9\0" in write(tmp_path / "b.wav", read(path)).read_bytes()


def test_a_layout_for_other_channels_is_left_out(tmp_path):
    assert read(write(tmp_path / "a.wav", Metadata(speakers=SURROUND))) == Metadata()


def test_an_excerpt_moves_times_and_clips_regions():
    markers = (Marker(5, "before"), Marker(5, "touches", 5), Marker(8, "spans", 99), Marker(12), Marker(31))
    found = Metadata(time_reference=1000, markers=markers, ixml=b"<a/>").excerpt(10, 20)
    assert found == Metadata(time_reference=1010, markers=(Marker(0, "spans", 20), Marker(2)))
    assert TAKE.excerpt(0, RATE) == TAKE and Metadata().excerpt(10, 20) == Metadata()


@pytest.mark.parametrize(
    "bad",
    [{"tags": {"date": 2024}}, {"time_reference": -1}, {"markers": ((1, "a"),)}, {"speakers": ("FR", "FL")}],
)
def test_bad_metadata_is_refused(bad):
    with pytest.raises(CmfsepError):
        Metadata(**bad)


@given(st.lists(st.tuples(st.sampled_from([b"fmt ", b"bext", b"cue ", b"LIST"]), st.binary(max_size=400))))
def test_malformed_chunks_are_survived(chunks):
    assert len(riff.to_chunks(riff.from_chunks(chunks, 2))) % 2 == 0
