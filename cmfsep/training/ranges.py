"""The stretches of a recording to train on: ranges of time, or the turns in which a talker is alone."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from cmfsep.arguments import check_number
from cmfsep.audio.recording import Block, Recording
from cmfsep.errors import CmfsepError
from cmfsep.training.selection import FADE_SECONDS
from cmfsep.turns import Turn, checked_labels

Range = tuple[float, float]  # A range is a start and an end in seconds. Its end may be infinite.


class Spliced:
    """These ranges of a recording as one, read in a single pass. Where they overlap, they count once."""

    def __init__(self, whole: Recording, ranges: Sequence[Range]) -> None:
        self.whole, self.name, self.rate, self.channels = whole, whole.name, whole.rate, whole.channels
        duration = whole.length / whole.rate
        for start, _ in ranges:
            if start >= duration:
                raise CmfsepError(
                    f"{self.name}: lasts {duration:.3f} s, so the range from {start:g} s holds no audio"
                )
        spans = [(round(a * self.rate), round(min(b, duration) * self.rate)) for a, b in _merged(ranges)]
        self._spans = [(first, stop) for first, stop in spans if first < stop]
        self.length = sum(stop - first for first, stop in self._spans)
        if not self.length:
            raise CmfsepError(f"{self.name}: the time ranges hold no audio")

    def blocks(self) -> Iterator[Block]:
        position, unread = 0, deque(self._spans)
        for block in self.whole.blocks():
            end = position + len(block)
            while unread and unread[0][0] < end:
                first, stop = unread[0]
                start = max(first, position)
                yield self._faded(block[start - position : stop - position], start, first, stop)
                if stop > end:
                    break  # This span goes on in the next block.
                unread.popleft()
            position = end
            # If the last span reaches the file's end, let the reader finish, so that it checks the file.
            if not unread and position < self.whole.length:
                return

    def _faded(self, samples: Block, start: int, first: int, stop: int) -> Block:
        """Fade the samples from `start` on where their span joins another, or a click would be learned."""
        positions = np.arange(start, start + len(samples))
        since_join = math.inf if (first, stop) == self._spans[0] else positions - first
        until_join = math.inf if (first, stop) == self._spans[-1] else stop - 1 - positions
        gain = np.minimum(np.minimum(since_join, until_join) / (FADE_SECONDS * self.rate), 1)
        return np.asarray(samples * np.reshape(gain, (-1, 1)).astype(np.float32))


def checked_ranges(whole: Recording, ranges: Any, labels: Any, talker: object) -> list[Range]:
    """The ranges that a caller's arguments ask for, directly or through a talker's labels."""
    if labels is None:
        if talker is not None:
            raise CmfsepError("talker chooses among labels, and none were given")
        try:
            pairs = [(start, end) for start, end in ranges]
        except (TypeError, ValueError) as error:
            raise CmfsepError("ranges are not a list of (start, end), in seconds") from error
        return [_checked_range(*pair) for pair in pairs]
    if ranges is not None:
        raise CmfsepError("ranges and labels both choose the audio; give one of them")
    turns = checked_labels(labels, whole.length / whole.rate)
    names = list(dict.fromkeys(turn.name for turn in turns))
    if talker is None and len(names) == 1:
        talker = names[0]
    if not isinstance(talker, str) or talker not in names:
        raise CmfsepError(f"talker is {talker!r}; expected one of the labels' names, {names}")
    if not (found := solo_ranges(turns, talker)):
        raise CmfsepError(f"{talker} never speaks alone; label a stretch that no other label overlaps")
    return found


def _checked_range(start: float, end: float | None) -> Range:
    check_number("a range's start", start, 0)
    if end is None:
        return start, math.inf
    check_number("a range's end", end, 0)
    if end <= start:
        raise CmfsepError(f"a range ends at {end:g} s; expected an end after its start at {start:g} s")
    return start, end


def solo_ranges(turns: Iterable[Turn], talker: str) -> list[Range]:
    """When this talker speaks and nobody else does."""
    changes = []
    for start, end, name in turns:
        changes += [(start, name, +1), (end, name, -1)]
    ranges, since, own_turns, other_turns = [], 0.0, 0, 0
    for time, name, change in sorted(changes):
        if own_turns and not other_turns and time > since:
            ranges.append((since, time))
        since = time
        if name == talker:
            own_turns += change
        else:
            other_turns += change
    return _merged(ranges)


def _merged(ranges: Iterable[Range]) -> list[Range]:
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
