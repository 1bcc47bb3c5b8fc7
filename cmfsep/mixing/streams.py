"""A recording as a stream of known length, read off in pieces of any size."""

from collections.abc import Iterator
from itertools import chain, repeat

import numpy as np

from cmfsep.audio.recording import Block, Recording, block_length
from cmfsep.audio.resampling import resample_blocks
from cmfsep.errors import CmfsepError


def length_at(recording: Recording, rate: int) -> int:
    return max(1, round(recording.length * rate / recording.rate))


def common_channels(recordings: list[Recording]) -> int:
    """The most that any has. A mono recording can go to every channel; any other mismatch is refused."""
    widest = max(recordings, key=lambda recording: recording.channels)
    for recording in recordings:
        if recording.channels not in (1, widest.channels):
            raise CmfsepError(
                f"{recording.name}: has {recording.channels} channels; "
                f"expected 1, or {widest.channels} as {widest.name} has"
            )
    return widest.channels


class Tape:
    """A recording at some rate, followed by endless silence."""

    def __init__(self, recording: Recording, rate: int) -> None:
        self._step = block_length(recording.channels)
        silence = np.zeros((self._step, recording.channels), np.float32)
        sound = resample_blocks(recording.blocks(), recording.channels, recording.rate, rate)
        self._blocks, self._held = chain(sound, repeat(silence)), silence[:0]

    def take(self, count: int) -> Block:
        """The next so many samples."""
        parts = [self._held]
        missing = count - len(self._held)
        while missing > 0:
            parts.append(next(self._blocks))
            missing -= len(parts[-1])
        held = np.concatenate(parts) if len(parts) > 1 else self._held
        self._held = held[count:]
        return held[:count]

    def play(self, count: int, step: int | None = None) -> Iterator[Block]:
        """The same, `step` at a time."""
        step = step or self._step
        return (self.take(min(step, count - start)) for start in range(0, count, step))
