"""A video's picture and subtitles, copied packet by packet beside a new sound."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from cmfsep.audio.formats import VIDEO_FORMATS, AudioFormat, usual_video_suffix
from cmfsep.audio.libav import logged, open_container, picture_streams
from cmfsep.audio.source import View, open_source, shielded
from cmfsep.errors import CmfsepError

MUXERS = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".webm": "webm",
    ".mkv": "matroska",
    ".wmv": "asf",
    ".avi": "avi",
}
NO_CODEC_TAG = "\0\0\0\0"  # With this, the muxer chooses the tag.
KEPT_TAGS = ("timecode", "language")


@dataclass(frozen=True)
class Picture:
    """name, view: of the video. start: of the sound, on its clock. suffix: of the file to make.

    format: of that file's sound. losses: what the file cannot keep, as a user should be told.
    """

    name: str
    view: View
    start: float
    suffix: str
    format: AudioFormat
    losses: tuple[str, ...]

    @classmethod
    def of(cls, name: str, view: View, start: float, suffix: str, stream: int) -> "Picture | None":
        """None if the file has none. stream: the audio stream that is replaced, counted from 1."""
        with suppress(av.FFmpegError), logged(), open_container(view) as container:
            if not (pictures := picture_streams(container)):
                return None
            if not all(_holds(suffix, each) for each in pictures):
                raise CmfsepError(f"its picture cannot be copied into a {suffix} file; convert it to H.264")
            is_uncompressed = container.streams.audio[stream - 1].codec_context.name.startswith("pcm_")
            format = "float" if is_uncompressed and suffix != ".webm" else VIDEO_FORMATS[suffix]
            return cls(name, view, start, suffix, format, tuple(_losses(container, suffix)))
        return None


def video_suffix(path: Path) -> str:
    """Of the first kind of file that can hold this one's picture. A bad one is refused later."""
    usual = usual_video_suffix(path)
    own = ".wmv" if path.suffix.lower() == ".asf" else path.suffix.lower()
    candidates = [kind for kind in (usual, ".mkv", own, ".mov", ".avi") if kind in MUXERS]

    def first_that_holds(view: View) -> str:
        with logged(), open_container(view) as container:
            pictures = picture_streams(container)
            return next((kind for kind in candidates if all(map(partial(_holds, kind), pictures))), usual)

    if path.is_file():
        with suppress(av.FFmpegError, OSError, CmfsepError), open_source(path) as source:
            return shielded(partial(first_that_holds, View(source, 0, source.size)))
    return usual


def _holds(suffix: str, stream: Any) -> bool:
    """PyAV has no other way to ask than to try. A muxer may refuse a codec only as it writes its header."""
    if not stream.codec_context:
        return False
    try:
        with av.open(io.BytesIO(), "w", MUXERS[suffix]) as trial:
            _add_copy(trial, stream, suffix)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    return True


def _add_copy(output: OutputContainer, stream: Any, suffix: str) -> Any:
    copy = output.add_stream_from_template(stream, opaque=True)
    copy.time_base, copy.disposition = stream.time_base, stream.disposition
    copy.metadata.update({key: text for key, text in stream.metadata.items() if key in KEPT_TAGS})
    if stream.type != "video":
        return copy
    # The tag tells the kinds of ProRes and of HEVC apart, but only a like container knows it.
    is_alike = suffix in (".mov", ".avi") and MUXERS[suffix] in stream.container.format.name.split(",")
    is_raw = stream.codec_context.name == "rawvideo"  # Raw pixels cannot be read without their tag.
    keeps_tag = is_alike or is_raw or stream.codec_tag == "hvc1"
    copy.codec_context.codec_tag = stream.codec_tag if keeps_tag else NO_CODEC_TAG
    # A timecode is written only beside a frame rate.
    if rate := stream.average_rate or stream.base_rate:
        copy.codec_context.framerate = rate
    if stream.sample_aspect_ratio:
        copy.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio
    return copy


def _losses(container: InputContainer, suffix: str) -> Iterator[str]:
    for number, stream in enumerate(container.streams.subtitles, start=1):
        if not _holds(suffix, stream):
            yield f"subtitle track {number} is left out, as a {suffix} file cannot hold it"
    for picture in picture_streams(container):
        # PyAV can give an aspect ratio to the codec, which is all that MP4 needs, but not to the container.
        shape, coded = picture.sample_aspect_ratio or 1, picture.codec_context.sample_aspect_ratio or 1
        if MUXERS[suffix] not in ("mp4", "mov") and shape != coded:
            yield f"its pixels' aspect ratio of {shape} is not kept; set it again in the copy"


class PictureCopier:
    """delay: the new sound's start in the copy, in which whichever comes first starts at zero."""

    def __init__(self, picture: Picture, output: OutputContainer) -> None:
        self._name = picture.name
        self._output = output
        self._view = picture.view.again()
        self._input: InputContainer = open_container(self._view)
        pictures = picture_streams(self._input)
        starts = [float((each.start_time or 0) * (each.time_base or 0)) for each in pictures]
        self._origin = min(picture.start, *starts)
        self.delay = picture.start - self._origin
        try:
            streams = [*pictures, *filter(partial(_holds, picture.suffix), self._input.streams.subtitles)]
            self._copies = {stream.index: _add_copy(output, stream, picture.suffix) for stream in streams}
            self._shown_at = {each.index: self._presentation_times(each) for each in pictures}
        except BaseException:
            self.close()
            raise
        self._packets = self._read(streams)
        self._next = next(self._packets, None)

    def copy_until(self, seconds: float) -> None:
        """Keeping level with the sound bounds what the muxer holds back."""
        try:
            while (packet := self._next) is not None and (packet.dts or 0) * packet.time_base <= seconds:
                packet.stream = self._copies[packet.stream.index]
                self._output.mux(packet)
                self._next = next(self._packets, None)
        except av.FFmpegError as error:
            self._view.check()
            raise CmfsepError(
                f"{self._name}: its picture cannot be copied ({error.strerror}); convert it to H.264"
            ) from error
        self._view.check()

    def close(self) -> None:
        self._input.close()

    def _presentation_times(self, stream: Any) -> dict[int, int]:
        """By decoding time, where a file stores only that and its frames are shown in another order.

        AVI is such a file. Only decoding the picture tells the order.
        """
        if self._input.format.name != "avi" or not stream.codec_context.has_b_frames:
            return {}
        stored, shown = [], []
        with open_container(self._view.again()) as again:
            packet: Any
            for packet in again.demux(again.streams[stream.index]):
                if packet.size:
                    packet.pts = packet.dts
                    stored.append(packet.dts)
                shown += [frame.pts for frame in packet.decode()]
        return dict(zip(shown, stored, strict=False))

    def _read(self, streams: list[Any]) -> Iterator[Any]:
        # No frame may be shown before it is decoded, so decoding starts as much earlier as any needs.
        leads = {
            n: max((dts - pts for dts, pts in own.items()), default=0) for n, own in self._shown_at.items()
        }
        packet: Any
        for packet in self._input.demux(streams):
            if packet.size:
                if shown_at := self._shown_at.get(packet.stream.index):
                    packet.pts = shown_at.get(packet.dts, packet.dts)
                    packet.dts -= leads[packet.stream.index]
                elif packet.pts is None:
                    packet.pts = packet.dts
                shift = round(Fraction(self._origin) / packet.time_base)
                packet.pts, packet.dts = (
                    None if time is None else time - shift for time in (packet.pts, packet.dts)
                )
                yield packet
