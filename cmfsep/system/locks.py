"""Locks between processes, as files that exist while they are held. A process that dies frees its locks."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_BUSY = (errno.EAGAIN, errno.EACCES)
_RETRY_SECONDS = 0.01
_MAX_DENIALS = 5  # Windows denies access to a file for a moment while another process removes it.


@contextmanager
def holding(path: Path) -> Iterator[None]:
    """Wait for this lock. Where none can be had, as on some network disks, go on without."""
    file = _acquire(path)
    try:
        yield
    finally:
        if file is not None:
            _release(path, file)


def clear_if_abandoned(path: Path) -> bool:
    """Whether this lock is sure to have no holder, in which case its file is removed."""
    try:
        file = os.open(path, os.O_RDWR)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    try:
        _lock(file)
    except OSError:
        os.close(file)
        return False
    _release(path, file)
    return True


def _acquire(path: Path) -> int | None:
    denials = 0
    while denials < _MAX_DENIALS:
        try:
            file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except PermissionError:
            denials += 1
        else:
            try:
                _lock(file)
                if os.path.samestat(os.fstat(file), path.stat()):  # Its last holder may have removed it.
                    return file
            except OSError as error:
                if error.errno not in (*_BUSY, errno.ENOENT):
                    return file  # This disk has no locks.
            os.close(file)
        time.sleep(_RETRY_SECONDS)
    return None


if sys.platform == "win32":
    import msvcrt

    def _lock(file: int) -> None:
        msvcrt.locking(file, msvcrt.LK_NBLCK, 1)

    def _release(path: Path, file: int) -> None:
        os.close(file)
        with suppress(OSError):  # If another process has it open, it stays until that one removes it.
            path.unlink()

else:
    import fcntl

    def _lock(file: int) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release(path: Path, file: int) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(file)
