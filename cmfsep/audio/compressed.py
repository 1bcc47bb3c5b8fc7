"""Compressed audio, and the sound of a video, as FFmpeg decodes them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import av
import numpy as np
from av.stream import Discard

from cmfsep.audio.decoding import Fault, check_promise, damaged
from cmfsep.audio.formats import OPUS_RATES
from cmfsep.audio.libav import Log, choose_stream, list_streams, logged, open_container
from cmfsep.audio.recording import Block, block_length
from cmfsep.audio.resampling import resample_blocks
from cmfsep.audio.source import View

_MAX_PADDING = 4096  # samples that an encoder adds to fill its last frames
_MP3_DELAY = 529  # samples that stay in the decoder when an MP3 was trimmed by copying
_NOTICEABLE = 0.1  # seconds out of step with a picture
_BROADCAST = ("mpeg", "mpegts")
# What these log when audio is lost. They report other faults of sound files: a trimmed start, a joint between
# segments, or a short last packet where the size was never filled in.
_LOSSES = {"ogg": ["CRC mismatch"], "mpegts": ["PES packet size mismatch"], "wav": [], "w64": [], "caf": []}


class CompressedDecoder:
    """`promised` is the least number of samples that the file must give, if the caller knows of one."""

    def __init__(self, view: View, demuxer: str | None, number: int | None, promised: int = 0) -> None:
        self.notes: list[str] = []
        self._view, self._promised, self._one_page = view, promised, False
        with logged() as log:
            try:
                self._container = open_container(view, demuxer)
            except av.FFmpegError as error:
                raise _unopened(log) from error
        self.format = self._container.format.name.split(",")[0]
        # Of a second file behind the first, these give no sign, and MP4 gives only this one.
        self.may_be_joined = self.format in ("asf", "flv", "tta", "amr") or _says(log, "duplicated MOOV")
        self._estimated = _says(log, "Estimating duration")
        try:
            self._start(number, log)
        except BaseException:
            self.close()
            raise

    def _start(self, number: int | None, log: Log) -> None:
        container = self._container
        self._stream = stream = choose_stream(container, number)
        streams = container.streams.audio
        self.number, self.streams = streams.index(stream) + 1, len(streams)
        if number is None and len(streams) > 1:
            self.notes.append(
                f"has {len(streams)} audio streams ({list_streams(container)}); "
                f"took {self.number}. Choose with --stream N"
            )
        for other in container.streams:
            if other is not stream:
                other.discard = Discard.all
        codec = stream.codec_context
        codec.thread_count = 1  # the log is caught in this thread alone
        if codec.name in ("flac", "wavpack", "tta", "ape", "ac3", "eac3"):  # whose checksums can be trusted
            codec.options = {"err_detect": "crccheck+explode"}
        self._heed(log, opening=True)
        self._frames = self._decode()
        with self._watched():
            self._first = next(self._frames, None)
        self._decoded_rate = self.rate = self._first.sample_rate if self._first else codec.sample_rate
        self.channels = (self._first or codec).layout.nb_channels
        if self.format == "ogg" and codec.codec.canonical_name == "opus":
            # FFmpeg decodes Opus at 48 kHz. The header has the rate of the recording (RFC 7845).
            recorded = int.from_bytes((codec.extradata or b"")[12:16], "little")
            self.rate = next((rate for rate in OPUS_RATES if 0 < recorded <= rate), self.rate)
        self._blocks = resample_blocks(self._gather(), self.channels, self._decoded_rate, self.rate)

    def read(self) -> Block | None:
        with self._watched():
            return next(self._blocks, None)

    def close(self) -> None:
        self._container.close()

    @contextmanager
    def _watched(self) -> Iterator[None]:
        with logged() as log:
            try:
                yield
            except av.FFmpegError as error:
                self._heed(log)
                raise damaged(error.strerror.lower() if error.strerror else "bad data") from error
            finally:
                self._view.check()
        self._heed(log)

    def _heed(self, log: Log, opening: bool = False) -> None:
        """A demuxer only logs that it skipped data. Opening reads ahead, but also complains about tags."""
        for level, who, text in log:
            if who != self._container.format.name:
                continue
            if self.format in _LOSSES:
                lost = any(words in text for words in _LOSSES[self.format])
            else:
                error = level <= av.logging.ERROR and (not opening or self.format in ("matroska", "flv"))
                lost = error or text.startswith(f"Packet corrupt (stream = {self._stream.index},")
            if lost:
                raise damaged(re.split(r"[.!(\n]", text)[0].strip())

    def _decode(self) -> Iterator[av.AudioFrame]:
        codec = self._stream.codec_context
        name, first_page, started = codec.codec.canonical_name, None, False
        packet: Any
        for count, packet in enumerate(self._container.demux(self._stream)):
            if not packet.size:  # it would tell the decoder that the stream has ended
                continue
            if name in ("opus", "alac") and packet.size > 16 and not any(bytes(packet)):
                raise damaged("a packet is blank")  # which these would take for audio
            if name == "vorbis" and self.format == "ogg":
                # FFmpeg trims too much from a stream of one page. A bare packet is decoded whole.
                first_page = first_page or packet.pos
                if count and packet.pos == first_page and packet.has_sidedata("skip_samples"):
                    packet, self._one_page = av.Packet(bytes(packet)), True
            try:
                frames = codec.decode(packet)
            except av.InvalidDataError:
                if started or self.format not in _BROADCAST:  # which may start within a frame
                    raise
            else:
                started = started or bool(frames)
                yield from frames
        yield from codec.decode(None)

    def _gather(self) -> Iterator[Block]:
        """Frames as blocks, less the padding at the end."""
        if (first := self._first) is None:
            return
        fifo, step = av.AudioFifo(), block_length(self.channels)
        start, end, frame = first.pts, None, first
        for frame in chain([first], self._frames):
            end, frame.pts = frame.pts, None  # or the FIFO would insist on exact times
            try:
                fifo.write(frame)
            except ValueError as error:
                at = fifo.samples_written / self._decoded_rate
                raise Fault(f"changes its rate or channels at {at:.3f} s", "convert it") from error
            while fifo.samples >= step + _MAX_PADDING:
                yield _to_block(fifo.read(step))
        done = fifo.samples_written
        if start is not None and end is not None:
            self._compare_times(start, end, done - frame.samples)
        padding = 0
        if self.format == "mp3" and not self._estimated:
            check_promise(done, self._duration() - _MP3_DELAY)
        elif self.format == "mov" or self._one_page:
            padding = self._padding(done, frame.samples)
        check_promise(done, self._promised)
        if fifo.samples > padding:
            yield _to_block(fifo.read(fifo.samples - padding))

    def _duration(self) -> int:
        return round((self._stream.duration or 0) * (self._stream.time_base or 0) * self._decoded_rate)

    def _padding(self, done: int, last: int) -> int:
        """How many samples were decoded past the end that the container gives."""
        if self._stream.codec_context.codec.lossless:  # it has none, and the container may round
            return 0
        # Apple's tag has the delay, the padding and the length.
        apple = re.match(r"\s*(?:\w{8} ){3}([0-9A-F]{16})", self._container.metadata.get("iTunSMPB", ""))
        length, most = (int(apple[1], 16), _MAX_PADDING) if apple else (self._duration(), last)
        return done - length if 0 < length < done <= length + most else 0

    def _compare_times(self, start: int, end: int, samples: int) -> None:
        """Samples are laid end to end, as ffmpeg and editors do. Tell when a player would do otherwise."""
        unit = self._stream.time_base or 0
        if (gaps := float((end - start) * unit) - samples / self._decoded_rate) > _NOTICEABLE:
            if self.format in _BROADCAST:  # which never pauses
                raise damaged(f"{gaps:.3f} s are missing")
            self.notes.append(f"its audio has gaps of {gaps:.3f} s in all, which are closed up")
        for video in self._container.streams.video[:1]:
            if video.start_time is not None and not video.disposition & video.disposition.attached_pic:
                late = float(start * unit - video.start_time * (video.time_base or 0))
                if abs(late) > _NOTICEABLE:
                    side = "after" if late > 0 else "before"
                    self.notes.append(f"its audio starts {abs(late):.3f} s {side} its picture")


def _to_block(frame: Any) -> Block:
    """FFmpeg interleaves it: PyAV 18.0 crashes on a frame of eight or more planes, and 19.0 fails."""
    (packed,) = av.AudioResampler("flt").resample(frame)
    return np.array(packed.to_ndarray().reshape(frame.samples, -1), np.float32)


def _says(log: Log, words: str) -> bool:
    return any(words in text for _, _, text in log)


def _unopened(log: Log) -> Fault:
    """ffmpeg could not open it either, so there is no repair to offer."""
    if _says(log, "moov atom not found"):
        cause = "is cut short, or its recording was never closed: the MP4 index is missing"
        return Fault(cause, "copy it again, or recover it with the program that made it", repairable=False)
    cause = "is not audio or video of a known kind, or its header is damaged or cut short"
    return Fault(cause, "copy it again, or export it as WAV", repairable=False)
