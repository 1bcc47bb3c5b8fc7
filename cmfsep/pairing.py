"""Find which stem files go with which references, mixtures and transcripts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cmfsep.errors import CmfsepError
from cmfsep.files import identity
from cmfsep.scoring import pair_names
from cmfsep.settings import OTHER

AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".caf", ".w64", ".au", ".sph"}
REMIX = "remix"  # what `separate` calls the stems mixed again, which is no source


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

    def folders(self) -> list[tuple[Path, Path]]:
        """Each mixture's folder of stems and folder of references. In a batch, one may be missing."""
        stems, truths = _subfolders(self.estimates), _subfolders(self.references)
        for folder, inside in (self.estimates, stems), (self.references, truths):
            if not inside and not self._sources(folder):
                raise CmfsepError(
                    f"{folder}: holds no audio; expected a file a source, or a folder a mixture"
                )
        flat_stems, flat_truths = self._sources(self.estimates), self._sources(self.references)
        if flat_stems and flat_truths and (flat_stems.keys() & flat_truths.keys() or not stems & truths):
            return [(self.estimates, self.references)]
        if flat_stems and not stems & truths:
            return [(self.estimates, self.references / self.estimates.resolve().name)]
        if flat_truths and not stems & truths:
            if len(stems) > 1:
                raise CmfsepError(
                    f"{self.references}: holds the references of one mixture, but {self.estimates} holds "
                    f"the stems of {len(stems)}; name one folder of stems, or give each its own references"
                )
            return [(self.estimates / stems.pop(), self.references)]
        names = sorted(stems & truths if self.skip_unpaired and stems & truths else stems | truths)
        if len(names) > 1 and self.mixture and not self.mixture.is_dir():
            raise CmfsepError(f"{self.mixture}: is not a folder; a batch needs the folder of its mixtures")
        return [(self.estimates / name, self.references / name) for name in names]

    def case(self, stems: Path, truths: Path) -> Case:
        """The files behind one item of `folders`."""
        for folder, partner, kind in (stems, truths, "stems"), (truths, stems, "references"):
            if not folder.is_dir():
                raise CmfsepError(f"{folder}: is missing; expected the {kind} that go with {partner}")
        name = stems.resolve().name if stems == self.estimates else stems.name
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
        mixture = self.mixture
        if mixture and mixture.is_dir():
            if name not in self._mixtures:
                raise CmfsepError(f"{mixture}: holds no mixture named {name!r}, which {stems} came from")
            mixture = self._mixtures[name]
        return Case(name, {stem: estimates[stem] for stem in pairs}, references, pairs, mixture, transcripts)

    @cached_property
    def _mixtures(self) -> dict[str, Path]:
        return _by_name(_audio_files(self.mixture)) if self.mixture else {}

    def _sources(self, folder: Path) -> dict[str, Path]:
        """A mixture that was saved beside its sources is not one of them."""
        mixture = self.mixture and identity(self.mixture)
        return _by_name([path for path in _audio_files(folder) if not mixture or identity(path) != mixture])

    def _transcript(self, mixture: str, reference: Path, source: str) -> Path | None:
        folders = [self.transcripts / mixture, self.transcripts] if self.transcripts else [reference.parent]
        paths = (folder / f"{name}.txt" for folder in folders for name in (reference.stem, source))
        return next(filter(Path.is_file, paths), None)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _audio_files(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.suffix.lower() in AUDIO_SUFFIXES and not path.is_dir()]


def _subfolders(folder: Path) -> set[str]:
    return {path.name for path in _visible(folder) if path.is_dir() and _audio_files(path)}


def _by_name(paths: list[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in paths:
        if named.setdefault(path.stem, path) != path:
            raise CmfsepError(f"{path}: has the same name as {named[path.stem]}; remove one of them")
    return named
