"""An audio file as a Recording: whole, or refused with the cause and a repair.

One rule guards every format. All that the file promises must be there, and all that is there must be
either decoded or metadata. A file is decoded once on opening, so that it is refused before any work is done.
"""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from soundfile import LibsndfileError

from cmfsep.audio import repair
from cmfsep.audio.decoding import UNKNOWN_LENGTH, Decoder, PipeDecoder, Source
from cmfsep.audio.layout import Layout, find_layout
from cmfsep.errors import CmfsepError
from cmfsep.files import STDIN, StrPath, input_name
from cmfsep.recording import MAX_AMPLITUDE, Block, Recording, block_length, check_shape

KEEP_BYTES = 16 << 20  # audio up to this size stays in memory, and is decoded only that once
RECOUNT_BYTES = 64 << 20  # a FLAC file up to this size is read to its end, whatever its header says


@contextmanager
def open_audio(path: StrPath) -> Iterator[Recording]:
    """Open an audio file, or standard input for "-"."""
    with ExitStack() as stack:
        yield _AudioFile(path, stack)


def read_audio(path: StrPath) -> tuple[Block, int]:
    """A whole file as float32 (samples, channels), and its rate."""
    with open_audio(path) as recording:
        audio = np.empty((recording.length, recording.channels), np.float32)
        done = 0
        for block in recording.blocks():
            audio[done : done + len(block)] = block
            done += len(block)
        return audio, recording.rate


class _AudioFile:
    rate: int
    channels: int

    def __init__(self, path: StrPath, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        self.name = input_name(path)
        self._source = self._open()
        self._layout = self._check_layout()
        self._copy_if_needed()
        self.length = 0
        self._kept: list[Block] = []
        for block in self._decode():
            self.length += len(block)
            self._kept.append(block)
            if self.length * self.channels * 4 > KEEP_BYTES:
                self._kept.clear()
        if not self.length:
            raise CmfsepError(f"{self.name}: has a header but no samples; record or export it again")

    def blocks(self) -> Iterator[Block]:
        if self._kept:
            yield from (block.copy() for block in self._kept)
            return
        left = self.length
        for block in self._decode():
            left -= len(block)
            if left < 0:
                break
            yield block
        if left:
            raise CmfsepError(f"{self.name}: changed while it was being read; run again once it is finished")

    def _open(self) -> Source:
        stream: BinaryIO = sys.stdin.buffer if os.fspath(self._path) == STDIN else self._open_path()
        if os.fspath(self._path) != STDIN and stream.seekable():
            return Source(stream)
        if stream.isatty():
            raise CmfsepError(f"{self.name}: is a terminal; pipe audio in, or name a file")
        with self._spool() as spool:
            shutil.copyfileobj(stream, spool)
        return self._source

    def _open_path(self) -> BinaryIO:
        path = Path(self._path)
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode) or stat.S_ISCHR(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a device"
            raise CmfsepError(f"{self.name}: is {kind}; expected an audio file")
        return self._stack.enter_context(path.open("rb", buffering=0))

    @contextmanager
    def _spool(self) -> Iterator[BinaryIO]:
        """Make the source a temporary file, holding what is written to the one yielded."""
        file = self._stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        try:
            with os.fdopen(os.dup(file.fileno()), "wb") as buffered:
                yield buffered
        except OSError as error:
            raise CmfsepError(
                f"{self.name}: cannot be copied to {tempfile.gettempdir()} ({error.strerror}); "
                "set TMPDIR to a folder with room"
            ) from error
        self._source = Source(file)

    def _check_layout(self) -> Layout:
        size = self._source.size
        if not size:
            raise CmfsepError(f"{self.name}: is empty; expected audio. Copy or record it again")
        layout = find_layout(self._source.peek, size)
        if layout is None:
            raise self._refusal(
                "is not WAV, FLAC, MP3, Ogg, AIFF, CAF, W64, AU or SPHERE", "if it is audio, convert it"
            )
        if layout.end > size:
            raise self._refusal(
                f"is cut short: it has {size:,} bytes and promises at least {layout.end:,}",
                "copy it again, or keep what is there",
            )
        if layout.stray is not None:
            raise self._unread(layout, layout.stray)
        return layout

    def _copy_if_needed(self) -> None:
        """Give the decoder a copy without what it would trip over, take for samples, or stop short at."""
        source, layout = self._source, self._layout
        knows_its_end = layout.kind in ("WAV", "AIFF", "CAF")  # and may need a chunk that comes after
        end = source.size if knows_its_end else layout.end
        tagged = layout.kind != "MP3" and (layout.start, end) != (0, source.size)
        # The FLAC decoder reads ahead, so its position would hide a length that is a few frames too small.
        recount = layout.kind == "FLAC" and source.size <= RECOUNT_BYTES
        self._shift = self._promised = 0
        if tagged or recount:
            with self._spool() as spool:
                source.copy(layout.start, end, spool)
                if recount:  # the length is the low 36 of these bits, and 0 stands for unknown
                    high, self._promised = divmod(int.from_bytes(source.peek(layout.start + 21, 5)), 1 << 36)
                    spool.seek(21)
                    spool.write((high << 36).to_bytes(5))
            self._shift = layout.start

    def _decode(self) -> Iterator[Block]:
        layout, done = self._layout, 0
        try:
            piped = layout.kind == "MP3"
            decoder = PipeDecoder(self._source, layout.start, layout.end) if piped else Decoder(self._source)
        except LibsndfileError as error:
            cause = f"cannot be read as {layout.kind} ({error.error_string.rstrip('.')})"
            raise self._refusal(cause, "convert it") from error
        with closing(decoder):
            self.rate, self.channels = decoder.sound.samplerate, decoder.sound.channels
            check_shape(self.name, self.rate, self.channels)
            if decoder.sound.subtype.startswith("MPEG") and not piped:  # its length would be a guess
                raise self._refusal(f"is MP3 inside {layout.kind}", "convert it")
            try:
                while len(block := decoder.read(block_length(self.channels))):
                    self._check_samples(block, done)
                    done += len(block)
                    yield block
            except LibsndfileError as error:
                cause = f"is damaged or cut short ({error.error_string.removeprefix('Error : ').rstrip('.')})"
                raise self._refusal(cause, "copy it again, or keep what can be read") from error
            promised, position = self._promised or decoder.sound.frames, decoder.position() + self._shift
        if done < promised < UNKNOWN_LENGTH:
            raise self._refusal(
                f"is damaged or cut short: it gives {done:,} samples and promises {promised:,}",
                "copy it again, or keep what can be read",
            )
        if layout.end - position >= 8 * self.channels:  # more than part of one sample
            raise self._unread(layout, position)

    def _check_samples(self, block: Block, done: int) -> None:
        if not -MAX_AMPLITUDE <= block.min() <= block.max() <= MAX_AMPLITUDE:
            first = done + int(np.argmin((np.abs(block) <= MAX_AMPLITUDE).all(axis=1)))
            raise self._refusal(
                f"holds NaN, infinity or a sample past {MAX_AMPLITUDE:g} at {first / self.rate:.3f} s",
                "set such samples to zero",
                writing=repair.ZERO_BAD_SAMPLES,
            )

    def _unread(self, layout: Layout, offset: int) -> CmfsepError:
        """The refusal for bytes that are neither decoded nor metadata."""
        reading: Sequence[str] = ()
        if layout.kind == "WAV":
            reading = repair.IGNORE_WAV_LENGTH
        elif layout.kind in ("W64", "AIFF", "CAF", "AU", "SPHERE"):
            with self._spool() as spool:  # what follows may keep the decoder from reading the header
                self._source.copy(0, offset, spool)
            try:
                with closing(Decoder(self._source)) as decoder:
                    sound = decoder.sound
                    little = layout.kind == "W64" or sound.endian == "LITTLE"
                    reading = repair.read_as_raw(
                        sound.subtype, little, sound.samplerate, sound.channels, layout.audio
                    )
            except LibsndfileError:
                pass  # so ffmpeg must make what it can of the header
        return self._refusal(
            f"only its first {offset:,} bytes can be read, and more follows: "
            "the recording was never closed, is damaged, or is several files joined",
            "recover it",
            reading=reading,
        )

    def _refusal(
        self, cause: str, remedy: str, *, reading: Sequence[str] = (), writing: Sequence[str] = ()
    ) -> CmfsepError:
        command = repair.command(self._path, reading, writing)
        return CmfsepError(f"{self.name}: {cause}; {remedy} with: {command}")
