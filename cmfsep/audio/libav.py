"""A container opened by FFmpeg's libraries, through PyAV: its streams, its metadata and its log."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av
import av.logging
from av.container import InputContainer

from cmfsep.audio.faults import Fault
from cmfsep.audio.metadata import TAGS, Marker, Metadata, in_order, speaker_mask, speakers_of
from cmfsep.audio.shared_file import View

Log = list[tuple[int, str, str]]  # level, who wrote it, text

# Only those that hold their own audio. FFmpeg's others include playlists, which name files and addresses.
_DEMUXERS = (
    "wav,w64,aiff,caf,au,nistsphere,voc,sox,ircam,flac,ape,wv,tta,tak,shn,mlp,truehd,dsf,"
    "mp3,aac,loas,ac3,eac3,dts,dtshd,mpc,mpc8,oma,amr,gsm,qcp,dss,act,"
    "ogg,mov,matroska,asf,avi,flv,mpeg,mpegts,mxf,nut,rm,dv,wtv"
)
_CONFINED = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
# PyAV 18 would refuse a file for a tag that is not UTF-8. Later ones neither do that nor take this option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}
_log_settings = threading.Lock()


@contextmanager
def logged() -> Iterator[Log]:
    """FFmpeg's warnings and errors, which are all that some damage leaves."""
    with _log_settings, av.logging.Capture() as log:
        level, skip = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.WARNING)
        av.logging.set_skip_repeated(False)
        try:
            yield log
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skip)


def open_container(view: View, demuxer: str | None = None) -> InputContainer:
    try:
        container: InputContainer = av.open(view, "r", demuxer, container_options=_CONFINED, **_ANY_TAGS)
    finally:
        view.check()
    return container


def choose_stream(container: InputContainer, number: int | None) -> av.AudioStream:
    """The one asked for, counted from 1; else the one that a player would start with."""
    streams = container.streams.audio
    if not streams:
        raise Fault("has no audio stream", "export it again with its sound", repairable=False)
    if number is not None and number > len(streams):
        raise Fault(f"has no audio stream {number}", f"it has {list_streams(container)}", repairable=False)
    decodable = [one for one in (streams if number is None else [streams[number - 1]]) if one.codec_context]
    if not decodable:
        raise Fault("holds audio in an unknown codec", "export it as WAV", repairable=False)
    return next((one for one in decodable if one.disposition & one.disposition.default), decodable[0])


def picture_streams(container: InputContainer) -> list[av.VideoStream]:
    """Cover art is none."""
    return [x for x in container.streams.video if not x.disposition & x.disposition.attached_pic]


def list_streams(container: InputContainer) -> str:
    lines = []
    for number, stream in enumerate(container.streams.audio, start=1):
        codec = stream.codec_context
        facts = [codec.codec.canonical_name, codec.layout.name] if codec else ["unknown codec"]
        facts += [stream.metadata.get(key, "") for key in ("language", "title")]
        text = " ".join(fact[:40] for fact in facts if fact not in ("", "und"))
        lines.append(f"{number}: {''.join(filter(str.isprintable, text))}")
    return ", ".join(lines)


def _timecode(container: InputContainer) -> float | None:
    """Of a camera's first frame, in seconds since midnight."""
    texts = (each.metadata.get("timecode", "") for each in (container, *container.streams))
    found = next(
        filter(None, (re.fullmatch(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})", x) for x in texts)), None
    )
    rate = next((x.base_rate or x.average_rate for x in picture_streams(container)), None)
    if not (found and rate):
        return None
    minutes = 60 * int(found[1]) + int(found[2])
    frames = (60 * minutes + int(found[3])) * round(float(rate)) + int(found[5])
    if found[4] != ":":  # drop-frame: numbers are skipped in nine minutes of ten (SMPTE 12M)
        frames -= round(float(rate)) // 15 * (minutes - minutes // 10)
    return float(frames / rate)


def read_metadata(view: View, number: int | None, rate: int, channels: int) -> Metadata:
    """What is malformed is left out: it is no reason to refuse the audio."""
    try:
        with logged(), open_container(view) as container:
            stream = choose_stream(container, number)
            # Ogg has no tags but its streams'. Elsewhere a stream's title is not the recording's.
            found = stream.metadata if container.format.name == "ogg" else container.metadata
            names = tuple(channel.name for channel in stream.codec_context.layout.channels)
            chapters, end = container.chapters(), (container.duration or 0) / av.time_base * rate
            timecode = _timecode(container)
    except (av.FFmpegError, Fault):
        return Metadata()
    tags = {key.lower(): text for key, text in found.items()}
    time = re.fullmatch(r"[0-9]{1,19}", tags.get("time_reference", ""))
    return Metadata(
        {key: text for key, text in tags.items() if key in TAGS and text},
        int(time[0]) if time else None if timecode is None else round(timecode * rate),
        tuple(x for x in _markers(chapters, rate, end) if x.position >= 0 and x != Marker(0)),
        speakers_of(speaker_mask(names), channels) if in_order(names) else (),
    )


def _markers(chapters: list[Any], rate: int, end: float) -> Iterator[Marker]:
    """A chapter that lasts until the next, or until the end, is a point. Any other is a region."""
    spans = []
    for one in chapters:
        start, stop = (round(one[key] * (one["time_base"] or 0) * rate) for key in ("start", "end"))
        spans.append((start, stop, one["metadata"].get("title", "")))
    spans.sort()
    for (start, stop, title), following in zip(spans, [*(x[0] for x in spans[1:]), end], strict=False):
        yield Marker(start, title, (stop - start) * (start < stop < following - rate // 10))
