"""Who speaks when, in files: RTTM, and the labels that Audacity exports (see docs/labels.md)."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from cmfsep.errors import CmfsepError
from cmfsep.system.paths import StrPath, input_name, name_fault, name_key
from cmfsep.system.text import parse_time, read_lines, unquote
from cmfsep.turns import Turn

SLACK = 0.5  # seconds by which a label may overhang the recording, as rounded and padded ones do
RTTM, AUDACITY = ".rttm", ".txt"
TURNS = "turns"  # the name of the files that separating writes

# A comment, a heading, or the frequencies of a spectral selection, which Audacity writes under its label.
_NO_TURN = re.compile(r'\s*(#[#\s]|;;|"?\\|"?start\b)', re.IGNORECASE)
# What else NIST's format can hold, none of which is a turn.
_OTHER_RTTM = frozenset(
    {"SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"}
    | {"FILLER", "EDIT", "IP", "SU", "CB", "A/P"}
)


class Mark(NamedTuple):
    """One line of a label file."""

    turn: Turn
    line: int
    recording: str  # empty in Audacity's format, which does not say


@dataclass(frozen=True)
class Labels:
    """A label file, or the part of it that is about one recording."""

    file: str
    marks: Sequence[Mark]

    @property
    def names(self) -> list[str]:
        """The talkers, by first appearance."""
        return list(dict.fromkeys(turn.name for turn in self.turns()))

    @property
    def notes(self) -> list[str]:
        """What a user should be told of this file."""
        points = [mark.line for mark in self.marks if mark.turn.start == mark.turn.end]
        if not points:
            return []
        more = f" (and {len(points) - 1} more)" if len(points) > 1 else ""
        return [f"{self.file}, line {points[0]}{more}: a label of no length marks no turn, and was left out"]

    def by_recording(self) -> dict[str, "Labels"]:
        """The parts of an RTTM, by the name in its second field. Audacity's labels are all under ""."""
        groups: dict[str, list[Mark]] = {}
        for mark in self.marks:
            groups.setdefault(mark.recording, []).append(mark)
        return {name: replace(self, marks=marks) for name, marks in groups.items()}

    def turns(self, duration: float = math.inf) -> list[Turn]:
        """The turns by start, cut to a recording of so many seconds. One far outside it is refused."""
        turns, heard = [], {mark.turn.name for mark in self._stretches() if mark.turn.start < duration}
        for (start, end, name), line, _ in self._stretches():
            if end > duration + SLACK or name not in heard:
                raise CmfsepError(
                    f"{self.file}, line {line}: ends at {end:g} s, past the end of the recording at "
                    f"{duration:.3f} s; expected this recording's labels, in seconds"
                )
            if max(start, 0) < min(end, duration):
                turns.append(Turn(max(start, 0.0), min(end, duration), name))
        return sorted(turns, key=lambda turn: turn.start)

    def check_names(self, sources: Iterable[str] = (), reserved: Mapping[str, str] = {}) -> None:
        """Refuse a label that cannot name a file, or whose file would be another's.

        sources: names that a label may repeat exactly. reserved: names that it may not, and what has them.
        """
        known = {name_key(name): (name, "the bases") for name in sources}
        owners = {name_key(name): owner for name, owner in reserved.items()}
        for (*_, name), line, _ in self._stretches():
            if fault := name_fault(name):
                raise CmfsepError(f"{self.file}, line {line}: the label {name!r} {fault}; rename it")
            if owner := owners.get(name_key(name)):
                raise CmfsepError(
                    f"{self.file}, line {line}: the label {name!r} is {owner}'s name; rename it"
                )
            first, where = known.setdefault(name_key(name), (name, f"line {line}"))
            if first != name:
                raise CmfsepError(
                    f"{self.file}, line {line}: the label {name!r} would share a file with {first!r} of "
                    f"{where}; spell them alike if they are one talker, or rename one"
                )

    def _stretches(self) -> Iterable[Mark]:
        return (mark for mark in self.marks if mark.turn.start < mark.turn.end)


def read_labels(path: StrPath) -> Labels:
    """Read either format, whatever the file is called. "-" is standard input."""
    file, marks = input_name(path), []
    for number, line in enumerate(read_lines(path), 1):
        line = unicodedata.normalize("NFC", line)
        words = line.split()
        if not words or _NO_TURN.match(line) or words[0].upper() in _OTHER_RTTM:
            continue
        try:
            turn, recording = _rttm(words) if words[0].upper() == "SPEAKER" else (_audacity(line), "")
            _check(turn)
        except CmfsepError as error:
            raise CmfsepError(f"{file}, line {number}: {error}") from None
        marks.append(Mark(turn, number, recording))
    labels = Labels(file, marks)
    if not labels.turns():
        found = "only labels of no length" if marks else "no labels"
        raise CmfsepError(f"{file}: holds {found}; select the stretch that someone speaks in, and label it")
    return labels


def format_rttm(turns: Iterable[Turn], recording: str) -> str:
    """RTTM has no way to quote, so a space in a name becomes an underscore."""
    lines = []
    for start, end, name in turns:
        times = f"{start:.3f} {round(end, 3) - round(start, 3):.3f}"
        lines.append(f"SPEAKER {one_word(recording)} 1 {times} <NA> <NA> {one_word(name)} <NA> <NA>\n")
    return "".join(lines)


def format_audacity(turns: Iterable[Turn]) -> str:
    """To the millisecond, as RTTM is, so that both files give back the same turns."""
    return "".join(f"{start:.3f}000\t{end:.3f}000\t{' '.join(name.split())}\n" for start, end, name in turns)


def one_word(name: str) -> str:
    """A name as RTTM holds it."""
    return "_".join(unicodedata.normalize("NFC", name).split())


def _rttm(words: list[str]) -> tuple[Turn, str]:
    """The times are found by what follows them, because people do put spaces in names."""
    times = [parse_time(word) for word in words]
    for at in range(3, len(words) - 4):
        start, length, after = times[at : at + 3]
        if start is not None and length is not None and after is None:
            name = takewhile(lambda word: word != "<NA>", words[at + 4 : max(at + 5, len(words) - 2)])
            return Turn(start, round(start + length, 9), " ".join(name)), "_".join(words[1 : at - 1])
    raise CmfsepError("is not a line of RTTM; expected SPEAKER RECORDING 1 START LENGTH <NA> <NA> NAME")


def _audacity(line: str) -> Turn:
    """People type spaces for the tabs, and spreadsheets add quotes."""
    cells = re.split(r"\s*\t\s*" if line.strip().count("\t") > 1 else r"\s+", line.strip(), maxsplit=2)
    first, second, name, *_ = [unquote(" ".join(cell.split())) for cell in cells] + ["", ""]
    start, end = parse_time(first), parse_time(second)
    if start is None or end is None:
        raise CmfsepError(
            f"starts {' '.join(line.split())[:40]!r}; expected a start, an end and a name with tabs between, "
            "as Audacity exports labels, or a line of RTTM"
        )
    return Turn(start, end, name)


def _check(turn: Turn) -> None:
    if turn.end < turn.start:
        raise CmfsepError(f"ends at {turn.end:g} s, before its start at {turn.start:g} s")
    if turn.start < -SLACK or turn.end <= 0 > turn.start:
        raise CmfsepError(f"starts at {turn.start:g} s; expected times from the start of the recording")
    if not turn.name and turn.start < turn.end:
        raise CmfsepError("has no name; type the talker's into the label, or remove it")
