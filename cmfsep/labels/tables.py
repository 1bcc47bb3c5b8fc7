"""Audacity's labels, tables from spreadsheets, and RTTM."""

import csv
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from cmfsep.labels.marks import Malformed, Mark, examples
from cmfsep.labels.names import BRACKETED, is_speech, recur
from cmfsep.system.text import parse_time, unquote
from cmfsep.turns import Turn

SPEECH_SHARE = 1 / 3  # If more of the labels than this read like speech, the column holds words.

# This finds a comment, or the frequencies under Audacity's label of a spectral selection.
# A spreadsheet's error, such as #REF!, is no comment, and nor is a column that is headed #.
_NO_TURN = re.compile(r'\s*(#(?![A-Z/0]+[!?]|N/A|#*[\t,;])|;|"?\\)')
_START = re.compile(r"(start|begin|onset|tmin)(\b|_|time)", re.IGNORECASE)
_END = re.compile(r"(end|stop|offset|tmax)(\b|_|time)", re.IGNORECASE)
_DURATION = re.compile(r"(duration|dur|length)(\b|_)", re.IGNORECASE)
_TALKER = re.compile(r"(speaker|talker|who|person|participant)([ _]?(name|id|label))?$", re.IGNORECASE)
_LABEL = re.compile(r"(name|label)([ _]?(name|id))?$", re.IGNORECASE)
_WORDS = re.compile(r"(text|words?|transcript|transcription|sentence)$", re.IGNORECASE)
# NIST's format can also hold these kinds of line, none of which is a turn.
_OTHER_RTTM = frozenset(
    {"SPKR-INFO", "SEGMENT", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"}
    | {"FILLER", "EDIT", "IP", "SU", "CB", "A/P"}
)
_BLANKS = ("<na>", "na", "-")  # RTTM writes an empty field so.
_FRACTIONAL = re.compile(r"\d*([.,:]\d+)+")


class _Columns(NamedTuple):
    """Where a row has each value, from 0. has_lengths: the `end` column holds lengths instead."""

    start: int = 0
    end: int = 1
    name: int = 2
    has_lengths: bool = False
    delimiter: str = "\t"


def parse(lines: list[str]) -> list[Mark]:
    marks = list(_rows(lines))
    labels = [mark for mark in marks if mark.turn.start < mark.turn.end and not mark.recording]
    _check_names(labels)
    # Among plain names, one in brackets is a sound, such as [laughs].
    sounds = {mark for mark in labels if BRACKETED.fullmatch(mark.turn.name)}
    if len(sounds) == len(labels):
        return marks
    return [mark.nameless() if mark in sounds else mark for mark in marks]


def _check_names(labels: list[Mark]) -> None:
    """Refuse a column that holds lengths, scores or words."""
    names = [mark.turn.name for mark in labels]
    if all(_is_its_own_length(mark.turn) for mark in labels):
        unlike_names = names
    else:
        unlike_names = list(filter(_FRACTIONAL.fullmatch, names))
    if not recur(names):
        unlike_names += filter(is_speech, names)
    if len(set(unlike_names)) > 1 and len(unlike_names) > SPEECH_SHARE * len(names):
        raise Malformed(
            labels[0].line,
            f"has {examples(unlike_names)} where the talkers' names are expected; "
            "put those in the third column, or in one that is headed Speaker",
        )


def _is_its_own_length(turn: Turn) -> bool:
    return parse_time(turn.name) == round(turn.end - turn.start, 3)


def _rows(lines: list[str]) -> Iterator[Mark]:
    columns = _Columns()
    for number, line in enumerate(lines, 1):
        words = line.split()
        is_empty = not line.replace(columns.delimiter, "").strip()
        if is_empty or _NO_TURN.match(line) or words[0].upper() in _OTHER_RTTM:
            continue
        if headed := _heading(line, number):
            columns = headed
        elif words[0].upper() in ("SPEAKER", "NOSCORE") and columns.name != 0:
            yield _rttm(words, number)
        else:
            yield Mark(_row(line, number, columns), number)


def _heading(line: str, number: int) -> _Columns | None:
    """The columns that this row announces, or None if it is no heading."""
    delimiter = next((each for each in "\t;," if each in line), "\t")
    cells = _cells(line, delimiter)

    def find(*patterns: re.Pattern[str]) -> int | None:
        return next((n for pattern in patterns for n, cell in enumerate(cells) if pattern.match(cell)), None)

    start, end, name = find(_START), find(_END, _DURATION), find(_TALKER, _LABEL)
    if start is None or (start > 0 and None in (end, name)) or _FRACTIONAL.search(cells[start]):
        return None
    if "\t" not in line and delimiter == "\t":
        return _Columns()  # Spaces cannot tell the columns of a heading from its words.
    end = start + 1 if end is None else end
    if name is None:
        rest = list(filter(None, cells[2:]))
        if len(rest) > 1 or any(_WORDS.match(cell) or _DURATION.match(cell) for cell in rest):
            raise Malformed(
                number, f"has the columns {examples(rest)} after the times; head the talkers' names Speaker"
            )
        name = 2
    return _Columns(start, end, name, has_lengths=end == find(_DURATION), delimiter=delimiter)


def _cells(line: str, delimiter: str) -> list[str]:
    """A row's cells, without the quotes that spreadsheets add."""
    cells = line.split("\t") if delimiter == "\t" else next(csv.reader([line[:4096]], delimiter=delimiter))
    return [unquote(" ".join(cell.split())) for cell in cells]


def _typed_cells(line: str) -> list[str]:
    """People type spaces for the tabs, or several tabs for one."""
    cells = list(filter(None, _cells(line, "\t")))
    if len(cells) >= 3:
        return cells
    return [unquote(" ".join(cell.split())) for cell in line.split(maxsplit=2)]


def _row(line: str, number: int, columns: _Columns) -> Turn:
    cells = _typed_cells(line) if columns == _Columns() else _cells(line, columns.delimiter)
    first, second, name = (
        cells[n] if n < len(cells) else "" for n in (columns.start, columns.end, columns.name)
    )
    start, end = parse_time(first), parse_time(second)
    is_point = end is None and line.rstrip().count("\t") == 1 and not second[:1].isdigit()
    if start is not None and is_point:
        return Turn(start, start, second)
    if start is None or end is None:
        raise Malformed(
            number,
            f"starts {' '.join(line.split())[:40]!r}; expected a start, an end and a name with tabs between, "
            "a table headed Start, End and Speaker, or RTTM, SubRip, WebVTT or a TextGrid",
        )
    return Turn(start, round(start + end, 9) if columns.has_lengths else end, name)


def _rttm(words: list[str], number: int) -> Mark:
    """The times are found by the two empty fields after them, because names hold spaces and numbers."""
    times = [parse_time(word.rstrip("*")) for word in words]
    # The start and the length are two numbers that no third follows.
    places = [
        at for at in range(3, len(words) - 3) if None not in times[at : at + 2] and times[at + 2] is None
    ]
    if not places:
        raise Malformed(
            number, "is not a line of RTTM; expected SPEAKER RECORDING 1 START LENGTH <NA> <NA> NAME"
        )
    at = max(places, key=lambda at: sum(word.lower() in _BLANKS for word in words[at + 2 : at + 4]))
    name = [*words[at + 4 : at + 5], *takewhile(lambda word: word.lower() not in _BLANKS, words[at + 5 :])]
    # A decimal number after the name is a confidence or a time.
    while len(name) > 1 and re.fullmatch(r"-?\d*\.\d+", name[-1]):
        name.pop()
    start, length = times[at] or 0.0, times[at + 1] or 0.0
    turn = Turn(start, round(start + length, 9), " ".join(name).removeprefix("<NA>"))
    recording = "_".join(words[1 : at - 1])
    return Mark(turn, number, recording, "turn" if words[0].upper() == "SPEAKER" else "unscored")
