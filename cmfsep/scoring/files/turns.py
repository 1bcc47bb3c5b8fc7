"""The turns that were found and the true ones, recording by recording, and their rows of scores."""

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from cmfsep.audio.leftovers import is_left_over
from cmfsep.errors import CmfsepError
from cmfsep.labels.files import RTTM, one_word, read_labels
from cmfsep.scoring.diarisation import Span, diarisation_error
from cmfsep.scoring.scoresheet import Row, as_row
from cmfsep.system.text import parse_time, read_lines
from cmfsep.turns import Turn


class Talk(NamedTuple):
    """One recording's part of a file of turns."""

    file: Path
    turns: list[Turn]
    unscored: list[Span]


class Talks:
    """Recordings pair by the name in RTTM's second field. When each side has just one, any name will do."""

    def __init__(self, estimates: Path, references: Path, uem: Path | None) -> None:
        self.uem = uem
        self._regions = _read_uem(uem) if uem else {}
        self.estimates, self.references = estimates, references
        self.found, self.true = _read(estimates, references), _read(references, estimates)
        if len(self.found) == len(self.true) == 1:
            self.found = dict(zip(self.true, self.found.values(), strict=True))
        if len(self._regions) == len(self.true) == 1:
            self._regions = dict(zip(self.true, self._regions.values(), strict=True))

    def score(self, name: str, collar: float, skip_overlap: bool) -> Row:
        for talks, place in (self.found, self.estimates), (self.true, self.references):
            if name not in talks:
                raise CmfsepError(f"{place}: holds no turns of {name!r}; add them, or give --skip-unpaired")
        found, true = self.found[name], self.true[name]
        scored = self._regions.get(name)
        if self.uem and not scored:
            raise CmfsepError(f"{self.uem}: holds no region of {name!r}; add one")
        try:
            score = diarisation_error(
                found.turns,
                true.turns,
                collar=collar,
                skip_overlap=skip_overlap,
                scored=scored,
                unscored=true.unscored,
            )
        except CmfsepError as error:
            raise CmfsepError(f"{true.file}, {name!r}: {error}") from error
        files = {"estimate_file": str(found.file.absolute()), "reference_files": [str(true.file.absolute())]}
        return as_row({"mixture": name} | asdict(score) | files)


def _read(place: Path, other: Path) -> dict[str, Talk]:
    """The recordings in a file of labels of any format, or in the RTTM files under a folder."""
    talks: dict[str, Talk] = {}
    for path in _rttm_files(place, other) if place.is_dir() else [place]:
        for name, talk in _recordings(path).items():
            if name in talks:
                raise CmfsepError(
                    f"{path}: has turns of {name!r}, as {talks[name].file} has; keep one of them"
                )
            talks[name] = talk
    return talks


def _rttm_files(folder: Path, other: Path) -> list[Path]:
    """Leave out hidden files, those of earlier runs, and the `other` side's if it lies within the folder."""
    paths = sorted(folder.rglob(f"*{RTTM}"))
    paths = [path for path in paths if not any(p.startswith(".") for p in path.relative_to(folder).parts)]
    if folder.resolve() in other.resolve().parents:
        paths = [path for path in paths if not path.resolve().is_relative_to(other.resolve())]
    current = [path for path in paths if not is_left_over(path)]
    if not current:
        earlier = f", but for {paths[0]} of an earlier run" if paths else ""
        raise CmfsepError(f"{folder}: holds no {RTTM} file{earlier}; `separate --turns` writes one")
    return current


def _recordings(path: Path) -> dict[str, Talk]:
    """An unnamed recording takes its file's name, or its folder's if the file is just called "turns"."""
    own = one_word(path.absolute().parent.name if path.stem == "turns" else path.stem)
    if path.is_file() and not any(map(str.strip, read_lines(path))):
        return {own: Talk(path, [], [])}  # An empty file means that nobody spoke.
    recordings = read_labels(path).by_recording()
    return {name or own: Talk(path, labels.turns(), labels.unscored) for name, labels in recordings.items()}


def _read_uem(place: Path) -> dict[str, list[Span]]:
    """Each recording's regions to score, from a file or folder of NIST's un-partitioned evaluation maps."""
    regions: dict[str, list[Span]] = {}
    for path in sorted(place.rglob("*.uem")) if place.is_dir() else [place]:
        for number, words in enumerate(map(str.split, read_lines(path)), 1):
            if not words or words[0][0] in ";#":
                continue
            start, end = map(parse_time, words[-2:]) if len(words) >= 4 else (None, None)
            if start is None or end is None or not 0 <= start <= end:
                raise CmfsepError(
                    f"{path}, line {number}: is not a line of a UEM; expected RECORDING 1 START END"
                )
            regions.setdefault(one_word(" ".join(words[:-3])), []).append((start, end))
    return regions
