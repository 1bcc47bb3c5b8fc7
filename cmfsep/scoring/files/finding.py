"""Find each mixture's stems, references and mixture, in folders or in a manifest."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from cmfsep.audio.folders import audio_files
from cmfsep.audio.leftovers import is_left_over
from cmfsep.errors import CmfsepError
from cmfsep.manifests import read_manifest
from cmfsep.scoring.files.cases import NOISE, Case
from cmfsep.scoring.files.trees import Tree, file_names, guess_layout, subfolders, transposed
from cmfsep.scoring.matching import listed
from cmfsep.scoring.options import Layout, Matching
from cmfsep.scoring.scoresheet import group
from cmfsep.stems import OTHER, REMIX
from cmfsep.system.paths import identity

# Sets keep their mixtures among the sources, under names such as these.
_MIXTURE_NAME = re.compile(r"mix(ture)?s?|mix_(clean|both|single)(_\w+)?")


class Mixtures:
    """One file, or a folder of files that are named as the mixtures are."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.is_folder = bool(path and path.is_dir())
        self._listing = cache(_listing)

    def holds(self, name: str) -> bool:
        return bool(self.path and self.is_folder and self._named(self.path / name))

    def find(self, name: str) -> Path | None:
        if not self.path or not self.is_folder:
            return self.path
        if not (paths := self._named(self.path / name)):
            raise CmfsepError(
                f"{self.path}: holds no mixture named {name!r}; expected the one that was separated"
            )
        return _by_name((name, path) for path in paths)[name]

    def _named(self, path: Path) -> list[Path]:
        return self._listing(path.parent).get(path.name, [])


@dataclass
class Found:
    """The files of each mixture by its name. A fault of one mixture shows only when its case is asked for."""

    stems: Tree
    truths: Tree
    estimates: Path
    references: Path  # This is a folder or a manifest.
    mixtures: Mixtures | dict[str, Path]
    is_set: bool
    left_over: list[Path] = field(default_factory=list)  # `case` collects the stems of earlier runs here.

    def check_names(self, rule: Matching) -> None:
        """Refuse a name that the user gave and no mixture has, as it is probably mistyped."""
        stems, truths = file_names(self.stems), file_names(self.truths)
        catch_all = [] if rule.other_name == OTHER else [rule.other_name]
        if unknown := [name for name in [*rule.renames, *catch_all] if name not in stems]:
            raise CmfsepError(
                f"{self.estimates}: holds no stem named {listed(unknown)}; leave out any extension"
            )
        if unknown := [name for name in rule.renames.values() if name not in truths]:
            raise CmfsepError(
                f"{self.references}: holds no reference named {listed(unknown)}; leave out any extension"
            )

    def case(self, name: str, rule: Matching) -> Case:
        for tree, place, kind in (
            (self.stems, self.estimates, "stems"),
            (self.truths, self.references, "references"),
        ):
            if not tree.get(name):
                raise CmfsepError(f"{place}: holds no {kind} of {name!r}; add them, or give --skip-unpaired")
        old = sorted(path for _, path in self.stems[name] if is_left_over(path))
        self.left_over += old
        stems = _by_name((source, path) for source, path in self.stems[name] if path not in old)
        mixture = self.mixtures[name] if isinstance(self.mixtures, dict) else self.mixtures.find(name)
        references = _by_name(
            (source, path)
            for source, path in self.truths[name]
            if source in stems or source in rule.renames.values() or _is_part_of(mixture, source)
        )
        if REMIX not in references:
            stems.pop(REMIX, None)
        case = Case(name, stems, references, mixture, self.references if self.is_set else None)
        case.check_names(rule)
        return case


def _is_part_of(mixture: Path | None, source: str) -> bool:
    """In LibriMix and WHAM!, mix_single lacks every talker but the first, and mix_clean lacks the noise."""
    folder = mixture.absolute().parent.name if mixture else ""
    if re.match(r"mix_single(_|$)", folder) and re.fullmatch(r"s[2-9](_\w+)?", source):
        return False
    if re.match(r"mix_clean(_|$)", folder) and source == NOISE:
        return False
    return not _MIXTURE_NAME.fullmatch(source)


def in_manifest(estimates: Path, manifest: Path) -> Found:
    rows = read_manifest(manifest, needs=("mixture", "sources", "noise"))
    truths: Tree = {}
    for row in rows:
        if not row.sources:
            raise CmfsepError(
                f"{row.where}: has no source_1_path; expected the true sources to score against"
            )
        truths[row.id] = list(row.sources.items())
        if row.noise:
            truths[row.id].append((NOISE, row.noise))
    nested = subfolders(estimates)
    flat = {estimates.resolve().name: [(path.stem, path) for path in audio_files(estimates)]}
    for stems in nested, transposed(nested), transposed(flat), flat:
        if _meet(stems, truths):
            if stems is flat:  # The user named one mixture's own folder.
                truths = {name: truths[name] for name in flat}
            ours = {name: files for name, files in stems.items() if name in truths}
            mixtures = {row.id: row.mixture for row in rows}
            return Found(ours, truths, estimates, manifest, mixtures, is_set=True)
    raise CmfsepError(
        f"{estimates}: holds the stems of no mixture in {manifest}; expected a folder {rows[0].id}"
    )


def in_folders(estimates: Path, references: Path, mixture: Path | None, layout: Layout | None) -> Found:
    """`layout` is that of the stems. The references may have either, and their names show which."""
    mixtures = Mixtures(mixture)
    stems, truths, is_one_folder = _trees(estimates, references, mixture)
    crossed = not _meet(stems, truths) and _cross(stems, truths)
    if crossed:
        truths = transposed(truths)
    layout = layout or _find_layout(stems, truths, mixtures, crossed)
    if not layout:
        raise CmfsepError(
            f"{references}: each of its folders may be a source and not a mixture; say which with "
            "--layout by-source (s1/mixture.wav) or --layout by-mixture (mixture/s1.wav)"
        )
    if layout == "by-source":
        stems, truths = transposed(stems), transposed(truths)
    elif is_one_folder:
        truths = {name: truths.get(name, []) for name in stems}
    if len(stems | truths) > 1 and mixture and not mixtures.is_folder:
        raise CmfsepError(f"{mixture}: is not a folder; a batch needs the folder of its mixtures")
    truths = {name: truths.get(name, []) for name in sorted(stems | truths)}
    # The references are a set if they lie by source. Crossed trees have opposite layouts.
    is_set = layout == ("by-mixture" if crossed else "by-source")
    return Found(stems, truths, estimates, references, mixtures, is_set)


def _trees(estimates: Path, references: Path, mixture: Path | None) -> tuple[Tree, Tree, bool]:
    """The trees of the stems and of the references, and whether just one folder of stems is to be scored.

    Each tree has its folder's own files or its subfolders, whichever correspond to the other side.
    """
    given = [path for path in (estimates, references, mixture) if path]

    def own_files(folder: Path) -> list[tuple[str, Path]]:
        """A mixture that was saved beside its sources is not one of them."""
        beside = mixture.name if mixture and identity(mixture.parent) == identity(folder) else None
        return [(path.stem, path) for path in audio_files(folder) if path.name != beside]

    name, own_stems, own_truths = estimates.resolve().name, own_files(estimates), own_files(references)
    if dict(own_stems).keys() & dict(own_truths).keys():
        return {name: own_stems}, {name: own_truths}, True
    stems, truths = (subfolders(folder, avoid=given) for folder in (estimates, references))
    for folder, holds in (estimates, own_stems or stems), (references, own_truths or truths):
        if not holds:
            raise CmfsepError(f"{folder}: holds no audio; expected a file for each source")
    if _meet(stems, truths) or _cross(stems, truths) or not (own_stems or own_truths):
        return stems, truths, False
    if own_stems:
        stems = {name: own_stems}
    elif len(stems) > 1:
        raise CmfsepError(
            f"{references}: holds the references of one mixture, but {estimates} holds the stems of "
            f"{len(stems)}; name one folder of stems, or give each its own references"
        )
    if own_truths:
        truths = dict.fromkeys(stems, own_truths)
    return stems, truths, True


def _find_layout(stems: Tree, truths: Tree, mixtures: Mixtures, crossed: bool) -> Layout | None:
    if (mixtures.path and not mixtures.is_folder) or any(map(mixtures.holds, stems)):
        return "by-mixture"
    if any(map(mixtures.holds, transposed(stems))) or (crossed and not _meet(stems, truths)):
        return "by-source"
    return guess_layout(stems, truths)


def _meet(a: Tree, b: Tree) -> bool:
    """Whether the two have a folder of the same name."""
    return not a.keys().isdisjoint(b)


def _cross(a: Tree, b: Tree) -> bool:
    """Whether the folders of one are named as the files of the other."""
    return _meet(a, transposed(b)) or _meet(transposed(a), b)


def _listing(folder: Path) -> dict[str, list[Path]]:
    return group(audio_files(folder), lambda path: path.stem) if folder.is_dir() else {}


def _by_name(files: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for name, path in files:
        if named.setdefault(name, path) != path:
            raise CmfsepError(f"{path}: has the same name as {named[name]}; remove one of them")
    return named
