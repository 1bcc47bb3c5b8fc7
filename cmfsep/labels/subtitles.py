"""SubRip and WebVTT. All of a file's cues name their talkers in one way, or are only names."""

import html
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from cmfsep.labels.marks import Malformed, Mark, examples
from cmfsep.labels.names import (
    BRACKETED,
    are_names,
    has_case,
    is_full_name,
    is_sound,
    is_speech,
    is_written_as_a_name,
)
from cmfsep.lines import UNSPACED, without_direction_marks
from cmfsep.system.text import parse_time
from cmfsep.turns import Turn

TIMING = re.compile(r"\s*(-?\d[^\s>]*?)\s*-->\s*(\S*)")
FREQUENT_SHARE = 0.1  # What starts this share of the cues is a name, even if it reads like speech.

_MISTYPED_TIMING = re.compile(r":\d+[.,]\d+\s*\S{1,3}\s*\d+:\d+")
_FRACTION = re.compile(r"[.,](\d+)$")
_COMMENT = re.compile(r"(NOTE|STYLE|REGION)(\s|$)")
_LINE_BREAK = re.compile(r"<br ?/?>")
_MARKUP = re.compile(r"</?(?:[biuc]|font|lang|ruby|rt)(?:[. ][^<>]*)?>|<[\d:.]+>|</v>|<v ?>|\{\\[^{}]*\}")

# Each of these finds a talker's name before their words. A dash or >> starts a second talker's row.
_DASH = r"(?:[-–]|>>|&gt;&gt;)"
_VOICE_TAG = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]+)>")
_IN_BRACKETS = re.compile(rf"(?:\A{_DASH}?|\n{_DASH}) *[\[(]([^\n\[\]()]{{1,200}})[\])]")
_KNOWN_IN_BRACKETS = re.compile(rf"(?:\A|\n){_DASH}? *[\[(]([^\n\[\]()]{{1,200}})[\])]")
_BEFORE_COLON = re.compile(rf"(?:\A{_DASH}?|\n{_DASH})\s*([^:：\n]{{1,200}}?) ?(?::(?!\S)|：)")
# A name that is known needs no space after its colon. It needs no dash if a sentence ends above it or
# starts after it, as otherwise it may be a word of a sentence that was wrapped.
_KNOWN_BEFORE_COLON = re.compile(
    rf"(?:\A{_DASH}?|\n{_DASH}|(?<=[.?!。？！])\n|\n(?![^:\n]*: *[a-z]))\s*([^:：\n]{{1,200}}?) ?[:：]"
)


class _Subtitle(NamedTuple):
    line: int
    start: float
    end: float
    body: str

    def mark(self, name: str, text: str = "") -> Mark:
        mark = Mark(Turn(self.start, self.end, name), self.line, text=_words(text))
        return mark if name else mark.nameless()


def parse(lines: list[str]) -> list[Mark]:
    cues = _read_cues(lines)
    for pattern, find_names in (
        (_VOICE_TAG, _names_in_tags),
        (_KNOWN_BEFORE_COLON, _names_before_colons),
        (_KNOWN_IN_BRACKETS, _names_in_brackets),
    ):
        if names := find_names(cues):
            return [mark for cue in cues for mark in _marks(cue, pattern, names)]
    return _only_names(cues)


def _read_cues(lines: list[str]) -> list[_Subtitle]:
    timings = {}
    for at, line in enumerate(lines):
        if found := TIMING.match(line):
            timings[at] = found
        elif _MISTYPED_TIMING.search(_MARKUP.sub("", line)):
            raise _bad_times(at + 1, line)
    read_time = _time_reader([time for found in timings.values() for time in found.groups()])
    cues = []
    for at, following in pairwise([*timings, len(lines)]):
        start, end = map(read_time, timings[at].groups())
        if start is None or end is None:
            raise _bad_times(at + 1, lines[at])
        body = _body(lines[at + 1 : following], is_last=following == len(lines))
        cues.append(_Subtitle(at + 1, start, end, body))
    return cues


def _bad_times(number: int, line: str) -> Malformed:
    return Malformed(
        number, f"starts {line.strip()[:40]!r}; expected times as in 00:01:02,500 --> 00:01:04,000"
    )


def _body(lines: list[str], *, is_last: bool) -> str:
    """A cue's text, from all the lines up to the next cue's times. An editor may leave blank ones in it."""
    first, *later = re.split(r"\n\s*\n", "\n" + "".join(lines))
    if not is_last:
        # The next cue's identifier stands above its times. A number is one even if a blank line is astray.
        if not later:
            first = re.sub(r"\n *\d+\s*\Z", "", first)
        elif later[-1]:
            later.pop()
        elif len(later) > 1 and later[-2].strip().isdigit():
            del later[-2:]
    blocks = [first, *(block for block in later if not _COMMENT.match(block))]
    text = _LINE_BREAK.sub("\n", "\n".join(blocks))
    text = without_direction_marks(_MARKUP.sub("", text))
    return re.sub(r"\n\s+", "\n", text).strip()


def _time_reader(times: list[str]) -> Callable[[str], float | None]:
    """Teams drops leading zeros, and writes 3.090 s as 3.90. The file's other fractions give that away."""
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
    # A call's names are chosen by its guests, as in "Anna (she/her)", and have to name files.
    name = re.sub(r"[/|*]", "-", " ".join(html.unescape(found[1]).split()))
    return bare[1] if (bare := BRACKETED.fullmatch(name)) else name


def _candidates(pattern: re.Pattern[str], cues: list[_Subtitle]) -> Counter[str]:
    return Counter(_name(found) for cue in cues for found in pattern.finditer(cue.body))


def _names_in_tags(cues: list[_Subtitle]) -> set[str]:
    return set(_candidates(_VOICE_TAG, cues))


def _names_before_colons(cues: list[_Subtitle]) -> set[str]:
    """A sentence may hold a colon too. What comes before it is then rare, and is unlike a name."""
    counts = _candidates(_BEFORE_COLON, cues)

    def is_possible(name: str) -> bool:
        is_frequent = counts[name] >= FREQUENT_SHARE * len(cues)
        return not is_speech(name) or (counts[name] > 1 and (is_frequent or is_full_name(name)))

    possible = set(filter(is_possible, counts))
    recurring = {name for name in possible if counts[name] > 1}
    if not _is_convention(counts, possible, cues):
        return set()
    names = recurring | set(filter(is_written_as_a_name, possible))
    # A name in lower case that comes once is taken if it is short, and the usual names have no capitals.
    if all(name.islower() or not has_case(name) for name in recurring):
        names |= {name for name in possible if len(name.split()) <= 2}
    for name in sorted(names):
        bare = BRACKETED.sub("", name).strip()
        if bare != name and bare in names:
            line = next(cue.line for cue in cues if name in _candidates(_BEFORE_COLON, [cue]))
            raise Malformed(line, f"has {name!r}, and other cues {bare!r}; spell them alike, or rename one")
    return names


def _names_in_brackets(cues: list[_Subtitle]) -> set[str]:
    """Captions put sounds in brackets too. Those are well known, in lower case, or alone in some cue."""
    counts = _candidates(_IN_BRACKETS, cues)
    alone = {_name(found) for cue in cues if (found := _IN_BRACKETS.fullmatch(cue.body))}
    names = {name for name in counts if name not in alone and not is_sound(name)}
    name_every_cue = sum(counts[name] for name in names) >= len(cues)
    if not (name_every_cue and all(name.islower() for name in names)):
        names = {name for name in names if not name.islower() or name[-1].isdigit()}
    return names if _is_convention(counts, names, cues) else set()


def _is_convention(counts: Counter[str], names: set[str], cues: list[_Subtitle]) -> bool:
    """Whether most cues have one of these names, or two recur, as if only changes of talker are marked."""
    if sum(counts[name] for name in names) > len(cues) / 2:
        return True
    return sum(counts[name] > 1 and is_written_as_a_name(name) for name in names) > 1


def _marks(cue: _Subtitle, pattern: re.Pattern[str], names: set[str]) -> Iterator[Mark]:
    """One for each name in the cue, and a nameless one for any words before the first."""
    named = [found for found in pattern.finditer(cue.body) if _name(found) in names]
    edges = [*(found.start() for found in named), len(cue.body)]
    before = cue.body[: edges[0]]
    if not named or re.search(r"\w", before):
        yield cue.mark("", before)
    for found, end in zip(named, edges[1:], strict=True):
        yield cue.mark(_name(found), cue.body[found.end() : end])


def _words(body: str) -> str:
    """Chinese, Japanese and Thai rows are broken with no space between them."""
    joined = re.sub(rf"(?<=[{UNSPACED}])\n(?=[{UNSPACED}])", "", body)
    return " ".join(html.unescape(joined).split())


def _only_names(cues: list[_Subtitle]) -> list[Mark]:
    """Take each cue's whole text for a name, or refuse the file as plain captions."""
    texts = [" ".join(html.unescape(cue.body).split()) for cue in cues]
    spoken = [text for text in texts if text and not BRACKETED.fullmatch(text)]
    if not spoken or not are_names(spoken):
        raise Malformed(
            cues[0].line,
            f"has words but names no talker, as in {examples(spoken or texts)}; "
            "start each cue with NAME and a colon",
        )
    names = {text for text in spoken if not is_speech(text)}
    return [cue.mark(text if text in names else "") for cue, text in zip(cues, texts, strict=True)]
