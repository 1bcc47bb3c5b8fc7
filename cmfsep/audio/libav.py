"""A container opened by FFmpeg's libraries, through PyAV: its streams, its metadata and its log."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av
import av.logging
from av.container import InputContainer
from av.stream import Disposition

from cmfsep.audio.faults import Fault
from cmfsep.audio.metadata import TAGS, Marker, Metadata, in_order, speaker_mask, speakers_of
from cmfsep.audio.shared_file import View

Log = list[tuple[int, str, str]]  # Each entry has a level, its writer's name and a text.

# Only formats that hold their own audio are allowed. A playlist could lead to other files, or to addresses.
_DEMUXERS = (
    "wav,w64,aiff,caf,au,nistsphere,voc,sox,ircam,flac,ape,wv,tta,tak,shn,mlp,truehd,dsf,"
    "mp3,aac,loas,ac3,eac3,dts,dtshd,mpc,mpc8,oma,amr,gsm,qcp,dss,act,"
    "ogg,mov,matroska,asf,avi,flv,mpeg,mpegts,mxf,nut,rm,dv,wtv"
)
_CONFINED = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
# PyAV 18 would refuse a file for a tag that is not UTF-8. Later ones neither do that nor take this option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}
_TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})")
_log_settings = threading.Lock()


@contextmanager
def logged() -> Iterator[Log]:
    """Collect FFmpeg's warnings and errors, which are the only sign of some damage."""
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
    """The audio stream of this number, counted from 1, or else the one that a player would start with."""
    streams = container.streams.audio
    if not streams:
        raise Fault("has no audio stream", "export it again with its sound", repairable=False)
    if number is not None and number > len(streams):
        raise Fault(f"has no audio stream {number}", f"it has {list_streams(container)}", repairable=False)
    candidates = streams if number is None else [streams[number - 1]]
    decodable = [stream for stream in candidates if stream.codec_context]
    if not decodable:
        raise Fault("holds audio in an unknown codec", "export it as WAV", repairable=False)
    defaults = [stream for stream in decodable if stream.disposition & Disposition.default]
    return (defaults or decodable)[0]


def picture_streams(container: InputContainer) -> list[av.VideoStream]:
    """The video streams, less any cover art."""
    return [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]


def picture_starts(container: InputContainer) -> list[float]:
    """When each picture starts, in seconds on the file's clock."""
    return [
        float((stream.start_time or 0) * (stream.time_base or 0)) for stream in picture_streams(container)
    ]


def list_streams(container: InputContainer) -> str:
    lines = []
    for number, stream in enumerate(container.streams.audio, start=1):
        codec = stream.codec_context
        facts = [codec.codec.canonical_name, codec.layout.name] if codec else ["unknown codec"]
        facts += [stream.metadata.get(key, "") for key in ("language", "title")]
        text = " ".join(fact[:40] for fact in facts if fact not in ("", "und"))
        lines.append(f"{number}: {''.join(filter(str.isprintable, text))}")
    return ", ".join(lines)


def timecode_text(container: InputContainer) -> str:
    """The first frame's timecode, or "". The file or a stream may hold it, and Matroska uses capitals."""
    tags = (tag for each in (container, *container.streams) for tag in each.metadata.items())
    return next((text for key, text in tags if key.lower() == "timecode" and _TIMECODE.fullmatch(text)), "")


def _timecode(container: InputContainer) -> float | None:
    """The timecode of a camera's first frame, in seconds since midnight."""
    found = _TIMECODE.fullmatch(timecode_text(container))
    frame_rates = [stream.base_rate or stream.average_rate for stream in picture_streams(container)]
    if not (found and frame_rates and frame_rates[0]):
        return None
    hour, minute, second, separator, frame = found.groups()
    nominal_rate = round(float(frame_rates[0]))
    minutes = 60 * int(hour) + int(minute)
    frames = (60 * minutes + int(second)) * nominal_rate + int(frame)
    if separator != ":":  # A drop-frame timecode skips some numbers in nine minutes of ten (SMPTE 12M).
        frames -= nominal_rate // 15 * (minutes - minutes // 10)
    return float(frames / frame_rates[0])


def read_metadata(view: View, number: int | None, rate: int, channels: int) -> Metadata:
    """What is malformed is left out: it is no reason to refuse the audio."""
    try:
        with logged(), open_container(view) as container:
            stream = choose_stream(container, number)
            # Ogg has no tags but its streams'. Elsewhere a stream's title is not the recording's.
            found = stream.metadata if container.format.name == "ogg" else container.metadata
            names = tuple(channel.name for channel in stream.codec_context.layout.channels)
            chapters = container.chapters()
            length = (container.duration or 0) / av.time_base * rate
            timecode = _timecode(container)
    except (av.FFmpegError, Fault):
        return Metadata()
    tags = {key.lower(): text for key, text in found.items()}
    time_reference = None
    if re.fullmatch(r"[0-9]{1,19}", tags.get("time_reference", "")):
        time_reference = int(tags["time_reference"])
    elif timecode is not None:
        time_reference = round(timecode * rate)
    return Metadata(
        {key: text for key, text in tags.items() if key in TAGS and text},
        time_reference,
        tuple(_markers(chapters, rate, length)),
        speakers_of(speaker_mask(names), channels) if in_order(names) else (),
    )


def _markers(chapters: list[Any], rate: int, length: float) -> Iterator[Marker]:
    """A chapter that ends within 0.1 s of the next one, or of the audio's end, is a point and no region."""
    spans = []
    for chapter in chapters:
        start, stop = (round(chapter[key] * (chapter["time_base"] or 0) * rate) for key in ("start", "end"))
        spans.append((start, stop, chapter["metadata"].get("title", "")))
    spans.sort()
    next_starts = [start for start, _, _ in spans[1:]]
    for (start, stop, title), following in zip(spans, [*next_starts, length], strict=False):
        is_region = start < stop < following - rate // 10
        marker = Marker(start, title, stop - start if is_region else 0)
        if start >= 0 and marker != Marker(0):  # An empty point at the start only fills an M4A's first place.
            yield marker
