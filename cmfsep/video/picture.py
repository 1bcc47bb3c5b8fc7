"""A video's picture and subtitles, copied packet by packet beside a new sound."""

import io
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from cmfsep.audio.formats import AudioFormat
from cmfsep.audio.libav import logged, open_container, picture_starts, picture_streams, timecode_text
from cmfsep.audio.reading import AudioFile
from cmfsep.audio.shared_file import View, open_shared, shielded
from cmfsep.errors import CmfsepError

# For each kind of video that is written: FFmpeg's muxer, and the format of the sound if it was compressed.
KINDS: dict[str, tuple[str, AudioFormat]] = {
    ".mp4": ("mp4", "m4a"),
    ".m4v": ("mp4", "m4a"),
    ".mov": ("mov", "m4a"),
    ".webm": ("webm", "opus"),
    ".mkv": ("matroska", "m4a"),
    ".wmv": ("asf", "float"),
    ".avi": ("avi", "float"),
}
NO_CODEC_TAG = "\0\0\0\0"  # With this, the muxer chooses the tag.
KEPT_TAGS = ("language", "title")


class Picture:
    """The picture of an opened video, for an AudioWriter to copy into a file of this suffix.

    format: the one to write the sound in. losses: lines that tell the user what the copy cannot keep.
    """

    def __init__(self, video: AudioFile, suffix: str) -> None:
        self.video, self.suffix = video, suffix
        self.muxer, self.format = KINDS[suffix]
        self.losses: list[str] = []
        if not shielded(self._inspect):
            raise CmfsepError(f"{video.name}: has no picture to put a stem under; leave out --video")

    def copy_into(self, output: OutputContainer) -> "PictureCopier":
        return PictureCopier(self, output)

    def _inspect(self) -> bool:
        """Set `format` and `losses`, and return whether there is a picture at all."""
        with suppress(av.FFmpegError), logged(), open_container(self.video.view()) as container:
            pictures = picture_streams(container)
            if not pictures:
                return False
            if not all(_holds(self.suffix, picture) for picture in pictures):
                raise CmfsepError(
                    f"{self.video.name}: its picture cannot be copied into a {self.suffix} file; "
                    "convert it to H.264"
                )
            sound_codec = container.streams.audio[self.video.stream - 1].codec_context.name
            if sound_codec.startswith("pcm_") and self.suffix != ".webm":
                self.format = "float"
            self.losses = list(_losses(container, self.suffix))
            return True
        return False


def video_suffix(path: Path) -> str:
    """The suffix for a copy of this video: that of the first kind of file that can hold its picture.

    If none can, or the file is unreadable, this gives the usual one, and `Picture` refuses it later.
    """
    own = ".wmv" if path.suffix.lower() == ".asf" else path.suffix.lower()
    usual = own if own in (".mp4", ".m4v", ".mov", ".webm") else ".mkv"

    def first_that_holds(view: View) -> str:
        with logged(), open_container(view) as container:
            for suffix in (usual, ".mkv", own, ".mov", ".avi"):
                if suffix in KINDS and all(_holds(suffix, each) for each in picture_streams(container)):
                    return suffix
        return usual

    if path.is_file():
        with suppress(av.FFmpegError, OSError, CmfsepError), open_shared(path) as file:
            return shielded(partial(first_that_holds, View(file, 0, file.size)))
    return usual


def _holds(suffix: str, stream: Any) -> bool:
    """Whether this kind of file can hold the stream. PyAV can tell only by trying to write a header."""
    if not stream.codec_context:
        return False
    try:
        with av.open(io.BytesIO(), "w", KINDS[suffix][0]) as trial:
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
    if timecode := timecode_text(stream.container):
        copy.metadata["timecode"] = timecode
    # The tag tells the kinds of ProRes and of HEVC apart, but only the same kind of file knows it.
    is_alike = suffix in (".mov", ".avi") and suffix[1:] in stream.container.format.name.split(",")
    is_raw = stream.codec_context.name == "rawvideo"  # Raw pixels cannot be read without their tag.
    keeps_tag = is_alike or is_raw or stream.codec_context.codec_tag == "hvc1"
    copy.codec_context.codec_tag = stream.codec_context.codec_tag if keeps_tag else NO_CODEC_TAG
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
    if container.streams.attachments:
        yield "the attached files, such as the subtitles' fonts, are left out"
    for picture in picture_streams(container):
        # PyAV can give an aspect ratio to the codec, which is all that MP4 needs, but not to the container.
        shape, coded = picture.sample_aspect_ratio or 1, picture.codec_context.sample_aspect_ratio or 1
        if suffix not in (".mp4", ".m4v", ".mov") and shape != coded:
            yield f"its pixels' aspect ratio of {shape} is not kept; set it again in the copy"


class PictureCopier:
    """Copies packets into an output. There, whichever of picture and sound comes first starts at zero."""

    def __init__(self, picture: Picture, output: OutputContainer) -> None:
        self._video = picture.video
        self._output = output
        self._view = self._video.view()
        self._input: InputContainer = open_container(self._view)
        pictures = picture_streams(self._input)
        self._origin = min(self._video.timeline.start, *picture_starts(self._input))
        self.delay = self._video.timeline.start - self._origin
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
        """Copy up to this time. Keeping level with the sound bounds what the muxer holds in memory."""
        try:
            while (packet := self._next) is not None and (packet.dts or 0) * packet.time_base <= seconds:
                packet.stream = self._copies[packet.stream.index]
                self._output.mux(packet)
                self._next = next(self._packets, None)
        except av.FFmpegError as error:
            self._view.check()
            raise CmfsepError(
                f"{self._video.name}: its picture cannot be copied ({error.strerror}); encode it again"
            ) from error
        self._view.check()

    def close(self) -> None:
        self._input.close()

    def _presentation_times(self, stream: Any) -> dict[int, int]:
        """Each frame's presentation time by its decoding time, or nothing if the file has both.

        AVI stores only decoding times, and B-frames are shown in another order, which only decoding tells.
        """
        if self._input.format.name != "avi" or not stream.codec_context.has_b_frames:
            return {}
        stored, shown = [], []
        with open_container(self._video.view()) as again:
            packet: Any
            for packet in again.demux(again.streams[stream.index]):
                if packet.size:
                    packet.pts = packet.dts
                    stored.append(packet.dts)
                shown += [frame.pts for frame in packet.decode()]
        return dict(zip(shown, stored, strict=False))

    def _read(self, streams: list[Any]) -> Iterator[Any]:
        # No frame may be shown before it is decoded, so decoding starts earlier by the most that any needs.
        leads = {
            index: max((dts - pts for dts, pts in shown_at.items()), default=0)
            for index, shown_at in self._shown_at.items()
        }
        packet: Any
        for packet in self._input.demux(streams):
            if not packet.size:
                continue
            if shown_at := self._shown_at.get(packet.stream.index):
                packet.pts = shown_at.get(packet.dts, packet.dts)
                packet.dts -= leads[packet.stream.index]
            elif packet.pts is None:
                packet.pts = packet.dts
            shift = round(Fraction(self._origin) / packet.time_base)
            if packet.pts is not None:
                packet.pts -= shift
            if packet.dts is not None:
                packet.dts -= shift
            yield packet
