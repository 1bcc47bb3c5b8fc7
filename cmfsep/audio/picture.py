"""A video's picture, copied packet by packet beside a new sound."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from av.container import InputContainer, OutputContainer

from cmfsep.audio.libav import open_container, picture_streams
from cmfsep.audio.source import View

MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".webm": "webm", ".mkv": "matroska"}


@dataclass(frozen=True)
class Picture:
    """view: of the video. start: of the sound, on its clock. suffix: of the file to make."""

    view: View
    start: float
    suffix: str


class PictureCopier:
    """delay: the new sound's start in the copy, in which whichever comes first starts at zero."""

    def __init__(self, picture: Picture, output: OutputContainer) -> None:
        self._output, self._view = output, picture.view
        self._input: InputContainer = open_container(picture.view)
        streams = picture_streams(self._input)
        self._origin = min(picture.start, *(float((x.start_time or 0) * (x.time_base or 0)) for x in streams))
        self.delay, self._copies = picture.start - self._origin, {}
        try:
            for stream in streams:
                self._copies[stream.index] = copy = output.add_stream_from_template(stream, opaque=True)
                copy.time_base = stream.time_base
                copy.codec_context.codec_tag = stream.codec_tag if stream.codec_tag == "hvc1" else "\0" * 4
                copy.metadata.update(
                    {k: v for k, v in stream.metadata.items() if k in ("timecode", "language")}
                )
        except BaseException:
            self.close()
            raise
        self._packets = self._read(streams)
        self._next = next(self._packets, None)

    def copy_until(self, seconds: float) -> None:
        """Keeping level with the sound bounds what the muxer holds back."""
        while (packet := self._next) is not None and (packet.dts or 0) * packet.time_base <= seconds:
            packet.stream = self._copies[packet.stream.index]
            self._output.mux(packet)
            self._next = next(self._packets, None)
        self._view.check()

    def close(self) -> None:
        self._input.close()

    def _read(self, streams: list[Any]) -> Iterator[Any]:
        packet: Any
        for packet in self._input.demux(streams):
            if packet.size:
                shift = round(Fraction(self._origin) / packet.time_base)
                packet.pts = packet.dts if packet.pts is None else packet.pts  # AVI has none
                packet.pts, packet.dts = (
                    None if time is None else time - shift for time in (packet.pts, packet.dts)
                )
                yield packet
