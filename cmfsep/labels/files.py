"""Who speaks when, in files: reading them in any form, and writing RTTM and Audacity's."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from cmfsep.errors import CmfsepError
from cmfsep.labels.marks import Malformed, Mark
from cmfsep.system.paths import StrPath, input_name, name_fault, name_key
from cmfsep.system.text import read_lines
from cmfsep.turns import Turn

OVERHANG_SECONDS = 0.5  # A label may lie so far outside the recording, as rounded and padded ones do.
RTTM = ".rttm"
AUDACITY = ".txt"
TURNS = "turns"  # The files that separating writes have this name.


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
        nameless = [mark.line for mark in self.marks if mark.kind == "nameless"]
        points = [m.line for m in self.marks if m.kind != "nameless" and m.turn.start == m.turn.end]
        notes = []
        for what, lines in ("a label of no length", points), ("a cue that names no talker", nameless):
            if lines:
                more = f" (and {len(lines) - 1} more)" if len(lines) > 1 else ""
                notes.append(f"{self.file}, line {lines[0]}{more}: {what} marks no turn, and was left out")
        return notes

    @property
    def unscored(self) -> list[tuple[float, float]]:
        """RTTM's NOSCORE regions."""
        return [(max(mark.turn.start, 0), mark.turn.end) for mark in self.marks if mark.kind == "unscored"]

    @property
    def said(self) -> list[tuple[Turn, str]]:
        """If this is a transcript, each turn with its words. Words with no name are the last talker's."""
        said: list[tuple[Turn, str]] = []
        for mark in self.marks:
            if mark.text and (mark.turn.name or said):
                said.append((mark.turn._replace(name=mark.turn.name or said[-1][0].name), mark.text))
        return said

    def by_recording(self) -> dict[str, "Labels"]:
        """The parts of an RTTM, by the name in its second field. Other formats' are all under ""."""
        groups: dict[str, list[Mark]] = {}
        for mark in self.marks:
            groups.setdefault(mark.recording, []).append(mark)
        return {name: replace(self, marks=marks) for name, marks in groups.items()}

    def turns(self, duration: float = math.inf) -> list[Turn]:
        """The turns by start, cut to a recording of so many seconds. One far outside it is refused."""
        turns = []
        talkers_inside = {mark.turn.name for mark in self._turn_marks() if mark.turn.start < duration}
        for mark in self._turn_marks():
            start, end, name = mark.turn
            if end > duration + OVERHANG_SECONDS or name not in talkers_inside:
                raise CmfsepError(
                    f"{self.file}, line {mark.line}: ends at {end:g} s, past the end of the recording at "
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
        for mark in self._turn_marks():
            name = mark.turn.name
            label = f"{self.file}, line {mark.line}: the label {name!r}"
            if fault := name_fault(name):
                raise CmfsepError(f"{label} {fault}; rename it")
            if owner := owners.get(name_key(name)):
                raise CmfsepError(f"{label} is {owner}'s name; rename it")
            first, where = known.setdefault(name_key(name), (name, f"line {mark.line}"))
            if first != name:
                raise CmfsepError(
                    f"{label} would share a file with {first!r} of {where}; "
                    "spell them alike if they are one talker, or rename one"
                )

    def _turn_marks(self) -> Iterable[Mark]:
        return (mark for mark in self.marks if mark.kind == "turn" and mark.turn.start < mark.turn.end)


def read_labels(path: StrPath) -> Labels:
    """Read any of the formats, whatever the file is called. "-" is standard input."""
    # The parsers take 15 ms to import, and most runs only write turns.
    from cmfsep.labels.parsing import parse_marks

    file = input_name(path)
    lines = [unicodedata.normalize("NFC", line) for line in read_lines(path)]
    try:
        marks = [_checked(mark) for mark in parse_marks(lines)]
    except Malformed as error:
        raise CmfsepError(f"{file}, {error}") from None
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


def _checked(mark: Mark) -> Mark:
    (start, end, name), line = mark.turn, mark.line
    if end < start:
        raise Malformed(line, f"ends at {end:g} s, before its start at {start:g} s")
    if start < -OVERHANG_SECONDS or (start < 0 and end <= 0):
        raise Malformed(line, f"starts at {start:g} s; expected times from the start of the recording")
    if not name and start < end and mark.kind == "turn":
        raise Malformed(line, "has no name; type the talker's into the label, or remove it")
    return mark
