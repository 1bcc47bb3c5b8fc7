"""Compressed audio, and the sound of a video, as FFmpeg decodes them."""

import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import av
import numpy as np
from av.stream import Discard

from cmfsep.audio.faults import Fault, check_promise, damaged, format_change
from cmfsep.audio.formats import OPUS_RATES
from cmfsep.audio.libav import Log, choose_stream, list_streams, logged, open_container, picture_streams
from cmfsep.audio.recording import Block, block_length
from cmfsep.audio.resampling import resample_blocks
from cmfsep.audio.shared_file import View
from cmfsep.audio.timeline import Timeline

_MAX_PADDING = 4096  # samples that an encoder adds to fill its last frames
_MP3_DELAY = 529  # samples that stay in the decoder when an MP3 was trimmed by copying
_NOTICEABLE = 0.1  # seconds out of step with a picture
_MOST_SILENCE = 12  # hours, that are filled in
_BROADCAST = ("mpeg", "mpegts")
# What these log when audio is lost. They report other faults of sound files: a trimmed start, a joint between
# segments, or a short last packet where the size was never filled in.
_LOSSES = {"ogg": ["CRC mismatch"], "mpegts": ["PES packet size mismatch"], "wav": [], "w64": [], "caf": []}


class CompressedDecoder:
    """`promised` is the least number of samples that the file must give, if the caller knows of one."""

    def __init__(self, view: View, demuxer: str | None, number: int | None, promised: int = 0) -> None:
        self.notes: list[str] = []
        self.timeline = Timeline()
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
        places, stamps, unit, frame = array("d"), array("d"), float(self._stream.time_base or 0), first
        for frame in chain([first], self._frames):
            if frame.pts is not None:
                places.append(fifo.samples_written / self._decoded_rate)
                stamps.append(frame.pts * unit)
            frame.pts = None  # or the FIFO would insist on exact times
            try:
                fifo.write(frame)
            except ValueError as error:
                raise format_change(fifo.samples_written / self._decoded_rate) from error
            while fifo.samples >= step + _MAX_PADDING:
                yield _to_block(fifo.read(step))
        done = fifo.samples_written
        self._compare_times(places, stamps)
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

    def _compare_times(self, places: Sequence[float], stamps: Sequence[float]) -> None:
        starts = [(x.start_time or 0) * (x.time_base or 0) for x in picture_streams(self._container)]
        picture = float(starts[0]) if starts else None
        self.timeline = timeline = Timeline.of(places, stamps, self.rate, picture)
        missing = sum(size for at, size in timeline.steps if at) / self.rate
        if self.format in _BROADCAST and missing > _NOTICEABLE:  # which never pauses
            raise damaged(f"{missing:.3f} s are missing")
        if (silence := sum(size for _, size in timeline.steps) / self.rate) > _MOST_SILENCE * 3600:
            cause = (
                f"has gaps of {silence / 3600:.0f} hours in its timestamps, where {_MOST_SILENCE} is the most"
            )
            raise Fault(cause, "convert it, which closes them up")
        self.notes += timeline.notes(self.rate)
        if picture is not None and picture - timeline.start > _NOTICEABLE:
            self.notes.append(f"its audio starts {picture - timeline.start:.3f} s before its picture")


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
