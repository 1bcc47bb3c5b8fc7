"""An audio file as a Recording: whole, or refused with the cause and a repair.

One rule guards every format. All that the file promises must be there, and all that is there must be
either decoded or metadata. A file is decoded once on opening, so that it is refused before any work is done.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from cmfsep.arguments import check_callback, check_whole
from cmfsep.audio import repair, riff
from cmfsep.audio.faults import Fault, format_change, stray_bytes
from cmfsep.audio.headers import Span, find_layout, joined_files
from cmfsep.audio.keeping import KeptAudio
from cmfsep.audio.metadata import NO_METADATA, Metadata
from cmfsep.audio.recording import MAX_AMPLITUDE, Block, check_shape
from cmfsep.audio.shared_file import View, open_shared, shielded
from cmfsep.audio.sndfile import SndfileDecoder, Unsupported, flac_length, whole_view
from cmfsep.audio.timeline import Timeline
from cmfsep.errors import CmfsepError
from cmfsep.progress import Progress, no_progress
from cmfsep.system.paths import StrPath, check_path, input_name

if TYPE_CHECKING:
    from cmfsep.audio.compressed import CompressedDecoder

_SLOW_TO_DECODE = ("FLAC", "MP3", "Ogg", "")  # These kinds of Layout are worth keeping on disk once decoded.
_PLAYLIST = re.compile(
    rb"(\xef\xbb\xbf)?\s*(#EXTM3U|ffconcat|\[playlist\]|<asx|<\?xml.*<(MPD|playlist))", re.I | re.S
)


@contextmanager
def open_audio(
    path: StrPath, *, stream: int | None = None, progress: Progress = no_progress
) -> Iterator["AudioFile"]:
    """Open an audio or video file, or standard input for "-". `stream` counts its audio streams from 1.

    `progress` is told how far the decoding on opening has come.
    """
    check_callback("progress", progress)
    check_path("path", path)
    if stream is not None:
        check_whole("stream", stream, 1)
    with ExitStack() as stack:
        yield AudioFile(path, stream, progress, stack)


def read_audio(path: StrPath, *, stream: int | None = None) -> tuple[Block, int]:
    """A whole file as float32 (samples, channels), and its rate."""
    with open_audio(path, stream=stream) as recording:
        audio = np.empty((recording.length, recording.channels), np.float32)
        done = 0
        for block in recording.blocks():
            audio[done : done + len(block)] = block
            done += len(block)
        return audio, recording.rate


class AudioFile:
    """A Recording that lies in a file.

    notes: lines that its user should be shown. streams: how many audio streams the file has.
    stream: the one that is read, counted from 1. timeline: where its timestamps put the samples.
    """

    def __init__(self, path: StrPath, stream: int | None, progress: Progress, stack: ExitStack) -> None:
        self._path, self._asked_stream = path, stream
        self.name = input_name(path)
        self.rate = self.channels = self.length = 0
        self.notes: tuple[str, ...] = ()
        self.stream, self.streams = stream or 1, 1
        self.timeline = Timeline()
        self._file = stack.enter_context(open_shared(path))
        self._layout = layout = find_layout(self._file)
        self._kept = stack.enter_context(closing(KeptAudio(on_disk=layout.kind in _SLOW_TO_DECODE)))
        self._may_be_joined = layout.declared is not None
        try:
            self._check_layout()
            self._first_pass(progress)
        except Fault as fault:
            self._check_not_joined()
            raise self._refusal(fault) from fault
        if self._may_be_joined:
            self._check_not_joined()
        if not self.length:
            raise CmfsepError(f"{self.name}: has a header but no samples; record or export it again")
        if layout.has_stale_size:
            self._note(f"its header was never finished; read to its end, {self.length / self.rate:.3f} s")
        self._decoded_length = self.length
        self.length = self.timeline.length(self._decoded_length)
        progress(1)

    def blocks(self) -> Iterator[Block]:
        if self.timeline.steps or self.timeline.stretch != 1:
            return self.timeline.follow(self._as_decoded(), self._decoded_length, self.channels, self.rate)
        return self._as_decoded()

    def view(self) -> View:
        """All of the file's bytes, for a second reader such as the one that copies a video's picture."""
        self._check_open()
        return View(self._file, 0, self._file.size)

    def _as_decoded(self) -> Iterator[Block]:
        self._check_open()
        left = self._decoded_length
        with suppress(Fault):  # The first pass found none, so the file has changed.
            for block in self._kept.blocks(self.channels) if self._kept.whole else self._decode():
                if len(block) > left or self._file.changed():
                    break
                left -= len(block)
                yield block
        if left:
            raise CmfsepError(f"{self.name}: changed while it was being read; run again once it is finished")

    @cached_property
    def metadata(self) -> Metadata:
        """It is read when first asked for, which must be while the file is open."""
        self._check_open()
        file, layout = self._file, self._layout
        if layout.kind in ("AU", "SPHERE"):
            return NO_METADATA
        if file.peek(layout.start, 4) not in (b"RIFF", b"RF64", b"BW64"):
            return self._metadata_by_ffmpeg()
        chunks = (
            (tag, file.peek(body, end - body))
            for tag, body, end in layout.chunks
            if riff.is_metadata(tag, end - body)
        )
        metadata = riff.from_chunks(chunks, self.channels)
        if any(tag.lower() == b"id3 " for tag, _, _ in layout.chunks):
            return replace(metadata, tags={**self._metadata_by_ffmpeg().tags, **metadata.tags})
        return metadata

    def _metadata_by_ffmpeg(self) -> Metadata:
        from cmfsep.audio.libav import read_metadata

        return shielded(partial(read_metadata, self.view(), self.stream, self.rate, self.channels))

    def _check_layout(self) -> None:
        layout, size = self._layout, self._file.size
        if not size:
            raise Fault("is empty", "expected audio. Copy or record it again", repairable=False)
        if _PLAYLIST.match(self._file.peek(0, 512)):
            raise Fault("is a playlist", "name the audio file itself", repairable=False)
        if layout.end > size:
            cause = f"is cut short: it has {size:,} bytes and promises at least {layout.end:,}"
            if not self._starts_with_audio():
                raise Fault(cause, "copy it again", repairable=False)
            raise Fault(cause, "copy it again, or keep what is there")
        if layout.stray is not None:
            raise stray_bytes(layout.stray)

    def _starts_with_audio(self) -> bool:
        try:
            return next(self._decode(), None) is not None
        except Fault:
            return False

    def _first_pass(self, progress: Progress) -> None:
        furthest = 0
        for block in self._decode(skim=True):
            self._check_samples(block)
            self.length += len(block)
            self._kept.add(block)
            furthest = max(furthest, self._file.position)
            progress(furthest / self._file.size)

    def _decode(self, *, skim: bool = False) -> Iterator[Block]:
        """skim: whether samples that need no check are only counted."""
        for part in self._layout.parts or [None]:
            with closing(shielded(partial(self._open, part))) as decoder:
                check_shape(self.name, decoder.rate, decoder.channels)
                if self.rate and (self.rate, self.channels) != (decoder.rate, decoder.channels):
                    raise format_change(self.length / self.rate)
                self.rate, self.channels = decoder.rate, decoder.channels
                if skim and isinstance(decoder, SndfileDecoder) and (skipped := decoder.skip_integers()):
                    self.length += skipped
                    self._kept.close()
                while (block := decoder.read()) is not None:
                    if len(block):
                        yield block
                if isinstance(decoder, SndfileDecoder):
                    continue  # Its formats have no timestamps, and nothing to tell.
                if not part:
                    self.timeline = decoder.timeline
                for note in decoder.notes:
                    self._note(note)

    def _open(self, part: Span | None) -> "SndfileDecoder | CompressedDecoder":
        """Open the whole file, or one part of an MP3 or Ogg file. FFmpeg gets what libsndfile cannot read."""
        file, layout = self._file, self._layout
        if layout.kind and not part:
            if self.stream > 1:
                raise Fault(f"has no audio stream {self.stream}", "it has only one", repairable=False)
            with suppress(Unsupported):
                return SndfileDecoder(file, layout)
            if layout.has_stale_size and file.peek(layout.start, 4) != b"RIFF":
                raise stray_bytes(layout.declared or 0)  # FFmpeg would stop there.
        from cmfsep.audio.compressed import CompressedDecoder

        if part:
            decoder = CompressedDecoder(View(file, *part), layout.kind.lower(), self._asked_stream)
        else:
            promised = flac_length(file, layout) if layout.kind == "FLAC" else 0
            decoder = CompressedDecoder(whole_view(file, layout), None, self._asked_stream, promised)
        self.stream, self.streams = decoder.number, decoder.streams
        self._may_be_joined |= decoder.may_be_joined
        return decoder

    def _check_samples(self, block: Block) -> None:
        if not -MAX_AMPLITUDE <= block.min() <= block.max() <= MAX_AMPLITUDE:
            self._check_not_joined()  # A second file's header, read as samples, can look like this.
            is_valid = (np.abs(block) <= MAX_AMPLITUDE).all(axis=1)
            first = self.length + int(np.flatnonzero(~is_valid)[0])
            cause = f"holds NaN, infinity or a sample past {MAX_AMPLITUDE:g} at {first / self.rate:.3f} s"
            raise self._refusal(Fault(cause, "set such samples to zero"), filter=repair.ZERO_BAD_SAMPLES)

    def _check_not_joined(self) -> None:
        if len(parts := joined_files(self._file, self._layout.start)) > 1:
            offer = repair.offer(self._path, self._file, parts, self.stream)
            raise CmfsepError(f"{self.name}: is {len(parts)} files joined end to end; make them one{offer}")

    def _check_open(self) -> None:
        if self._file.closed:
            raise CmfsepError(f"{self.name}: is closed; read it inside the with block")

    def _note(self, text: str) -> None:
        if (line := f"{self.name}: {text}") not in self.notes:
            self.notes += (line,)

    def _refusal(self, fault: Fault, filter: str = "") -> CmfsepError:
        message = f"{self.name}: {fault.cause}; {fault.remedy}"
        if fault.repairable:
            whole = (0, fault.end or self._file.size)
            message += repair.offer(self._path, self._file, [whole], self.stream, filter)
        return CmfsepError(message)
