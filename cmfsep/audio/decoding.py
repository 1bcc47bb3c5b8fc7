"""libsndfile, driven around its traps."""

import os
import threading
from contextlib import suppress
from typing import BinaryIO

import soundfile

from cmfsep.recording import Block

UNKNOWN_LENGTH = 1 << 60  # libsndfile reports a number past this one when the header gives none
_COPY_BYTES = 1 << 16


class Source:
    """An unbuffered file that several decoders, in any threads, can read at once."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.lock = file, threading.Lock()
        self.size = file.seek(0, os.SEEK_END)

    def peek(self, offset: int, count: int) -> bytes:
        if offset >= self.size:
            return b""
        with self.lock:
            self.file.seek(offset)
            return self.file.read(count)

    def copy(self, start: int, end: int, target: BinaryIO) -> None:
        for offset in range(start, end, _COPY_BYTES):
            target.write(self.peek(offset, min(_COPY_BYTES, end - offset)))
        target.flush()


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or soundfile would seek after each read, which glitches MP3 and fails on FLAC from a pipe."""
        return False


class Decoder:
    """One pass over a Source.

    It reads from a descriptor: given a name, libsndfile may trust the extension over the content, and given
    a Python file it calls back into Python, where Ctrl-C would be swallowed and pass for the end of the file.
    """

    def __init__(self, source: Source) -> None:
        self.source, self.done = source, 0
        with source.lock:
            source.file.seek(0)
            self.sound = _Forward(os.dup(source.file.fileno()))
            self.offset = source.file.tell()

    def read(self, length: int) -> Block:
        # Asked for more, FLAC would decode past the header's length, drop that, and seem to have read it.
        if self.sound.format == "FLAC":
            length = min(length, self.sound.frames - self.done)
        with self.source.lock:
            self.source.file.seek(self.offset)
            block: Block = self.sound.read(length, "float32", always_2d=True)
            self.offset = self.source.file.tell()
        self.done += len(block)
        return block

    def position(self) -> int:
        """How far into the file the decoder got. Ask when it has no more to give."""
        return self.offset

    def close(self) -> None:
        self.sound.close()


class PipeDecoder(Decoder):
    """For MP3. From a file without a length header, libsndfile guesses the length and stops at its guess."""

    def __init__(self, source: Source, start: int, end: int) -> None:
        self.end = end
        out, into = os.pipe()
        self.pipe = os.fdopen(out, "rb")

        def feed() -> None:
            with suppress(OSError, ValueError), os.fdopen(into, "wb") as pipe:  # the reader may leave early
                source.copy(start, end, pipe)

        threading.Thread(target=feed, daemon=True).start()
        try:
            self.sound = _Forward(os.dup(out))
        except BaseException:
            self.pipe.close()
            raise

    def read(self, length: int) -> Block:
        block: Block = self.sound.read(length, "float32", always_2d=True)
        return block

    def position(self) -> int:
        return self.end - sum(map(len, iter(lambda: self.pipe.read(_COPY_BYTES), b"")))

    def close(self) -> None:
        self.sound.close()
        self.pipe.close()
