"""Stems that can be read again from anywhere, as a mix and clips need all of them to be known first."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from cmfsep.arrays import Real

BLOCK_BYTES = 1 << 22


class Stems(Protocol):
    """length: in samples."""

    count: int
    rate: int
    channels: int
    length: int

    def read(self, start: int, stop: int) -> Real:
        """(stems, samples, channels)."""


def block_spans(stems: Stems, multiple: int = 1) -> Iterator[tuple[int, int]]:
    """The start and stop of blocks that fit in memory, with lengths that are a multiple of this."""
    step = max(BLOCK_BYTES // (4 * stems.count * stems.channels * multiple), 1) * multiple
    return ((start, min(start + step, stems.length)) for start in range(0, stems.length, step))


class ArrayStems:
    def __init__(self, samples: Real, rate: int) -> None:
        self._samples, self.rate = samples, rate
        self.count, self.length, self.channels = samples.shape

    def read(self, start: int, stop: int) -> Real:
        return self._samples[:, start:stop]


class Spool:
    """In a nameless file beside the outputs, since TMPDIR is often memory, and the outputs may be lossy."""

    def __init__(self, folder: Path, count: int, rate: int, channels: int) -> None:
        self.count, self.rate, self.channels, self.length = count, rate, channels, 0
        self._file = tempfile.TemporaryFile(dir=folder, prefix=".cmfsep")  # noqa: SIM115

    def add(self, stems: Real) -> None:
        self._file.write(np.ascontiguousarray(stems.swapaxes(0, 1), np.float32).data)
        self.length += stems.shape[1]

    def read(self, start: int, stop: int) -> Real:
        width = 4 * self.count * self.channels
        self._file.seek(start * width)
        samples = np.frombuffer(self._file.read((stop - start) * width), np.float32)
        return samples.reshape(-1, self.count, self.channels).swapaxes(0, 1)

    def blocks(self) -> Iterator[Real]:
        return (self.read(*span) for span in block_spans(self))

    def close(self) -> None:
        self._file.close()
