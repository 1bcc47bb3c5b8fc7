"""FLAC, MP3, M4A and Opus output, through PyAV. Each records its encoder's delay and padding."""

import os
import struct
from collections.abc import Callable
from contextlib import closing, nullcontext
from fractions import Fraction
from typing import Any, BinaryIO, Protocol

import av
import numpy as np
import soxr
from av.container import OutputContainer

from cmfsep.audio.formats import LOSSY, OPUS_RATES, AudioFormat
from cmfsep.audio.metadata import Marker, Metadata, speaker_mask
from cmfsep.audio.shared_file import shielded

# For each format: FFmpeg's muxer, encoder and sample format, and the bits a second for each channel.
_CODECS = {
    "float": ("wav", "pcm_f32le", "flt", 0),  # Only a video's sound is written so. WavSink writes WAV.
    "flac16": ("flac", "flac", "s16", 0),
    "flac": ("flac", "flac", "s32", 0),
    "mp3": ("mp3", "libmp3lame", "fltp", 96_000),
    "m4a": ("ipod", "aac", "fltp", 96_000),
    "opus": ("opus", "libopus", "flt", 64_000),
}
_LAME_DELAY = 1105  # In samples: 576 of LAME's, and 529 of the decoder's.
_BITS_A_SAMPLE = 3  # This caps the bit rate at low sample rates, where encoders take no more.
# The surround layouts that both AAC and Opus can name.
_SURROUND = {
    "FL FR FC": "3.0",
    "FL FR FC BL BR": "5.0",
    "FL FR FC SL SR": "5.0",
    "FL FR FC LFE BL BR": "5.1",
    "FL FR FC LFE SL SR": "5.1",
    "FL FR FC LFE BL BR SL SR": "7.1",
}
# The layouts for any other 1 to 8 channels. None has an LFE channel, of which an encoder would keep only the
# bass. Six are "hexagonal" because FFmpeg 9 would reorder "6.0".
_FULL_RANGE = ("mono", "stereo", "3.0", "4.0", "5.0", "hexagonal", "7.0", "octagonal")


class PictureCopy(Protocol):
    """A copy of a picture that is under way."""

    delay: float  # The sound starts so many seconds into the video.

    def copy_until(self, seconds: float) -> None: ...

    def close(self) -> None: ...


class PictureTrack(Protocol):
    """A picture to write beside the sound, as `cmfsep.video` provides."""

    muxer: str  # FFmpeg's name for the kind of file that is to hold both.

    def copy_into(self, output: OutputContainer) -> PictureCopy: ...


class EncodedSink:
    def __init__(
        self,
        file: BinaryIO,
        rate: int,
        channels: int,
        format: AudioFormat,
        metadata: Metadata,
        picture: PictureTrack | None = None,
    ) -> None:
        muxer, codec, self.sample_format, bit_rate = _CODECS[format]
        if picture:
            muxer = picture.muxer
        self.rate = 48000 if format == "opus" and rate not in OPUS_RATES else rate
        self.resampler = soxr.ResampleStream(rate, self.rate, channels) if self.rate != rate else None
        self.file, self.channels = _Output(file), channels
        self.length = self.packets = 0
        self.layout, options = _layout(format, channels, metadata.speakers)
        muxing = {"fflags": "+bitexact"}  # With this, no version or random serial number is written.
        if format == "m4a":
            options["aac_coder"] = "fast"  # At these bit rates it also stays closer to the waveform.
        if format == "m4a" and muxer in ("ipod", "mp4", "mov"):
            muxing["movie_timescale"] = str(rate)  # Otherwise the length is rounded to a millisecond.
        if format == "mp3":
            # At a constant bit rate, LAME 4.1 holds back more frames than FFmpeg has room for at the end.
            options["abr"] = "1"
        self.container = av.open(self.file, "w", muxer, container_options=muxing)
        self.picture = shielded(lambda: picture.copy_into(self.container)) if picture else None
        self.delay = round(self.picture.delay * self.rate) if self.picture else 0
        self.stream: Any = self.container.add_stream(
            codec, self.rate, options | {"flags": "+bitexact"}, layout=self.layout, format=self.sample_format
        )
        self.stream.codec_context.bit_rate = min(bit_rate, _BITS_A_SAMPLE * self.rate) * channels
        self._describe(metadata, format, rate)
        shielded(self.container.start_encoding)

    def _describe(self, metadata: Metadata, format: AudioFormat, rate: int) -> None:
        tags = self.container.metadata
        tags.update({key: _utf8(text) for key, text in metadata.tags.items()})
        if metadata.time_reference is not None:
            tags["time_reference"] = str(metadata.time_reference * self.rate // rate)
        markers = sorted(metadata.markers)
        if format == "m4a" and markers and _milliseconds(markers[0].position, rate) > 0:
            markers.insert(0, Marker(0))  # Otherwise the first chapter would be moved to the start.
        if format in ("mp3", "m4a") or self.picture:
            self.container.set_chapters(_chapters(markers, rate, metadata.length))
        else:
            tags.update(_chapter_comments(markers, rate))

    def write(self, samples: np.ndarray) -> None:
        """Takes float32, or for FLAC integers in the high bytes of int32."""
        shielded(lambda: self._encode(self.resampler.resample_chunk(samples) if self.resampler else samples))

    def _encode(self, samples: np.ndarray) -> None:
        if not len(samples):
            return
        if self.sample_format == "s16":
            samples = (samples >> 16).astype(np.int16)
        packed = self.sample_format.removesuffix("p")  # The encoder makes planes of it, if it wants them.
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples).reshape(1, -1), packed, self.layout)
        frame.sample_rate, frame.time_base = self.rate, Fraction(1, self.rate)
        frame.pts = self.delay + self.length
        self.length += len(samples)
        self._mux(self.stream.encode(frame))

    def _mux(self, packets: list[Any], final: bool = False) -> None:
        for packet in packets:
            self.packets += 1
            if self.stream.codec_context.name == "libmp3lame" and packet.has_sidedata("skip_samples"):
                self._record_mp3_padding(packet, is_last=final and packet is packets[-1])
            if self.picture:
                self.picture.copy_until((packet.pts or 0) / self.rate)
            self.container.mux(packet)
        self.file.check()

    def _record_mp3_padding(self, packet: Any, is_last: bool) -> None:
        """Delay and padding can each span two frames, of which FFmpeg may record only one."""
        encoded = self.packets * self.stream.codec_context.frame_size
        delay = _LAME_DELAY if self.packets == 1 else 0
        padding = encoded - _LAME_DELAY - self.length if is_last else 0
        skip = packet.get_sidedata("skip_samples")
        skip.update(struct.pack("<II2x", delay, padding))
        packet.set_sidedata(skip)

    def close(self, finish: bool) -> None:
        def work() -> None:
            with self.container, closing(self.picture) if self.picture else nullcontext():
                if finish:
                    if self.resampler:
                        nothing = np.zeros((0, self.channels), np.float32)
                        self._encode(self.resampler.resample_chunk(nothing, last=True))
                    self._mux(self.stream.encode(None), final=True)
                    if self.picture:
                        self.picture.copy_until(np.inf)
            self.file.check()

        shielded(work)


class _Output:
    """A file that keeps its first error for `check`. Raised inside FFmpeg, it would be printed or lost."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._error: OSError | None = None

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            if not self._error:
                action()
        except OSError as error:
            self._error = error

    def write(self, data: bytes) -> int:
        self._attempt(lambda: self._file.write(data))
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._attempt(lambda: self._file.seek(offset, whence))
        return self.tell()

    def tell(self) -> int:
        return self._file.tell()

    def check(self) -> None:
        if self._error:
            raise self._error


def _chapters(markers: list[Marker], rate: int, length: int) -> list[Any]:
    """A region keeps its end. A point lasts until the next marker, or until the audio's `length`."""
    next_positions = [*(marker.position for marker in markers[1:]), length]
    chapters = []
    for number, (start, label, span) in enumerate(markers):
        end = start + span if span else max(start, next_positions[number])
        chapters.append(
            {
                "id": number,
                "start": _milliseconds(start, rate),
                "end": _milliseconds(end, rate),
                "time_base": Fraction(1, 1000),
                "metadata": {"title": _utf8(label)},
            }
        )
    return chapters


def _chapter_comments(markers: list[Marker], rate: int) -> dict[str, str]:
    """Chapters as Vorbis comments. FFmpeg would write these only to Ogg, and round their times wrongly."""
    comments = {}
    for number, marker in enumerate(markers[:1000]):  # Their numbers have three digits.
        minutes, seconds = divmod(_milliseconds(marker.position, rate) / 1000, 60)
        comments[f"CHAPTER{number:03}"] = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
        comments[f"CHAPTER{number:03}NAME"] = _utf8(marker.label)
    return comments


def _milliseconds(samples: int, rate: int) -> int:
    return samples * 1000 // rate


def _utf8(text: str) -> str:
    """These formats' tags are UTF-8, so an input's bytes that were not become question marks."""
    return text.encode(errors="replace").decode()


def _layout(format: AudioFormat, channels: int, speakers: tuple[str, ...]) -> tuple[str, dict[str, str]]:
    """FFmpeg's name for the channels, and the encoder's options for them."""
    if format not in LOSSY:
        return hex(speaker_mask(speakers)) if speakers else f"{channels}c", {}
    if layout := _SURROUND.get(" ".join(speakers)):
        return layout, {}
    if format == "opus" and channels > 2:
        return f"{channels} channels", {"mapping_family": "255"}  # This family keeps each channel as it is.
    return _FULL_RANGE[channels - 1], {}
