"""Praat's TextGrid. Either each tier of intervals is a talker's, or one tier's texts are the names."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import combinations
from statistics import median

from cmfsep.labels.marks import Malformed, Mark, examples
from cmfsep.labels.names import are_names, is_written_as_a_name
from cmfsep.turns import Turn

CHRONOLOGICAL = "Praat chronological TextGrid text file"
# A tier with this share of its intervals inside another's describes the same talker's speech.
SAME_SPEECH_SHARE = 0.9
SHORTEST_TURN_SECONDS = 0.25  # Intervals that are mostly shorter are phones or syllables.

# Praat reads only strings and numbers that stand alone, so its long and its short form are alike.
_TOKEN = re.compile(r'"((?:[^"]|"")*)"|![^\n]*|(?<!\S)(-?\d+\.?\d*(?:e[-+]?\d+)?)(?!\S)', re.IGNORECASE)
_PAUSES = ("", "sil", "sp", "silent", "silence", "<sil>", "<p>", "<p:>", "_", "#")
_OF_NAMES = re.compile(r"(speaker|talker)s?|turns", re.IGNORECASE)
_OF_WORDS = re.compile(r"(.+[-_ ])?(word|phone|phoneme|syllable)s?", re.IGNORECASE)
_LEVEL = (
    r"(?:word|phone|phoneme|segment|syllable|utterance|sentence|transcript|transcription|text"
    r"|translation|gloss|note|comment|silence|event|noise)s?"
)
# Forced aligners write "Anna - words" or only "words", and ELAN writes "gloss@Anna".
_OF_A_TALKER = re.compile(rf"(?P<aligned>.+?) ?[-_] ?{_LEVEL}|.+@(?P<elan>.+)|{_LEVEL}", re.IGNORECASE)

Tiers = dict[str, list[Mark]]  # Each tier is under its name, with each interval's text as its turn's name.


def parse(text: str) -> list[Mark]:
    tiers = _read_tiers(text)
    for name, marks in tiers.items():
        if _lists_names(name, tiers):
            return marks
    talkers: Tiers = {}
    nameless: list[Mark] = []
    for name, marks in tiers.items():
        if talker := _talker_of(name):
            talkers[talker] = max(talkers.get(talker, []), marks, key=_seconds)
        else:
            nameless += [mark.nameless() for mark in marks]
    # Short replies may all fall within another's turns, so both tiers must lie within each other.
    are_alike = any(_within(a, b) and _within(b, a) for a, b in combinations(talkers.values(), 2))
    if tiers and (are_alike or not talkers):
        raise Malformed(
            next(iter(tiers.values()))[0].line,
            f"has the tiers {examples(list(tiers))}, which are not each a talker's; "
            "give each talker a tier, or put their names in one that is called speaker",
        )
    return [mark.named(name) for name, marks in talkers.items() for mark in marks] + nameless


def _talker_of(tier: str) -> str | None:
    """The talker in a tier's name, or None for a tier such as "words"."""
    found = _OF_A_TALKER.fullmatch(tier)
    return (found["aligned"] or found["elan"]) if found else tier


def _seconds(marks: list[Mark]) -> float:
    return sum(mark.turn.end - mark.turn.start for mark in marks)


def _lists_names(name: str, tiers: Tiers) -> bool:
    """Whether this tier's texts are the talkers' names."""
    marks = tiers[name]
    texts = [mark.turn.name for mark in marks]
    if _OF_NAMES.fullmatch(name):
        # A tier called Speaker may also be one talker's, beside an Interviewer's that it does not cover.
        others = [own for tier, own in tiers.items() if tier != name and _talker_of(tier)]
        covers_others = not others or any(_within(marks, own) or _within(own, marks) for own in others)
        return covers_others and (are_names(texts) or all(map(is_written_as_a_name, texts)))
    if len(tiers) > 1 or _OF_WORDS.fullmatch(name):
        return False
    are_turns = median(mark.turn.end - mark.turn.start for mark in marks) > SHORTEST_TURN_SECONDS
    return are_turns and 1 < len(set(texts)) < len(texts) and are_names(texts)


def _within(marks: list[Mark], others: list[Mark]) -> bool:
    """Whether nearly all of these intervals have their middle in one of the others."""
    starts = [mark.turn.start for mark in others]

    def is_inside(turn: Turn) -> bool:
        middle = (turn.start + turn.end) / 2
        begun = bisect(starts, middle)
        return begun > 0 and middle < others[begun - 1].turn.end

    return sum(is_inside(mark.turn) for mark in marks) >= SAME_SPEECH_SHARE * len(marks)


def _read_tiers(text: str) -> Tiers:
    tokens, tiers = _Tokens(text), Tiers()

    def read_entry(kind: str, tier: str) -> None:
        if kind != "IntervalTier":
            tokens.take(2)  # A point has a time and a text, and marks no turn.
            return
        start, end, text = tokens.take(3)
        if text.lower() not in _PAUSES:
            tiers.setdefault(tier, []).append(Mark(Turn(float(start), float(end), text), tokens.line))

    try:
        if CHRONOLOGICAL in text[:100]:
            _, _, _, count = tokens.take(4)  # The file's kind, start and end come first.
            headings = [tokens.take(4) for _ in range(int(count))]
            while tokens.left:
                (number,) = tokens.take(1)
                kind, tier, _, _ = headings[int(number) - 1]
                read_entry(kind, tier)
        else:
            tokens.take(5)  # These are the file's kind, class, start, end and number of tiers.
            while tokens.left:
                kind, tier, _, _, count = tokens.take(5)
                for _ in range(int(count)):
                    read_entry(kind, tier)
    except (ValueError, IndexError):
        raise Malformed(
            tokens.line, "is not as in a TextGrid; save it from Praat again, as a text file"
        ) from None
    return tiers


class _Tokens:
    """A file's strings and numbers. left: those not yet taken, last first. line: of the latest taken."""

    def __init__(self, text: str) -> None:
        self.left = list(self._with_lines(text))[::-1]
        self.line = 1

    def take(self, count: int) -> list[str]:
        taken = []
        for _ in range(count):
            token, self.line = self.left.pop()
            taken.append(token)
        return taken

    @staticmethod
    def _with_lines(text: str) -> Iterator[tuple[str, int]]:
        line, done = 1, 0
        for found in _TOKEN.finditer(text):
            line += text.count("\n", done, found.start())
            done = found.start()
            string, number = found.groups()  # A comment has neither.
            if string is not None:
                yield " ".join(string.replace('""', '"').split()), line
            elif number:
                yield number, line
