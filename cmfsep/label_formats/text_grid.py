"""Praat's TextGrid. Either each tier of intervals is a talker's, or one tier's texts are the names."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import permutations
from statistics import median

from cmfsep.label_formats.marks import Malformed, Mark, are_names, examples
from cmfsep.turns import Turn

CHRONOLOGICAL = "Praat chronological TextGrid text file"
# A tier with this share of its intervals inside another's describes the same talker's speech.
SAME_SPEECH = 0.9
SHORTEST_TURN_SECONDS = 0.25  # Intervals that are mostly shorter are phones or syllables.

# Praat reads only strings and numbers that stand alone, so its long and its short form are alike.
_TOKEN = re.compile(r'"((?:[^"]|"")*)"|![^\n]*|(?<!\S)(-?\d+\.?\d*(?:e[-+]?\d+)?)(?!\S)', re.IGNORECASE)
_PAUSES = ("", "sil", "sp", "silent", "silence", "<sil>", "<p>", "<p:>", "_", "#")
_OF_NAMES = re.compile(r"(speaker|talker)s?|turns", re.IGNORECASE)
_LEVEL = r"(?:word|phone|phoneme|segment|syllable|utterance|sentence|transcript|transcription|text)s?"
# Forced aligners write "Anna - words" or only "words", and ELAN writes "gloss@Anna".
_OF_A_TALKER = re.compile(rf"(?P<aligned>.+?) ?[-_] ?{_LEVEL}|.+@(?P<elan>.+)|{_LEVEL}", re.IGNORECASE)

Tiers = dict[str, list[Mark]]  # by name, with each interval's text as its turn's name


def parse(text: str) -> list[Mark]:
    tiers = _read_tiers(text)
    for name, marks in tiers.items():
        others = [own for own in tiers.values() if own is not marks]
        if _lists_names(name, marks, others):
            return marks
    talkers: Tiers = {}
    for name, marks in tiers.items():
        found = _OF_A_TALKER.fullmatch(name)
        if talker := (found["aligned"] or found["elan"]) if found else name:
            talkers.setdefault(talker, marks)
    # Short replies may all fall within another's turns, so both tiers must lie within each other.
    alike = [pair for pair in permutations(talkers.values(), 2) if _within(*pair) and _within(*pair[::-1])]
    if tiers and (alike or not talkers):
        raise Malformed(
            next(iter(tiers.values()))[0].line,
            f"has the tiers {examples(list(tiers))}, which are not each a talker's; "
            "give each talker a tier, or put their names in one that is called speaker",
        )
    return [
        mark._replace(turn=mark.turn._replace(name=name)) for name, marks in talkers.items() for mark in marks
    ]


def _lists_names(name: str, marks: list[Mark], others: list[list[Mark]]) -> bool:
    """A tier called Speaker may also be one talker's, beside an Interviewer's that it does not cover."""
    texts = [mark.turn.name for mark in marks]
    if _OF_NAMES.fullmatch(name):
        return are_names(texts) and (
            not others or any(_within(marks, own) or _within(own, marks) for own in others)
        )
    are_turns = median(mark.turn.end - mark.turn.start for mark in marks) > SHORTEST_TURN_SECONDS
    return not others and are_turns and 1 < len(set(texts)) < len(texts) and are_names(texts)


def _within(marks: list[Mark], others: list[Mark]) -> bool:
    """Whether nearly all of these intervals have their middle in one of the others."""
    starts, inside = [mark.turn.start for mark in others], 0
    for (start, end, _), *_ in marks:
        before = bisect(starts, (start + end) / 2)
        inside += bool(before) and (start + end) / 2 < others[before - 1].turn.end
    return inside >= SAME_SPEECH * len(marks)


def _read_tiers(text: str) -> Tiers:
    tokens, tiers = _Tokens(text), Tiers()

    def read_entry(kind: str, tier: str) -> None:
        *times, said = tokens.take(3 if kind == "IntervalTier" else 2)
        if len(times) == 2 and said.lower() not in _PAUSES:
            tiers.setdefault(tier, []).append(Mark(Turn(float(times[0]), float(times[1]), said), tokens.line))

    try:
        if CHRONOLOGICAL in text[:100]:
            headings = [tokens.take(4)[:2] for _ in range(int(tokens.take(4)[3]))]
            while tokens.left:
                read_entry(*headings[int(tokens.take(1)[0]) - 1])
        else:
            tokens.take(5)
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
    """line: that of the last one that was taken."""

    def __init__(self, text: str) -> None:
        self.left, self.line = list(self._with_lines(text))[::-1], 1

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
            line, done = line + text.count("\n", done, found.start()), found.start()
            if found[1] is not None or found[2]:
                yield found[2] or " ".join(found[1].replace('""', '"').split()), line
