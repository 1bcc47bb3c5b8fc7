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
    """Recordings go by the name in RTTM's second field. When each side has just one, any name will do."""

    def __init__(self, estimates: Path, references: Path, uem: Path | None = None) -> None:
        self.uem, self._regions = uem, _read_uem(uem) if uem else {}
        self.estimates, self.references = estimates, references
        self.found, self.true = _read(estimates, references), _read(references, estimates)
        if len(self.found) == len(self.true) == 1:
            self.found = dict(zip(self.true, self.found.values(), strict=True))

    def names(self, skip_unpaired: bool) -> list[str]:
        both = self.found.keys() & self.true.keys()
        return sorted(both if skip_unpaired and both else self.found | self.true)

    def score(self, name: str, collar: float, skip_overlap: bool) -> Row:
        for talks, place in (self.found, self.estimates), (self.true, self.references):
            if name not in talks:
                raise CmfsepError(f"{place}: holds no turns of {name!r}; add them, or give --skip-unpaired")
        found, true = self.found[name], self.true[name]
        alone = len(self._regions) == len(self.true) == 1
        scored = next(iter(self._regions.values())) if alone else self._regions.get(name)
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
    """A file of any format, or every RTTM under a folder but for the `other` side's."""
    paths = [place]
    if place.is_dir():
        inside = other.resolve() != place.resolve() and other.resolve().is_relative_to(place.resolve())
        paths = [
            path
            for path in sorted(place.rglob(f"*{RTTM}"))
            if not any(part.startswith(".") for part in path.relative_to(place).parts)
            and not (inside and path.resolve().is_relative_to(other.resolve()))
        ]
        old = set(filter(is_left_over, paths))
        if not (paths := [path for path in paths if path not in old]):
            earlier = f", but for {min(old)} of an earlier run" if old else ""
            raise CmfsepError(f"{place}: holds no {RTTM} file{earlier}; `separate --turns` writes one")
    talks: dict[str, Talk] = {}
    for path in paths:
        for name, talk in _recordings(path).items():
            if name in talks:
                raise CmfsepError(
                    f"{path}: has turns of {name!r}, as {talks[name].file} has; keep one of them"
                )
            talks[name] = talk
    return talks


def _recordings(path: Path) -> dict[str, Talk]:
    """A file that does not name its recording goes by its own name, or by its folder's."""
    own = one_word(path.absolute().parent.name if path.stem == "turns" else path.stem)
    if path.is_file() and not any(map(str.strip, read_lines(path))):
        return {own: Talk(path, [], [])}  # nobody was heard
    return {
        name or own: Talk(path, x.turns(), x.unscored) for name, x in read_labels(path).by_recording().items()
    }


def _read_uem(place: Path) -> dict[str, list[Span]]:
    """NIST's un-partitioned evaluation maps: a file, or each in a folder."""
    regions: dict[str, list[Span]] = {}
    for path in sorted(place.rglob("*.uem")) if place.is_dir() else [place]:
        for number, words in enumerate(map(str.split, read_lines(path)), 1):
            if not words or words[0][0] in ";#":
                continue
            start, end = map(parse_time, ["", *words][-2:])
            if len(words) < 4 or start is None or end is None or not 0 <= start <= end:
                raise CmfsepError(
                    f"{path}, line {number}: is not a line of a UEM; expected RECORDING 1 START END"
                )
            regions.setdefault(one_word(" ".join(words[:-3])), []).append((start, end))
    return regions
