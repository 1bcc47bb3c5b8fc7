"""Tracks from several recorders as one recording on one clock, and the way back to each recorder's own."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Real
from cmfsep.audio.recording import Block, BlockReader, block_length
from cmfsep.audio.resampling import resample_blocks
from cmfsep.debleeding.aligning import Filled
from cmfsep.debleeding.synchronisation import Clock

MAX_RATE = 48000  # Hz; what lies above its band is shut along with the treble


@dataclass(frozen=True)
class Take:
    """One recorder's file. axes: (channels, tracks), orthonormal. scales: (tracks,), to a peak of one."""

    recording: Filled
    axes: Real
    scales: Real
    clock: Clock = Clock()  # noqa: RUF009 (a tuple)


class Timeline:
    """A Recording with a channel for each track, from the first recorder's start to the last one's end."""

    name = "the tracks"

    def __init__(self, takes: Sequence[Take]) -> None:
        self.takes = takes
        self.rate = min(max(take.recording.rate for take in takes), MAX_RATE)
        self.channels = sum(len(take.scales) for take in takes)
        self._rates = [take.recording.rate / take.clock.speed for take in takes]
        earliest = min(take.clock.start for take in takes)
        self.starts = [round((take.clock.start - earliest) * self.rate) for take in takes]
        self._stops = [
            start + int(np.ceil(take.recording.length * self.rate / rate))
            for take, start, rate in zip(takes, self.starts, self._rates, strict=True)
        ]
        self.length = max(self._stops)
        self._originals: list[deque[Block]] = []

    def blocks(self) -> Iterator[Block]:
        queues = [
            BlockReader(
                resample_blocks(self._tracks(index), len(take.scales), rate, self.rate),
                len(take.scales),
                start,
            )
            for index, (take, start, rate) in enumerate(
                zip(self.takes, self.starts, self._rates, strict=True)
            )
        ]
        step = block_length(self.channels)
        for first in range(0, self.length, step):
            yield np.hstack([queue.take(min(step, self.length - first)) for queue in queues])
        for queue in queues:
            queue.finish()

    def _tracks(self, index: int) -> Iterator[Block]:
        take = self.takes[index]
        for block in take.recording.blocks():
            if self._originals:
                self._originals[index].append(block)
            yield np.dot(block, take.axes * take.scales)

    def corrected(self, corrections: Iterator[Real]) -> Iterator[tuple[int, Block]]:
        """Each take's own samples x as (1 - shut) x - less: its index and its next block, as they get ready.

        corrections: blocks of less and shut, (2, samples, tracks), made from this timeline as they are drawn.
        Where both are zero, a take comes back exactly.
        """
        self._originals = [deque() for _ in self.takes]
        waiting: list[deque[Block]] = [deque() for _ in self.takes]
        edges = np.cumsum([0, *(len(take.scales) for take in self.takes)])
        position = 0

        def own(index: int) -> Iterator[Block]:
            nonlocal position
            while True:
                while waiting[index]:
                    yield waiting[index].popleft()
                if position >= self._stops[index]:
                    return
                block = next(corrections)
                for each, (start, stop) in enumerate(zip(self.starts, self._stops, strict=True)):
                    part = block[:, max(start - position, 0) : max(stop - position, 0)]
                    if part.size:
                        waiting[each].append(np.hstack(list(part[:, :, edges[each] : edges[each + 1]])))
                position += block.shape[1]

        queues = [
            BlockReader(
                resample_blocks(own(index), 2 * len(take.scales), self.rate, rate), 2 * len(take.scales)
            )
            for index, (take, rate) in enumerate(zip(self.takes, self._rates, strict=True))
        ]
        done = dict.fromkeys(range(len(self.takes)), 0)
        while done:
            # The take that is furthest behind goes next, so that little waits for any.
            index = min(done, key=lambda i: self.starts[i] + done[i] * self.rate / self._rates[i])
            take, originals = self.takes[index], self._originals[index]
            first = queues[index].take(1)  # draws the timeline as far as this block
            block = originals.popleft()
            less, shut = np.hsplit(np.concatenate([first, queues[index].take(len(block) - 1)]), 2)
            yield index, block - shut * block - np.dot(less, (take.axes / take.scales).T)
            done[index] += len(block)
            if done[index] == take.recording.length:
                del done[index]
        deque(corrections, maxlen=0)
        self._originals = []
