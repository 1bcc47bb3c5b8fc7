"""A recorder's gaps filled with silence, and its track put back on its own clock or the common one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import soxr

from cmfsep.audio.metadata import Marker, Metadata
from cmfsep.audio.recording import Block, BlockReader, Recording
from cmfsep.debleeding.offsets import Gap


class Filled:
    """A Recording with silence in its gaps. spans: of that silence, in its own samples."""

    def __init__(self, whole: Recording, gaps: Sequence[Gap]) -> None:
        self.whole, self.name, self.rate, self.channels = whole, whole.name, whole.rate, whole.channels
        self.spans, added = list[tuple[int, int]](), 0
        for time, seconds in gaps:
            start = int(np.clip(round(time * self.rate), 0, whole.length)) + added
            self.spans.append((start, start + round(seconds * self.rate)))
            added += round(seconds * self.rate)
        self.length = whole.length + added

    def blocks(self) -> Iterator[Block]:
        reader, done = BlockReader(self.whole.blocks(), self.channels), 0
        for start, stop in [*self.spans, (self.length, self.length)]:
            yield from reader.blocks(start - done)
            yield from _silence(stop - start, self.channels)
            done = stop
        reader.finish()

    def recorded(self, first: int, block: Block) -> Block:
        """A block that starts at this sample, less what lies in the gaps."""
        kept = np.ones(len(block), bool)
        for start, stop in self.spans:
            kept[max(start - first, 0) : max(stop - first, 0)] = False
        return block if kept.all() else block[kept]

    def position(self, sample: int) -> int:
        """Where one of the recorder's own samples is."""
        for start, stop in self.spans:
            sample += (stop - start) * (sample >= start)
        return sample


class Aligner:
    """Takes a filled track's blocks, and gives them from the common start to the common end, at its own rate.

    start, seconds: its own start on the common clock, and the length of all. speed: as in `Clock`.
    """

    def __init__(self, track: Filled, start: float, speed: float, seconds: float) -> None:
        self.track, self.speed = track, speed
        self.lead, self._left = round(start * track.rate), round(seconds * track.rate)
        self._resampler = (
            soxr.ResampleStream(track.rate / speed, track.rate, track.channels) if speed != 1 else None
        )

    def moved(self, first: int, block: Block) -> Iterator[Block]:
        last, channels = first + len(block) == self.track.length, self.track.channels
        if not first:
            self._left -= self.lead
            yield from _silence(self.lead, channels)
        if self._resampler:
            block = self._resampler.resample_chunk(np.ascontiguousarray(block, np.float32), last=last)
        block = block[: self._left]
        self._left -= len(block)
        yield block
        yield from _silence(self._left * last, channels)

    def metadata(self, old: Metadata, time_of_day: float | None) -> Metadata:
        """time_of_day: of the common start, in seconds."""

        def moved(sample: int) -> int:
            return self.lead + round(self.track.position(sample) * self.speed)

        markers = (
            Marker(moved(at), label, moved(at + length) - moved(at)) for at, label, length in old.markers
        )
        reference = None if time_of_day is None else round(time_of_day % 86400 * self.track.rate)
        return replace(
            old, markers=tuple(markers), time_reference=reference, ixml=b""
        )  # which repeats the time


def _silence(length: int, channels: int) -> Iterator[Block]:
    return BlockReader([], channels).blocks(length)
