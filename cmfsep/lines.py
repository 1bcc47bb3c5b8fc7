"""From one talker's timed words to the lines of a transcript, which each fit a subtitle. Free of NumPy."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate, pairwise, zip_longest
from typing import NamedTuple

from cmfsep.turns import Turn

ROW_WIDTH = 42  # A subtitle has two rows of this many columns, as is usual in subtitling.
RAGGED_WIDTH = 12  # This many columns of the first row may go unused, because it breaks between words.
LONGEST_SECONDS = 7.0  # No subtitle is shown for longer.
SHORTEST_SECONDS = 1.0  # A subtitle is shown for this long at least, if the next one leaves the time.
CROWDED_SECONDS = 0.1  # A subtitle is shown for this long even if the next one starts sooner.
PAUSE_SECONDS = 1.5  # No line runs across a longer pause.
STRAY_WIDTH = 16  # A line of fewer columns is a stray, which flashes by.
STRAY_WORDS = 3  # A line of fewer words is a stray, however wide it is.

# The unit of these costs is the cost of an empty line; a full line costs nothing.
STRAY_COST = 6  # A stray line costs more than any two breaks.
SENTENCE_BREAK_COST = 0.3
CLAUSE_BREAK_COST = 1.5
WORD_BREAK_COST = 2.5
SENTENCE_ENDS = tuple(".?!。？！…؟।")
CLAUSE_ENDS = tuple(",;:，、،")

# These are ranges for regular expressions, of the scripts that put no spaces between words.
CHINESE_AND_JAPANESE = "\u3000-\u9fff，？！：；"
THAI = "\u0e00-\u0e7f"
UNSPACED = CHINESE_AND_JAPANESE + THAI

_DIRECTION_MARKS = dict.fromkeys(map(ord, "\u200e\u200f\u202a\u202b\u202c"))


class Word(NamedTuple):
    """A word and its times in seconds. Its text includes the space before it, if its script has spaces."""

    start: float
    end: float
    text: str


class Line(NamedTuple):
    """A few words of one talker. Times are in seconds from the start of the recording."""

    start: float
    end: float
    talker: str
    text: str


class Cue(NamedTuple):
    """A line, with the time of each of its words."""

    line: Line
    words: Sequence[Word] = ()


def width(text: str) -> int:
    """The width in columns. A Chinese character takes two, and an accent or a direction mark none."""
    shown = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in shown)


def without_direction_marks(text: str) -> str:
    return text.translate(_DIRECTION_MARKS)


def room_for(talker: str) -> int:
    """The columns that a line can have. After a long name it has the second row to itself."""
    return max(2 * ROW_WIDTH - RAGGED_WIDTH - width(talker), ROW_WIDTH)


def make_cues(talker: str, words: Sequence[Word]) -> list[Cue]:
    """Group a talker's words, which are in order of time, into subtitles."""
    stretches: list[list[Word]] = []
    for word in words:
        if not word.text.strip():
            continue
        if not stretches or word.start - stretches[-1][-1].end > PAUSE_SECONDS:
            stretches.append([])
        stretches[-1].append(word)
    phrases = [phrase for stretch in stretches for phrase in _phrases(stretch, room_for(talker))]
    cues = []
    for phrase, following in zip_longest(phrases, phrases[1:]):
        start = phrase[0].start
        end = min(max(phrase[-1].end, start + SHORTEST_SECONDS), start + LONGEST_SECONDS)
        if following:
            end = min(end, max(following[0].start, start + CROWDED_SECONDS))
        text = "".join(word.text for word in phrase).strip()
        timed = [Word(round(word.start, 3), round(word.end, 3), word.text) for word in phrase]
        cues.append(Cue(Line(round(start, 3), round(end, 3), talker, text), timed))
    return cues


def _phrases(words: Sequence[Word], room: int) -> list[Sequence[Word]]:
    """The division into subtitles that costs least, by dynamic programming, as in breaking a paragraph."""
    offsets = list(accumulate((width(word.text) for word in words), initial=0))
    # The first n words cost costs[n] at the least, and their last phrase then starts at word starts[n].
    costs, starts = [0.0], [0]
    for last in range(1, len(words) + 1):
        candidates: list[tuple[float, int]] = []
        for first in reversed(range(last)):
            columns = offsets[last] - offsets[first]
            seconds = words[last - 1].end - words[first].start
            # A single word is a candidate even if it does not fit, since it cannot be divided.
            if candidates and (columns > room or seconds > LONGEST_SECONDS):
                break
            cost = costs[first] + (1 - columns / room) ** 2
            if columns < STRAY_WIDTH or last - first < STRAY_WORDS:
                cost += STRAY_COST
            candidates.append((cost, first))
        cost, first = min(candidates)
        if last < len(words):
            cost += _cost_of_break(words[last - 1], words[last])
        costs.append(cost)
        starts.append(first)
    edges = [len(words)]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    return [words[first:last] for first, last in pairwise(reversed(edges))]


def _cost_of_break(before: Word, after: Word) -> float:
    """A sentence's end is the best place, then a comma. A pause of up to a second lowers the cost too."""
    if before.text.endswith(SENTENCE_ENDS):
        return SENTENCE_BREAK_COST
    cost = CLAUSE_BREAK_COST if before.text.endswith(CLAUSE_ENDS) else WORD_BREAK_COST
    return cost - min(after.start - before.end, 1)


def text_within(cues: Sequence[Cue], turn: Turn) -> str:
    """The words of the turn's talker whose middle lies in the turn."""
    text = ""
    for line, words in cues:
        if line.talker == turn.name and line.start < turn.end:
            text += "".join(
                each.text for each in words if turn.start <= (each.start + each.end) / 2 < turn.end
            )
    return text.strip()
