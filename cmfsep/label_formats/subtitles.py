"""SubRip and WebVTT. All of a file's cues name their talkers in one way, or are only names."""

import html
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

from cmfsep.label_formats.marks import Malformed, Mark, are_names, examples, is_sentence, is_written_as_a_name
from cmfsep.system.text import parse_time
from cmfsep.turns import Turn

TIMING = re.compile(r"\s*(-?\d[^\s>]*?)\s*-->\s*(\S*)")
DIRECTION_MARKS = dict.fromkeys(map(ord, "\u200e\u200f\u202a\u202b\u202c"))  # for str.translate, to drop them

# Each finds a talker's name before their words. A dash or >> starts a second talker's row.
_VOICE_TAG = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]+)>")
_BEFORE_COLON = re.compile(r"(?:\A(?:-|>>)?|\n(?:-|>>))\s*([^:：\n]{1,200}?) ?(?::(?!\S)|：)")
_IN_BRACKETS = re.compile(r"\A[\[(]([^\n\[\]()]{1,200})[\])]")
_BRACKETED = re.compile(r"[\[(]([^\[\]()]*)[\])]")
_MARKUP = re.compile(r"</?(?:[biuc]|font|lang|\d)[^<>]*>|</v>|\{\\[^{}]*\}")
_FRACTION = re.compile(r"[.,](\d+)$")


class Cue(NamedTuple):
    line: int
    start: float
    end: float
    body: str


def parse(lines: list[str]) -> Iterator[Mark]:
    cues = _cues(lines)
    ways = (_VOICE_TAG, _any_name), (_BEFORE_COLON, _names_before_colons), (_IN_BRACKETS, _names_in_brackets)
    for pattern, names_among in ways:
        found = [_name(each) for cue in cues for each in pattern.finditer(cue.body)]
        names = names_among(found, cues)
        if 2 * sum(name in names for name in found) > len(cues):
            return (mark for cue in cues for mark in _marks(cue, pattern, names))
    return _only_names(cues)


def _cues(lines: list[str]) -> list[Cue]:
    timings = [(n, found) for n, line in enumerate(lines) if (found := TIMING.match(line))]
    read_time = _time_reader([time for _, found in timings for time in found.groups()])
    cues = []
    for (at, found), following in zip(timings, [*(n for n, _ in timings[1:]), len(lines)], strict=True):
        start, end = map(read_time, found.groups())
        if start is None or end is None:
            raise Malformed(at + 1, f"starts {found[0].strip()[:40]!r}; expected times as in 00:01:02,500")
        rows = [row.strip() for row in takewhile(str.strip, lines[at + 1 : following])]
        if at + 1 + len(rows) == following < len(lines) and rows and rows[-1].isdigit():
            rows.pop()  # It is the next cue's number, where the blank line was lost.
        cues.append(Cue(at + 1, start, end, _MARKUP.sub("", "\n".join(rows)).translate(DIRECTION_MARKS)))
    return cues


def _time_reader(times: list[str]) -> Callable[[str], float | None]:
    """Teams writes 3.090 s as 3.90. Such a file has fractions that end in 0, and none that starts so."""
    fractions = [found[1] for time in times if (found := _FRACTION.search(time)) and found[1] != "0"]
    counts_milliseconds = (
        any(len(digits) == 3 for digits in fractions)
        and any(digits.endswith("0") for digits in fractions)
        and not any(digits.startswith("0") for digits in fractions)
    )

    def read(time: str) -> float | None:
        if counts_milliseconds:
            time = _FRACTION.sub(lambda found: f".{found[1]:0>3}", time)
        seconds = parse_time(time.removeprefix("-"))
        return -seconds if seconds and time.startswith("-") else seconds

    return read


def _name(found: re.Match[str]) -> str:
    name = " ".join(html.unescape(found[1]).split())
    return bare[1] if (bare := _BRACKETED.fullmatch(name)) else name


def _any_name(found: list[str], _: list[Cue]) -> set[str]:
    return set(found)


def _names_before_colons(found: list[str], cues: list[Cue]) -> set[str]:
    """A sentence may hold a colon too. What comes before it is then seen once, and is unlike a name."""
    counts = Counter(found)
    names = {name for name in counts if counts[name] > 1 or is_written_as_a_name(name)}
    # Names in lower case are taken if they are short, and not the exception among longer-standing ones.
    if not any(counts[name] > 1 and is_written_as_a_name(name) for name in names):
        names |= {
            name for name in counts if len(name.split()) <= 2 and name.isascii() and not is_sentence(name)
        }
    for name in sorted(names):
        if (bare := _BRACKETED.sub("", name).strip()) != name and bare in names:
            raise Malformed(
                next(cue.line for cue in cues if name.split()[-1] in cue.body),
                f"has {name!r}, and other cues {bare!r}; spell them alike, or rename one",
            )
    return names


def _names_in_brackets(found: list[str], cues: list[Cue]) -> set[str]:
    """Captions put sounds in brackets too. Those are in lower case, or stand alone somewhere."""
    alone = {_name(each) for cue in cues if (each := _IN_BRACKETS.fullmatch(cue.body))}
    return {name for name in found if name not in alone and (not name.islower() or name[-1].isdigit())}


def _marks(cue: Cue, pattern: re.Pattern[str], names: set[str]) -> Iterator[Mark]:
    named = [found for found in pattern.finditer(cue.body) if _name(found) in names]
    if not named:
        yield Mark(Turn(cue.start, cue.end, ""), cue.line, kind="nameless", text=_words(cue.body))
    for found, following in zip(named, [*(each.start() for each in named[1:]), None], strict=False):
        yield Mark(
            Turn(cue.start, cue.end, _name(found)), cue.line, text=_words(cue.body[found.end() : following])
        )


def _words(body: str) -> str:
    """Chinese and Japanese rows are broken with no space between them."""
    return " ".join(html.unescape(re.sub(r"(?<=[\u3000-\u9fff，？！])\n", "", body)).split())


def _only_names(cues: list[Cue]) -> Iterator[Mark]:
    names = [" ".join(html.unescape(cue.body).split()) for cue in cues]
    spoken = [name for name in names if name and not _BRACKETED.fullmatch(name)]
    if not spoken or not are_names(spoken):
        raise Malformed(
            cues[0].line,
            f"has words but names no talker, as in {examples(spoken or names)}; "
            "start each cue with NAME and a colon",
        )
    for cue, name in zip(cues, names, strict=True):
        is_name = bool(name) and not _BRACKETED.fullmatch(name) and not is_sentence(name)
        yield Mark(
            Turn(cue.start, cue.end, name if is_name else ""),
            cue.line,
            kind="turn" if is_name else "nameless",
        )
