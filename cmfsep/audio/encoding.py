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

# Container, encoder, its sample format, and its most bits a second for each channel.
_CODECS = {
    "float": ("wav", "pcm_f32le", "flt", 0),  # only under a picture
    "flac16": ("flac", "flac", "s16", 0),
    "flac": ("flac", "flac", "s32", 0),
    "mp3": ("mp3", "libmp3lame", "fltp", 96_000),
    "m4a": ("ipod", "aac", "fltp", 96_000),
    "opus": ("opus", "libopus", "flt", 64_000),
}
_LAME_DELAY = 1105  # samples, with the decoder's
_BITS_A_SAMPLE = 3  # which is the limit at low rates
# The surround layouts that both AAC and Opus can name.
_SURROUND = {
    "FL FR FC": "3.0",
    "FL FR FC BL BR": "5.0",
    "FL FR FC SL SR": "5.0",
    "FL FR FC LFE BL BR": "5.1",
    "FL FR FC LFE SL SR": "5.1",
    "FL FR FC LFE BL BR SL SR": "7.1",
}
# For any other channels. None has an LFE channel, of which an encoder keeps only the bass.
# FFmpeg 9 would reorder "6.0".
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
        container, codec, self.sample_format, bit_rate = _CODECS[format]
        container = picture.muxer if picture else container
        self.rate = 48000 if format == "opus" and rate not in OPUS_RATES else rate
        self.resampler = soxr.ResampleStream(rate, self.rate, channels) if self.rate != rate else None
        self.file, self.channels = _Output(file), channels
        self.length = self.packets = 0
        self.layout, options = _layout(format, channels, metadata.speakers)
        if format == "m4a":
            options["aac_coder"] = "fast"  # at these bit rates it also stays closer to the waveform
        # No version or random serial number goes in; M4A would round its length to a millisecond.
        muxing = {"fflags": "+bitexact"} | ({"movie_timescale": str(rate)} if format == "m4a" else {})
        self.container = av.open(self.file, "w", container, container_options=muxing)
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
        if format == "m4a" and markers and markers[0].position * 1000 // rate:
            markers.insert(0, Marker(0))  # or its first chapter would be moved there
        starts = [(marker.position * 1000 // rate, _utf8(marker.label)) for marker in markers]
        if format in ("mp3", "m4a") or self.picture:
            following = [*(marker.position for marker in markers[1:]), metadata.length]
            ends = [
                (at + length if length else max(at, end)) * 1000 // rate
                for (at, _, length), end in zip(markers, following, strict=False)
            ]
            chapters: Any = [
                {
                    "id": n,
                    "start": at,
                    "end": end,
                    "time_base": Fraction(1, 1000),
                    "metadata": {"title": label},
                }
                for n, ((at, label), end) in enumerate(zip(starts, ends, strict=False))
            ]
            self.container.set_chapters(chapters)
        else:  # as Vorbis comments, which FFmpeg writes only to Ogg and rounds wrongly
            for n, (at, label) in enumerate(starts[:1000]):
                minutes, seconds = divmod(at / 1000, 60)
                tags[f"CHAPTER{n:03}"] = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
                tags[f"CHAPTER{n:03}NAME"] = label

    def write(self, samples: np.ndarray) -> None:
        """Takes float32, or for FLAC integers in the high bytes of int32."""
        shielded(lambda: self._encode(self.resampler.resample_chunk(samples) if self.resampler else samples))

    def _encode(self, samples: np.ndarray) -> None:
        if not len(samples):
            return
        if self.sample_format == "s16":
            samples = (samples >> 16).astype(np.int16)
        packed = self.sample_format.removesuffix("p")  # the encoder makes planes of it, if it wants them
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples).reshape(1, -1), packed, self.layout)
        frame.sample_rate, frame.time_base, frame.pts = (
            self.rate,
            Fraction(1, self.rate),
            self.delay + self.length,
        )
        self.length += len(samples)
        self._mux(self.stream.encode(frame))

    def _mux(self, packets: list[Any], final: bool = False) -> None:
        codec = self.stream.codec_context
        for packet in packets:
            self.packets += 1
            if codec.name == "libmp3lame" and packet.has_sidedata("skip_samples"):
                # Delay and padding can each span two frames, of which FFmpeg may record only one.
                delay = _LAME_DELAY if self.packets == 1 else 0
                padding = self.packets * codec.frame_size - _LAME_DELAY - self.length
                skip = packet.get_sidedata("skip_samples")
                skip.update(struct.pack("<II2x", delay, padding if final and packet is packets[-1] else 0))
                packet.set_sidedata(skip)
            if self.picture:
                self.picture.copy_until((packet.pts or 0) / self.rate)
            self.container.mux(packet)
        self.file.check()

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
        return f"{channels} channels", {"mapping_family": "255"}  # separate channels, in their own order
    return _FULL_RANGE[channels - 1], {}
