"""Clips for a speech data set: each talker's turns, cut at pauses where they are long or overlapped."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from cmfsep.arrays import Real
from cmfsep.dsp.pauses import Pause, quietest
from cmfsep.finishing.spool import Stems
from cmfsep.turns import Turn

LONGEST_SECONDS = 20.0  # Recognisers are seldom trained on longer ones.
BRIEFEST_SECONDS = 0.2  # A briefer turn holds no word.
MARGIN_SECONDS = 0.15  # This is added on either side of a turn, for its faint first and last sounds.
BRIEFEST_PIECE_SECONDS = 1.0  # Cutting round an overlap leaves no briefer clip.
PAUSE_POWER = 0.01  # A stretch is a pause if it has less than this share of the turn's mean power.


def cut_clips(stems: Stems, names: Sequence[str], turns: Sequence[Turn]) -> list[Turn]:
    """By start, on whole samples. turns: in seconds from the start of the stems."""
    clips = []
    for row, name in enumerate(names):
        own = [turn for turn in turns if turn.name == name and turn.end - turn.start >= BRIEFEST_SECONDS]
        others = np.array([(turn.start, turn.end) for turn in turns if turn.name != name]).reshape(-1, 2)
        others = others * stems.rate
        # Two clips of one talker share the pause between them, and no sample.
        limits = [0, *((a.end + b.start) / 2 for a, b in pairwise(own)), np.inf]
        for turn, earliest, latest in zip(own, limits, limits[1:], strict=False):
            start = round(max(turn.start - MARGIN_SECONDS, earliest, 0) * stems.rate)
            stop = min(round(min(turn.end + MARGIN_SECONDS, latest) * stems.rate), stems.length)
            if stop - start >= BRIEFEST_SECONDS * stems.rate:
                edges = [start, *_cuts(stems, row, start, stop), stop]
                for piece in pairwise(edges):
                    for a, b in _round_overlaps(stems, row, *piece, others):
                        clips.append(Turn(a / stems.rate, b / stems.rate, name))
    return sorted(clips)


def _cuts(stems: Stems, row: int, start: int, stop: int) -> Iterator[int]:
    """Each leaves at least a quarter of the longest clip on either side of it."""
    longest = int(LONGEST_SECONDS * stems.rate)
    while stop - start > longest:
        start, _ = _pause_between(stems, row, start + longest // 4, min(start + longest, stop - longest // 4))
        yield start


def _round_overlaps(stems: Stems, row: int, start: int, stop: int, others: Real) -> list[tuple[int, int]]:
    """Cut at pauses while others speak in it, so that what the talker says alone gets clips of its own.

    others: (turns, 2), the first and the last sample of the other talkers' turns.
    """
    briefest = int(BRIEFEST_PIECE_SECONDS * stems.rate)
    is_overlapped = np.any((others[:, 0] < stop) & (others[:, 1] > start))
    if not is_overlapped or stop - start < 3 * briefest:
        return [(start, stop)]
    cut, power = _pause_between(stems, row, start + briefest, stop - briefest)
    if power >= PAUSE_POWER * np.square(stems.read(start, stop)[row]).mean():
        return [(start, stop)]
    return _round_overlaps(stems, row, start, cut, others) + _round_overlaps(stems, row, cut, stop, others)


def _pause_between(stems: Stems, row: int, first: int, last: int) -> Pause:
    middle, power = quietest(stems.read(first, last)[row], stems.rate)
    return Pause(first + middle, power)
