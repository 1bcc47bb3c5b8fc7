"""Clips for a speech data set: each talker's turns, cut again at their pauses where they are too long."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from cmfsep.finishing.spool import Stems
from cmfsep.turns import Turn

LONGEST_SECONDS = 20.0  # Recognisers are seldom trained on longer ones.
BRIEFEST_SECONDS = 0.2  # A briefer turn holds no word.
MARGIN_SECONDS = 0.15  # This is added on either side of a turn, for its faint first and last sounds.
PAUSE_SECONDS = 0.2  # A long turn is cut in the middle of its quietest stretch of this length.
PAUSE_CELLS = 10  # A pause is looked for in steps of its length divided by this.


def cut_clips(stems: Stems, names: Sequence[str], turns: Sequence[Turn]) -> list[Turn]:
    """By start, on whole samples. turns: in seconds from the start of the stems."""
    clips = []
    for row, name in enumerate(names):
        own = [turn for turn in turns if turn.name == name and turn.end - turn.start >= BRIEFEST_SECONDS]
        # Two clips of one talker share the pause between them, and no sample.
        limits = [0, *((a.end + b.start) / 2 for a, b in pairwise(own)), np.inf]
        for turn, earliest, latest in zip(own, limits, limits[1:], strict=False):
            start = round(max(turn.start - MARGIN_SECONDS, earliest, 0) * stems.rate)
            stop = min(round(min(turn.end + MARGIN_SECONDS, latest) * stems.rate), stems.length)
            if stop - start >= BRIEFEST_SECONDS * stems.rate:
                edges = [start, *_cuts(stems, row, start, stop), stop]
                clips += [Turn(a / stems.rate, b / stems.rate, name) for a, b in pairwise(edges)]
    return sorted(clips)


def _cuts(stems: Stems, row: int, start: int, stop: int) -> Iterator[int]:
    """Each leaves at least a quarter of the longest clip on either side of it."""
    longest = int(LONGEST_SECONDS * stems.rate)
    cell = max(int(PAUSE_SECONDS * stems.rate / PAUSE_CELLS), 1)
    while stop - start > longest:
        first, last = start + longest // 4, min(start + longest, stop - longest // 4)
        squares = np.square(stems.read(first, last)[row]).sum(axis=1)
        energies = np.add.reduceat(squares, np.arange(0, len(squares), cell))
        quietest = int(np.convolve(energies, np.ones(PAUSE_CELLS), "valid").argmin())
        start = first + cell * (quietest + PAUSE_CELLS // 2)
        yield start
