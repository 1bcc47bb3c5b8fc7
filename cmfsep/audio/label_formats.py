"""The forms that labels come in: tables, RTTM, subtitles, TextGrids and our transcripts (docs/labels.md)."""

import html
import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from cmfsep.errors import CmfsepError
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
_PARAGRAPH = re.compile(r"\s*\[([\d:.,]+) *[-–] *([\d:.,]+)\]\s*([^:]*):")
_CUE = re.compile(r"\s*([\d:.,]+)\s*-->\s*([\d:.,]+)")
# How a cue names its talker: by a voice tag, before a colon, or in brackets. A dash starts a second one's.
_NAMINGS = [
    re.compile(pattern)
    for pattern in (
        r"<v(?:\.[^\s>]*)?\s+([^>]+)>",
        r"(?:\A(?:-|>>)?|\n(?:-|>>))\s*[\[(]?([^:：\n\[\]()]{1,80}?)[\])]? ?(?::(?!\S)|：)",
        r"\A[\[(]([^\n\[\]()]{1,80})[\])]\s*\S",
    )
]
_MARKUP = re.compile(r"</?(?:[biuc]|font|lang|\d)[^<>]*>|\{\\[^{}]*\}")
# Praat reads only strings and numbers that stand alone, so its long and its short form are alike.
_PRAAT = re.compile(r'"((?:[^"]|"")*)"|![^\n]*|(?<!\S)(-?\d+\.?\d*(?:e[-+]?\d+)?)(?!\S)', re.IGNORECASE)
_PAUSES = ("", "sil", "sp", "silent", "silence", "<sil>", "<p>", "<p:>", "_", "#")


class Mark(NamedTuple):
    """One label. One that names nobody, or has no length, marks no turn."""

    turn: Turn
    line: int
    recording: str = ""  # only RTTM says
    kind: str = "turn"  # or "unscored", or "nameless" for a cue among others that have names


class Malformed(CmfsepError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def parse_marks(lines: list[str]) -> Iterator[Mark]:
    """The content decides the format."""
    text = "".join(lines)
    if "ooTextFile" in text[:100]:
        return _text_grid(text)
    if re.match(r"\s*\[\s*[{\]]", text):
        return _json(text)
    return _cues(lines) if any(map(_CUE.match, lines)) else _rows(lines)


def _rows(lines: list[str]) -> Iterator[Mark]:
    column = 2
    for number, line in enumerate(lines, 1):
        words = line.split()
        if not words or _NO_TURN.match(line) or words[0].upper() in _OTHER_RTTM:
            continue
        if _HEADING.match(line):
            column = next((n for n, cell in enumerate(_cells(line)) if n > 1 and _WHO.fullmatch(cell)), 2)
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
    if paragraph := _PARAGRAPH.match(line):
        cells, column = [part.strip() for part in paragraph.groups()], 2
    else:
        cells = _cells(line)
        cells = cells if column > 2 else [cell for cell in cells if cell]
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


def _cues(lines: list[str]) -> Iterator[Mark]:
    """SubRip's and WebVTT's. All name their talkers in one way, or are only names."""
    cues = []
    places = [(n, found) for n, line in enumerate(lines) if (found := _CUE.match(line))]
    for (at, found), following in zip(places, [*(n for n, _ in places[1:]), len(lines)], strict=True):
        start, end = map(parse_time, found.groups())
        if start is None or end is None:
            raise Malformed(at + 1, f"starts {found[0].strip()[:40]!r}; expected times as in 00:01:02,500")
        body = [*map(str.strip, takewhile(str.strip, lines[at + 1 : following]))]
        if at + 1 + len(body) == following < len(lines) and body and body[-1].isdigit():
            body.pop()  # the next one's number, where the blank line was lost
        cues.append((at + 1, start, end, _MARKUP.sub("", "\n".join(body))))
    naming = next(
        (way for way in _NAMINGS if 2 * sum(bool(way.search(cue[3])) for cue in cues) > len(cues)), None
    )
    spoken = [cue for cue in cues if len(cue[3].split()) > 4 or re.search(r"[?!,]|\w{3}\.$", cue[3])]
    if not naming and 3 * len(spoken) > len(cues):
        raise Malformed(spoken[0][0], "has words but names no talker; start each cue with NAME and a colon")
    for line, start, end, text in cues:
        names = [
            " ".join(html.unescape(name).split()) for name in (naming.findall(text) if naming else [text])
        ]
        for name in dict.fromkeys(names):
            yield Mark(Turn(start, end, name), line)
        if not names:
            yield Mark(Turn(start, end, ""), line, kind="nameless")


def _text_grid(text: str) -> Iterator[Mark]:
    """Each tier of intervals is a talker's. In one that is alone, or is named so, the texts are the names."""
    tokens, line, done = [], 1, 0
    for found in _PRAAT.finditer(text):
        line, done = line + text.count("\n", done, found.start()), found.start()
        if found[1] is not None or found[2]:
            tokens.append((found[2] or " ".join(found[1].replace('""', '"').split()), line))
    tiers: dict[str, list[Mark]] = {}
    words = iter(tokens[5:])
    try:
        for (kind, _), (tier, _), _, _, (count, _) in zip(*[words] * 5, strict=True):
            for _ in range(int(count)):
                *times, (said, line) = [next(words) for _ in range(2 + (kind == "IntervalTier"))]
                if len(times) == 2 and said.lower() not in _PAUSES:
                    tiers.setdefault(tier, []).append(
                        Mark(Turn(float(times[0][0]), float(times[1][0]), said), line)
                    )
    except (ValueError, StopIteration):
        raise Malformed(line, "is not as in a TextGrid; save it from Praat again, as a text file") from None
    listing = [
        marks for tier, marks in tiers.items() if re.fullmatch(r"(speaker|talker)s?|turns", tier.lower())
    ]
    if len(tiers) == 1:
        names = [mark.turn.name for mark in next(iter(tiers.values()))]
        if 1 < len({*names}) < len(names) and max(len(name.split()) for name in names) < 4:
            listing = [*tiers.values()]
    if listing:
        yield from listing[0]
        return
    for tier, marks in tiers.items():
        talker, _, level = tier.rpartition(" - ")  # as forced aligners name them
        if not (talker and level == "phones"):
            name = talker if talker and level == "words" else tier
            yield from (mark._replace(turn=mark.turn._replace(name=name)) for mark in marks)


def _json(text: str) -> Iterator[Mark]:
    try:
        rows = json.loads(text)
    except json.JSONDecodeError as error:
        raise Malformed(error.lineno, f"is not JSON ({error.msg}); correct it") from None
    except RecursionError:
        raise Malformed(1, "is not a list of lines, as in transcript.json") from None
    for line, row in enumerate(rows, 2):  # we write a line for each
        try:
            start, end = (parse_time(str(row[key])) for key in ("start", "end"))
            if start is None or end is None or not isinstance(row["talker"], str):
                raise TypeError
        except (KeyError, TypeError):
            raise Malformed(line, "lacks a start, an end or a talker, as in transcript.json") from None
        yield Mark(Turn(start, end, row["talker"].strip()), line)
