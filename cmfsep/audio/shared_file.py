"""The bytes of an input, as the decoding libraries are given them."""

import io
import os
import re
import shutil
import stat
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from cmfsep.errors import CmfsepError
from cmfsep.system.paths import STDIN, StrPath, input_name, standard_input
from cmfsep.system.signals import uninterrupted

T = TypeVar("T")

_SEARCH_BYTES = 1 << 20  # `find` reads so many at a time.


class SharedFile:
    """A file that several passes, in any threads, can read at once."""

    def __init__(self, file: BinaryIO, path: Path | None = None) -> None:
        self._file, self._lock = file, threading.Lock()
        self._path = path.absolute() if path else None
        self._version = _version(os.fstat(file.fileno())) if path else None
        self.size = file.seek(0, os.SEEK_END)
        self.position = 0  # The latest read started here, which tells how far a decoder has come.

    @property
    def closed(self) -> bool:
        return self._file.closed

    def changed(self) -> bool:
        """Whether it was saved again since it was opened, in place or as a new file of the same name."""
        try:
            return self._path is not None and _version(self._path.stat()) != self._version
        except OSError:  # It was moved or deleted, and what is open stays as it was.
            return False

    def peek(self, offset: int, count: int) -> bytes:
        """So many bytes from this offset, or fewer at the end of the file."""
        if offset >= self.size:
            return b""
        with self._lock:
            self.position = self._file.seek(offset)
            return self._file.read(min(count, self.size - offset))

    def find(self, pattern: bytes, start: int) -> Iterator[int]:
        """Each place where a regular expression for 64 bytes or fewer matches."""
        for offset in range(start, self.size, _SEARCH_BYTES):
            for match in re.finditer(pattern, self.peek(offset, _SEARCH_BYTES + 64), re.DOTALL):
                if match.start() < _SEARCH_BYTES:
                    yield offset + match.start()


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


class View(io.RawIOBase):
    """Part of a SharedFile as a file with no name, so that its content alone decides its format.

    `patch` is an offset in the view, and the bytes to show there in place of the file's.
    """

    def __init__(self, shared: SharedFile, start: int, end: int, patch: tuple[int, bytes] = (0, b"")) -> None:
        self._shared, self.start, self._patch = shared, start, patch
        self.size, self.position = end - start, 0
        self._error: OSError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.size}[whence]
        self.position = min(max(0, origin + offset), sys.maxsize)
        return self.position

    def readinto(self, buffer: Any) -> int:
        first = self.position
        try:
            data = self._shared.peek(self.start + first, max(0, min(len(buffer), self.size - first)))
        except OSError as error:  # An exception cannot pass through the library that is calling.
            self._error, data = error, b""
        except ValueError:  # An interrupted run has closed the file under this thread.
            self._error, data = OSError("the file was closed while it was being read"), b""
        buffer[: len(data)] = data
        patch_offset, patch_bytes = self._patch
        for at, byte in enumerate(patch_bytes, patch_offset - first):
            if 0 <= at < len(data):
                buffer[at] = byte
        self.position += len(data)
        return len(data)

    def check(self) -> None:
        """Raise the error that a library was made to take for the end of the file."""
        if self._error:
            raise self._error


def shielded(work: Callable[[], T]) -> T:
    """Run a library that calls back into Python for its bytes.

    Signals go to the main thread. There, Ctrl-C in a callback would be lost and pass for the file's end.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    with uninterrupted(), ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


@contextmanager
def open_shared(path: StrPath) -> Iterator[SharedFile]:
    """Open a file. A pipe or standard input is first copied to a temporary file, so that it can seek."""
    name = input_name(path)
    with ExitStack() as stack:
        if os.fspath(path) == STDIN:
            yield _copy(standard_input(), name, stack)
            return
        mode = Path(path).stat().st_mode
        if stat.S_ISDIR(mode) or stat.S_ISCHR(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a device"
            raise CmfsepError(f"{name}: is {kind}; expected an audio file")
        file = stack.enter_context(Path(path).open("rb"))
        # `seekable` cannot tell a file from a pipe, since a Windows pipe claims to seek.
        yield SharedFile(file, Path(path)) if stat.S_ISREG(mode) else _copy(file, name, stack)


def _copy(stream: BinaryIO, name: str, stack: ExitStack) -> SharedFile:
    try:
        with ExitStack() as unfinished:
            file = unfinished.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
            shared = SharedFile(file)
            stack.push(unfinished.pop_all())
    except OSError as error:
        raise CmfsepError(
            f"{name}: cannot be copied to {tempfile.gettempdir()} ({error.strerror}); "
            "set TMPDIR to a folder with room"
        ) from error
    return shared
