"""Decoded samples, kept so that later passes over a recording need not decode it again."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, cast

import numpy as np

from cmfsep.audio.recording import Block, block_length
from cmfsep.audio.shared_file import SharedFile

MEMORY_BYTES = 16 << 20  # This is four minutes of 16 kHz mono.
DISK_BYTES = 4 << 30  # This is three hours of 48 kHz stereo.
DISK_SHARE = 1 / 4  # Taking no more of the free space leaves room for the stems.


class KeptAudio:
    """Keeps blocks in memory and, if `on_disk`, in a temporary file. If they do not fit, it drops all."""

    def __init__(self, on_disk: bool) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self._room = MEMORY_BYTES
        self._shared = SharedFile(cast(BinaryIO, self._file))
        if on_disk:
            with suppress(OSError):
                free = shutil.disk_usage(tempfile.gettempdir()).free
                self._room = max(MEMORY_BYTES, min(DISK_BYTES, int(DISK_SHARE * free)))

    @property
    def whole(self) -> bool:
        """Whether every block that was added is still kept."""
        return not self._file.closed

    def add(self, block: Block) -> None:
        self._room -= block.nbytes
        if self.whole and self._room >= 0:
            with suppress(OSError):
                self._file.write(block.tobytes())
                self._file.flush()
                self._shared.size += block.nbytes
                return
        self.close()

    def blocks(self, channels: int) -> Iterator[Block]:
        shared, step = self._shared, 4 * channels * block_length(channels)
        for offset in range(0, shared.size, step):
            yield np.frombuffer(shared.peek(offset, step), np.float32).reshape(-1, channels).copy()

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, the last flush fails again.
            self._file.close()
