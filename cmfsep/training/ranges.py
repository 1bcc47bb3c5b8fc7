"""The stretches of a recording to train on: ranges of time, or the turns in which a talker is alone."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from cmfsep.arguments import check_number
from cmfsep.audio.recording import Block, Recording
from cmfsep.errors import CmfsepError
from cmfsep.training.selection import FADE_SECONDS
from cmfsep.turns import Turn, checked_labels

Range = tuple[float, float]  # in seconds; the end may be infinite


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
        position, index = 0, 0
        for block in self.whole.blocks():
            end = position + len(block)
            while index < len(self._spans) and self._spans[index][0] < end:
                first, stop = self._spans[index]
                start = max(first, position)
                yield self._faded(block[start - position : stop - position], start, index)
                if stop > end:
                    break
                index += 1
            position = end
            # At the very end, go on so that the reader checks the file.
            if index == len(self._spans) and position < self.whole.length:
                return

    def _faded(self, samples: Block, start: int, index: int) -> Block:
        """A splice must not click, or the click would be learned."""
        first, stop = self._spans[index]
        at = np.arange(start, start + len(samples))
        since = at - first if index > 0 else math.inf
        until = stop - 1 - at if index < len(self._spans) - 1 else math.inf
        gain = np.minimum(np.minimum(since, until) / (FADE_SECONDS * self.rate), 1)
        return np.asarray(samples * np.reshape(gain, (-1, 1)).astype(np.float32))


def choose(whole: Recording, ranges: Any, labels: Any, talker: object) -> list[Range]:
    """The ranges that a caller's arguments ask for, checked."""
    if labels is None:
        if talker is not None:
            raise CmfsepError("talker chooses among labels, and none were given")
        try:
            pairs = [(start, end) for start, end in ranges]
        except (TypeError, ValueError) as error:
            raise CmfsepError("ranges are not a list of (start, end), in seconds") from error
        return [_range(*pair) for pair in pairs]
    if ranges is not None:
        raise CmfsepError("ranges and labels both choose the audio; give one of them")
    turns = checked_labels(labels, whole.length / whole.rate)
    names = list(dict.fromkeys(turn.name for turn in turns))
    talker = names[0] if talker is None and len(names) == 1 else talker
    if not isinstance(talker, str) or talker not in names:
        raise CmfsepError(f"talker is {talker!r}; expected one of the labels' names, {names}")
    if not (found := alone(turns, talker)):
        raise CmfsepError(f"{talker} never speaks alone; label a stretch that no other label overlaps")
    return found


def _range(start: float, end: float | None) -> Range:
    check_number("a range's start", start, 0)
    if end is None:
        return start, math.inf
    check_number("a range's end", end, 0)
    if end <= start:
        raise CmfsepError(f"a range ends at {end:g} s; expected that after its start at {start:g} s")
    return start, end


def alone(turns: Iterable[Turn], talker: str) -> list[Range]:
    """When this talker speaks and nobody else does."""
    edges = sorted(
        (time, name == talker, step) for start, end, name in turns for time, step in ((start, 1), (end, -1))
    )
    ranges, since, speaking = [], 0.0, {True: 0, False: 0}
    for time, own, step in edges:
        if speaking[True] and not speaking[False] and time > since:
            ranges.append((since, time))
        since = time
        speaking[own] += step
    return _merged(ranges)


def _merged(ranges: Iterable[Range]) -> list[Range]:
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
