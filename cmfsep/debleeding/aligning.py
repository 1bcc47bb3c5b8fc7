"""A recorder's gaps filled with silence, and its track put back on its own clock or the common one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import soxr

from cmfsep.audio.metadata import Marker, Metadata
from cmfsep.audio.recording import Block, BlockReader, Recording
from cmfsep.debleeding.offsets import Gap


class Filled:
    """A Recording with silence in its gaps. `spans` are where that silence lies, in the filled samples."""

    def __init__(self, whole: Recording, gaps: Sequence[Gap]) -> None:
        self.whole = whole
        self.name = whole.name
        self.rate = whole.rate
        self.channels = whole.channels
        self.spans: list[tuple[int, int]] = []
        added = 0
        for time, seconds in gaps:
            start = int(np.clip(round(time * self.rate), 0, whole.length)) + added
            length = round(seconds * self.rate)
            self.spans.append((start, start + length))
            added += length
        self.length = whole.length + added

    def blocks(self) -> Iterator[Block]:
        reader = BlockReader(self.whole.blocks(), self.channels)
        done = 0
        for start, stop in [*self.spans, (self.length, self.length)]:
            yield from reader.blocks(start - done)
            yield from _silence(stop - start, self.channels)
            done = stop
        reader.finish()

    def recorded(self, first: int, block: Block) -> Block:
        """The block, which starts at sample `first`, without the silence that fills the gaps."""
        kept = np.ones(len(block), bool)
        for start, stop in self.spans:
            kept[max(start - first, 0) : max(stop - first, 0)] = False
        return block if kept.all() else block[kept]

    def position(self, sample: int) -> int:
        """Where one of the recorder's own samples lies once the gaps are filled."""
        for start, stop in self.spans:
            if sample >= start:
                sample += stop - start
        return sample


class TrackAligner:
    """Takes a filled track's blocks, and gives them from the common start to the common end, at its own rate.

    start: the track's start on the common clock, in seconds. speed: as in `Clock`.
    seconds: the time from the common start to the common end.
    """

    def __init__(self, track: Filled, start: float, speed: float, seconds: float) -> None:
        self.track = track
        self.speed = speed
        self.lead = round(start * track.rate)
        self._remaining = round(seconds * track.rate)
        self._resampler = None
        if speed != 1:
            self._resampler = soxr.ResampleStream(track.rate / speed, track.rate, track.channels)

    def moved(self, first: int, block: Block) -> Iterator[Block]:
        channels = self.track.channels
        last = first + len(block) == self.track.length
        if first == 0:
            self._remaining -= self.lead
            yield from _silence(self.lead, channels)
        if self._resampler:
            block = self._resampler.resample_chunk(np.ascontiguousarray(block, np.float32), last=last)
        block = block[: self._remaining]
        self._remaining -= len(block)
        yield block
        if last:
            yield from _silence(self._remaining, channels)

    def metadata(self, old: Metadata, time_of_day: float | None) -> Metadata:
        """The track's metadata on the common clock. time_of_day: of the common start, in seconds."""

        def moved(sample: int) -> int:
            return self.lead + round(self.track.position(sample) * self.speed)

        markers = (
            Marker(moved(at), label, moved(at + length) - moved(at)) for at, label, length in old.markers
        )
        reference = None if time_of_day is None else round(time_of_day % 86400 * self.track.rate)
        # The iXML chunk is dropped, because it repeats the old time.
        return replace(old, markers=tuple(markers), time_reference=reference, ixml=b"")


def _silence(length: int, channels: int) -> Iterator[Block]:
    return BlockReader([], channels).blocks(length)
