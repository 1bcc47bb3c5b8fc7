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
from cmfsep.audio.libav import Log, choose_stream, list_streams, logged, open_container, picture_starts
from cmfsep.audio.recording import Block, block_length
from cmfsep.audio.resampling import resample_blocks
from cmfsep.audio.shared_file import View, shielded
from cmfsep.audio.timeline import Timeline

_MAX_PADDING_SAMPLES = 4096  # An encoder adds at most so many to fill its last frames.
_MP3_DELAY_SAMPLES = 529  # So many stay in the decoder when an MP3 was trimmed by copying.
_OUT_OF_STEP_SECONDS = 0.1  # A viewer notices sound that is further from its picture.
_MAX_GAP_HOURS = 12  # Longer gaps in the timestamps are refused, and not filled with silence.
_BROADCAST = ("mpeg", "mpegts")
_CHECKSUMMED = ("flac", "wavpack", "tta", "ape", "ac3", "eac3")  # These codecs' checksums can be trusted.
# These demuxers also complain about sound files: about a trimmed start, a joint between segments, or a short
# last packet where the size was never filled in. Only the words listed here mean that audio was lost.
_LOSSES = {"ogg": ["CRC mismatch"], "mpegts": ["PES packet size mismatch"], "wav": [], "w64": [], "caf": []}


class CompressedDecoder:
    """One pass over one audio stream. Opening and reading raise a Fault if the file is not whole.

    number: the stream, counted from 1. promised: the least number of samples that it must give.
    `notes`, for the user, and `timeline` are complete once everything has been read.
    """

    def __init__(self, view: View, demuxer: str | None, number: int | None, promised: int = 0) -> None:
        self.notes: list[str] = []
        self.timeline = Timeline()
        self._view, self._promised = view, promised
        self._is_one_ogg_page = False
        with logged() as log:
            try:
                self._container = open_container(view, demuxer)
            except av.FFmpegError as error:
                raise _unopened(log) from error
        self.format = self._container.format.name.split(",")[0]
        # These formats give no sign of a second file behind the first, and MP4 gives only this warning.
        self.may_be_joined = self.format in ("asf", "flv", "tta", "amr") or _says(log, "duplicated MOOV")
        self._duration_is_estimated = _says(log, "Estimating duration")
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
        codec.thread_count = 1  # The log is caught in this thread alone.
        if codec.name in _CHECKSUMMED:
            codec.options = {"err_detect": "crccheck+explode"}
        self._check_log(log, opening=True)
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
        """The next samples, which may be none, or None at the end."""

        def decode() -> Block | None:
            with self._watched():
                return next(self._blocks, None)

        return shielded(decode)

    def close(self) -> None:
        self._container.close()

    @contextmanager
    def _watched(self) -> Iterator[None]:
        with logged() as log:
            try:
                yield
            except av.FFmpegError as error:
                self._check_log(log)
                raise damaged(error.strerror.lower() if error.strerror else "bad data") from error
            finally:
                self._view.check()
        self._check_log(log)

    def _check_log(self, log: Log, opening: bool = False) -> None:
        """Refuse a file whose demuxer skipped data, which it only logs."""
        # On opening, most demuxers also log errors about tags, which lose no audio.
        errors_are_losses = not opening or self.format in ("matroska", "flv")
        for level, writer, text in log:
            if writer != self._container.format.name:
                continue
            if self.format in _LOSSES:
                lost = any(words in text for words in _LOSSES[self.format])
            else:
                is_corrupt = text.startswith(f"Packet corrupt (stream = {self._stream.index},")
                lost = is_corrupt or (level <= av.logging.ERROR and errors_are_losses)
            if lost:
                raise damaged(re.split(r"[.!(\n]", text)[0].strip())

    def _decode(self) -> Iterator[av.AudioFrame]:
        codec = self._stream.codec_context
        name, first_page, started = codec.codec.canonical_name, None, False
        packet: Any
        for count, packet in enumerate(self._container.demux(self._stream)):
            if not packet.size:  # An empty one would tell the decoder that the stream has ended.
                continue
            if name in ("opus", "alac") and packet.size > 16 and not any(bytes(packet)):
                raise damaged("a packet is blank")  # These decoders would take it for audio.
            if name == "vorbis" and self.format == "ogg":
                # FFmpeg trims too much from a stream of one page. A bare packet is decoded whole.
                first_page = first_page or packet.pos
                if count > 0 and packet.pos == first_page and packet.has_sidedata("skip_samples"):
                    packet = av.Packet(bytes(packet))
                    self._is_one_ogg_page = True
            try:
                frames = codec.decode(packet)
            except av.InvalidDataError:
                if started or self.format not in _BROADCAST:  # A broadcast may start within a frame.
                    raise
            else:
                started = started or bool(frames)
                yield from frames
        yield from codec.decode(None)

    def _gather(self) -> Iterator[Block]:
        """Gather the decoded frames into blocks, and leave out the padding at the end."""
        if (first := self._first) is None:
            return
        fifo, step = av.AudioFifo(), block_length(self.channels)
        sample_times, stamps = array("d"), array("d")
        tick_seconds = float(self._stream.time_base or 0)
        for frame in chain([first], self._frames):
            if frame.pts is not None:
                sample_times.append(fifo.samples_written / self._decoded_rate)
                stamps.append(frame.pts * tick_seconds)
            frame.pts = None  # Otherwise the FIFO would insist on exact times.
            try:
                fifo.write(frame)
            except ValueError as error:
                raise format_change(fifo.samples_written / self._decoded_rate) from error
            while fifo.samples >= step + _MAX_PADDING_SAMPLES:
                yield _to_block(fifo.read(step))
        done = fifo.samples_written
        self._make_timeline(sample_times, stamps)
        padding = 0
        if self.format == "mp3" and not self._duration_is_estimated:
            check_promise(done, self._duration() - _MP3_DELAY_SAMPLES)
        elif self.format == "mov" or self._is_one_ogg_page:
            padding = self._padding(done, frame.samples)
        check_promise(done, self._promised)
        if fifo.samples > padding:
            yield _to_block(fifo.read(fifo.samples - padding))

    def _duration(self) -> int:
        """In samples, as the container gives it."""
        return round((self._stream.duration or 0) * (self._stream.time_base or 0) * self._decoded_rate)

    def _padding(self, done: int, last_frame_samples: int) -> int:
        """How many samples were decoded past the end that the container gives."""
        if self._stream.codec_context.codec.lossless:  # It needs no padding, and the container may round.
            return 0
        # Apple's tag has the delay, the padding and the length.
        if apple := re.match(r"\s*(?:\w{8} ){3}([0-9A-F]{16})", self._container.metadata.get("iTunSMPB", "")):
            length, most = int(apple[1], 16), _MAX_PADDING_SAMPLES
        else:
            length, most = self._duration(), last_frame_samples
        return done - length if 0 < length < done <= length + most else 0

    def _make_timeline(self, sample_times: Sequence[float], stamps: Sequence[float]) -> None:
        picture_start = next(iter(picture_starts(self._container)), None)
        self.timeline = timeline = Timeline.of(sample_times, stamps, self.rate, picture_start)
        missing = sum(size for at, size in timeline.steps if at > 0) / self.rate
        if self.format in _BROADCAST and missing > _OUT_OF_STEP_SECONDS:  # A broadcast never pauses.
            raise damaged(f"{missing:.3f} s are missing")
        gap_hours = sum(size for _, size in timeline.steps) / self.rate / 3600
        if gap_hours > _MAX_GAP_HOURS:
            cause = f"has gaps of {gap_hours:.0f} hours in its timestamps, where {_MAX_GAP_HOURS} is the most"
            raise Fault(cause, "convert it, which closes them up")
        self.notes += timeline.notes(self.rate)
        if picture_start is not None and (lead := picture_start - timeline.start) > _OUT_OF_STEP_SECONDS:
            self.notes.append(f"its audio starts {lead:.3f} s before its picture")


def _to_block(frame: Any) -> Block:
    """FFmpeg interleaves the channels, since PyAV 18.0 crashes on eight or more planes, and 19.0 fails."""
    (packed,) = av.AudioResampler("flt").resample(frame)
    return np.array(packed.to_ndarray().reshape(frame.samples, -1), np.float32)


def _says(log: Log, words: str) -> bool:
    return any(words in text for _, _, text in log)


def _unopened(log: Log) -> Fault:
    """The fault of a file that FFmpeg cannot open, and so cannot repair either."""
    if _says(log, "moov atom not found"):
        cause = "is cut short, or its recording was never closed: the MP4 index is missing"
        return Fault(cause, "copy it again, or recover it with the program that made it", repairable=False)
    cause = "is not audio or video of a known kind, or its header is damaged or cut short"
    return Fault(cause, "copy it again, or export it as WAV", repairable=False)
