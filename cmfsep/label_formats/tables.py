"""Audacity's labels, tables from spreadsheets, and RTTM."""

import re
from collections.abc import Iterator
from itertools import takewhile

from cmfsep.label_formats.marks import Malformed, Mark, examples, is_sentence
from cmfsep.system.text import parse_time, unquote
from cmfsep.turns import Turn

# A comment but no spreadsheet's error, or the frequencies of a spectral selection, under its label.
_NO_TURN = re.compile(r'\s*(#(?![A-Z/0]+[!?]|N/A|#+\t)|;|"?\\)')
_HEADING = re.compile(r'\s*"?(start|begin|onset)(\b|_)', re.IGNORECASE)
_WHO = re.compile(r"(speaker|talker|name|label)([ _]?(name|id))?", re.IGNORECASE)
# What else NIST's format can hold, none of which is a turn.
_OTHER_RTTM = frozenset(
    {"SPKR-INFO", "SEGMENT", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"}
    | {"FILLER", "EDIT", "IP", "SU", "CB", "A/P"}
)
_BLANKS = ("<na>", "na", "-")  # RTTM's empty fields
_LENGTH = re.compile(r"\d*([.,:]\d+)+")


def parse(lines: list[str]) -> list[Mark]:
    marks = list(_rows(lines))
    named = [mark for mark in marks if mark.turn.start < mark.turn.end and not mark.recording]
    names = [mark.turn.name for mark in named]
    unlike_names = [name for name in names if is_sentence(name) or _LENGTH.fullmatch(name)]
    if len(set(unlike_names)) > 1 and 2 * len(unlike_names) > len(names):
        raise Malformed(
            named[0].line,
            f"has {examples(unlike_names)} where the talkers' names are expected; "
            "put those in the third column, or in one that is headed Speaker",
        )
    return marks


def _name_column(heading: str, number: int) -> int:
    cells = _cells(heading)
    if columns := [n for n, cell in enumerate(cells) if n > 1 and _WHO.fullmatch(cell)]:
        return columns[0]
    if len([cell for cell in cells if cell]) > 3:
        raise Malformed(
            number, f"has the columns {examples(cells[2:])} after the times; head the talkers' names Speaker"
        )
    return 2


def _rows(lines: list[str]) -> Iterator[Mark]:
    column = 2
    for number, line in enumerate(lines, 1):
        words = line.split()
        if not words or _NO_TURN.match(line) or words[0].upper() in _OTHER_RTTM:
            continue
        if _HEADING.match(line):
            column = _name_column(line, number)
        elif words[0].upper() in ("SPEAKER", "NOSCORE"):
            yield _rttm(words, number)
        else:
            yield Mark(_row(line, number, column), number)


def _cells(line: str) -> list[str]:
    """People type spaces for the tabs, and spreadsheets add quotes."""
    cells = line.strip().split("\t")
    if sum(bool(cell.strip()) for cell in cells) < 3:
        cells = line.split(maxsplit=2)
    return [unquote(" ".join(cell.split())) for cell in cells if cell.strip() or len(cells) > 3]


def _row(line: str, number: int, column: int) -> Turn:
    cells = [cell for cell in _cells(line) if cell or column > 2]
    first, second, name = ((cells + [""] * column)[n] for n in (0, 1, column))
    start, end = parse_time(first), parse_time(second)
    if start is not None and end is None and line.rstrip().count("\t") == 1 and not second[:1].isdigit():
        return Turn(start, start, second)  # a point
    if start is None or end is None:
        raise Malformed(
            number,
            f"starts {' '.join(line.split())[:40]!r}; expected a start, an end and a name with tabs between, "
            "as Audacity exports labels, or RTTM, subtitles or a TextGrid",
        )
    return Turn(start, end, name)


def _rttm(words: list[str], number: int) -> Mark:
    """The times are found by the two empty fields after them, because names hold spaces and numbers."""
    times, blank = [parse_time(word.rstrip("*")) for word in words], [w.lower() in _BLANKS for w in words]
    places = [
        at for at in range(3, len(words) - 3) if None not in times[at : at + 2] and times[at + 2] is None
    ]
    if not places:
        raise Malformed(
            number, "is not a line of RTTM; expected SPEAKER RECORDING 1 START LENGTH <NA> <NA> NAME"
        )
    at = max(places, key=lambda at: blank[at + 2] + blank[at + 3])
    name = [*words[at + 4 : at + 5], *takewhile(lambda word: word.lower() not in _BLANKS, words[at + 5 :])]
    while len(name) > 1 and re.fullmatch(r"-?\d*\.\d+", name[-1]):  # a confidence, or a time
        name.pop()
    start, length = times[at] or 0.0, times[at + 1] or 0.0
    kind, who = "turn" if words[0].upper() == "SPEAKER" else "unscored", " ".join(name).removeprefix("<NA>")
    return Mark(Turn(start, round(start + length, 9), who), number, "_".join(words[1 : at - 1]), kind)
