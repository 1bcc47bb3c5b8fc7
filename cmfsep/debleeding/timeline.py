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

# Sound above this rate's band is not modelled, and is shut along with the treble.
MAX_RATE = 48000


@dataclass(frozen=True)
class Take:
    """One recorder's file.

    axes: (channels, tracks), orthonormal mixes. scales: (tracks,), the gains that give each a peak of one.
    """

    recording: Filled
    axes: Real
    scales: Real
    clock: Clock = Clock()  # noqa: RUF009 (a tuple)


class TrackTimeline:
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
        readers = []
        for index, take in enumerate(self.takes):
            tracks = len(take.scales)
            resampled = resample_blocks(self._tracks(index), tracks, self._rates[index], self.rate)
            readers.append(BlockReader(resampled, tracks, self.starts[index]))
        step = block_length(self.channels)
        for first in range(0, self.length, step):
            yield np.hstack([reader.take(min(step, self.length - first)) for reader in readers])
        for reader in readers:
            reader.finish()

    def _tracks(self, index: int) -> Iterator[Block]:
        take = self.takes[index]
        for block in take.recording.blocks():
            if self._originals:
                self._originals[index].append(block)
            yield np.dot(block, take.axes * take.scales)

    def corrected(self, corrections: Iterator[Real]) -> Iterator[tuple[int, Block]]:
        """Yield a take's index and its next block, corrected as (1 - shut) x - removed, until all are done.

        corrections: blocks of `removed` and `shut`, (2, samples, tracks), computed lazily from this timeline.
        Where both are zero, a take comes back exactly.
        """
        self._originals = [deque() for _ in self.takes]
        waiting: list[deque[Block]] = [deque() for _ in self.takes]
        edges = np.cumsum([0, *(len(take.scales) for take in self.takes)])
        position = 0

        def corrections_of(index: int) -> Iterator[Block]:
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

        readers = []
        for index, take in enumerate(self.takes):
            columns = 2 * len(take.scales)
            resampled = resample_blocks(corrections_of(index), columns, self.rate, self._rates[index])
            readers.append(BlockReader(resampled, columns))
        done = dict.fromkeys(range(len(self.takes)), 0)
        while done:
            # The take that is furthest behind goes next, so that little waits for any.
            index = min(done, key=lambda i: self.starts[i] + done[i] * self.rate / self._rates[i])
            take = self.takes[index]
            # Taking one sample of the corrections reads the timeline as far as this take's next block.
            first = readers[index].take(1)
            block = self._originals[index].popleft()
            removed, shut = np.hsplit(np.concatenate([first, readers[index].take(len(block) - 1)]), 2)
            yield index, block - shut * block - np.dot(removed, (take.axes / take.scales).T)
            done[index] += len(block)
            if done[index] == take.recording.length:
                del done[index]
        # The corrections are run to their end, so that whatever makes them can finish.
        deque(corrections, maxlen=0)
        self._originals = []
