"""Find which stem files go with which references, mixtures and transcripts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cmfsep.batch.plan import REMIX
from cmfsep.errors import CmfsepError
from cmfsep.files import identity
from cmfsep.formats import AUDIO_SUFFIXES
from cmfsep.scoring import pair_names
from cmfsep.settings import OTHER


@dataclass(frozen=True)
class Case:
    """The files of one mixture. Sources go by the names of their stems."""

    name: str
    estimates: dict[str, Path]
    references: dict[str, Path]
    pairs: dict[str, list[str]]  # see scoring.pair_names
    mixture: Path | None
    transcripts: dict[str, Path]


@dataclass(frozen=True)
class Layout:
    """Folders that hold the files of one mixture, or in a batch a subfolder for each."""

    estimates: Path
    references: Path
    mixture: Path | None = None  # a file, or a folder of files named as the subfolders
    transcripts: Path | None = None
    renames: Mapping[str, str] = field(default_factory=dict)  # a stem's name -> its reference's
    skip_unpaired: bool = False
    _listings: dict[Path, dict[str, Path]] = field(default_factory=dict, init=False)  # of mixtures, by name

    def folders(self) -> list[tuple[Path, Path]]:
        """Each mixture's folder of stems and folder of references. In a batch, one may be missing."""
        flat_stems, flat_truths = self._sources(self.estimates), self._sources(self.references)
        if flat_stems.keys() & flat_truths.keys():
            return [(self.estimates, self.references)]
        stems, truths = _subfolders(self.estimates), _subfolders(self.references)
        for folder, holds in (self.estimates, flat_stems or stems), (self.references, flat_truths or truths):
            if not holds:
                raise CmfsepError(f"{folder}: holds no audio; expected a file for each source")
        if not stems & truths:
            if flat_stems:
                inside = "" if flat_truths else self.estimates.resolve().name
                return [(self.estimates, self.references / inside)]
            if flat_truths and len(stems) == 1:
                return [(self.estimates / stems.pop(), self.references)]
            if flat_truths:
                raise CmfsepError(
                    f"{self.references}: holds the references of one mixture, but {self.estimates} holds "
                    f"the stems of {len(stems)}; name one folder of stems, or give each its own references"
                )
        names = sorted(stems & truths if self.skip_unpaired and stems & truths else stems | truths)
        if len(names) > 1 and self.mixture and not self.mixture.is_dir():
            raise CmfsepError(f"{self.mixture}: is not a folder; a batch needs the folder of its mixtures")
        return [(self.estimates / name, self.references / name) for name in names]

    def case(self, stems: Path, truths: Path) -> Case:
        """The files behind one item of `folders`."""
        for folder, partner, kind in (stems, truths, "stems"), (truths, stems, "references"):
            if not folder.is_dir():
                raise CmfsepError(f"{folder}: is missing; expected the {kind} that go with {partner}")
        name = (
            stems.resolve().name if stems == self.estimates else stems.relative_to(self.estimates).as_posix()
        )
        estimates, references = self._sources(stems), self._sources(truths)
        renames = {
            stem: truth for stem, truth in self.renames.items() if stem in estimates and truth in references
        }
        moved = {stem: references.pop(truth) for stem, truth in renames.items()}
        if hidden := moved.keys() & references.keys():
            raise CmfsepError(f"{references[min(hidden)]}: is displaced by --pair; pair it with a stem too")
        references |= moved
        if REMIX not in references:
            estimates.pop(REMIX, None)
        try:
            pairs = pair_names(estimates, references, self.skip_unpaired)
        except CmfsepError as error:
            raise CmfsepError(
                f"{stems} and {truths}: {error} (or --pair STEM=REFERENCE, or --skip-unpaired)"
            ) from error
        transcripts = {
            stem: path
            for stem, (truth, *more) in pairs.items()
            if not more
            and (path := self._transcript(name, references[truth], truth if stem == OTHER else stem))
        }
        mixture = self._find_mixture(Path(name))
        return Case(name, {stem: estimates[stem] for stem in pairs}, references, pairs, mixture, transcripts)

    def _find_mixture(self, name: Path) -> Path | None:
        if not self.mixture or not self.mixture.is_dir():
            return self.mixture
        folder = self.mixture / name.parent
        if folder not in self._listings:
            self._listings[folder] = _by_name(_audio_files(folder))
        if name.name not in self._listings[folder]:
            raise CmfsepError(
                f"{folder}: holds no mixture named {name.name!r}; expected the one that was separated"
            )
        return self._listings[folder][name.name]

    def _sources(self, folder: Path) -> dict[str, Path]:
        """A mixture that was saved beside its sources is not one of them."""
        paths = _audio_files(folder)
        if self.mixture and identity(self.mixture.parent) == identity(folder):
            paths = [path for path in paths if path.name != self.mixture.name]
        return _by_name(paths)

    def _transcript(self, mixture: str, reference: Path, source: str) -> Path | None:
        folders = [self.transcripts / mixture, self.transcripts] if self.transcripts else [reference.parent]
        paths = (folder / f"{name}.txt" for folder in folders for name in (reference.stem, source))
        return next(filter(Path.is_file, paths), None)


def _audio_files(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    return [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES and not path.is_dir()]


def _subfolders(folder: Path) -> set[str]:
    """Those that hold audio, at any depth, as `separate --recursive` makes them."""
    found = set()
    for parent, names, _ in os.walk(folder):
        names[:] = [name for name in names if not name.startswith(".")]
        paths = (Path(parent, name) for name in names)
        found |= {path.relative_to(folder).as_posix() for path in paths if _audio_files(path)}
    return found


def _by_name(paths: list[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in paths:
        if named.setdefault(path.stem, path) != path:
            raise CmfsepError(f"{path}: has the same name as {named[path.stem]}; remove one of them")
    return named
