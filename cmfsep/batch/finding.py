"""From files, folders, lists and manifests to mixtures."""

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cmfsep.audio.folders import audio_files, is_folder
from cmfsep.errors import CmfsepError
from cmfsep.manifests import MANIFEST_SUFFIXES, read_manifest
from cmfsep.system.paths import STDIN, identity, input_name, name_fault, name_key, short_name
from cmfsep.system.text import listed_path, read_lines, unquote

KALDI = ".scp"
LIST_SUFFIXES = (".txt", ".lst", ".list", KALDI, *MANIFEST_SUFFIXES)


@dataclass(frozen=True)
class Mixture:
    """A file to separate. Only a manifest gives it bases or labels of its own.

    name: its ID, or else its file's name. subfolders: where a recursive search found it.
    where: the file and the row that list it, for messages.
    """

    path: Path
    name: str
    subfolders: tuple[str, ...] = ()
    where: str | None = None
    bases: Mapping[str, Path] = field(default_factory=dict)
    labels: Path | None = None

    @property
    def full_name(self) -> str:
        return "/".join([*self.subfolders, self.name])

    def __str__(self) -> str:
        return self.where or input_name(self.path)


def find_mixtures(
    paths: Iterable[Path], lists: Iterable[Path], output: Path, *, recursive: bool, hints: bool
) -> list[Mixture]:
    """Each file, the audio in each folder, and what each list names. One that is given twice counts once.

    hints: whether a manifest's bases and labels are wanted.
    """

    def listed_in(path: Path) -> list[Mixture]:
        if path.suffix.lower() in MANIFEST_SUFFIXES:
            return _read_manifest(path, hints)
        if path.suffix.lower() == KALDI:
            return _read_kaldi(path)
        return [mixture for entry in read_list(path) for mixture in _at(entry, output, recursive)]

    found = []
    for path in paths:
        is_list = path.suffix.lower() in LIST_SUFFIXES and not is_folder(path)
        found += listed_in(path) if is_list else _at(path, output, recursive)
    for path in lists:
        found += listed_in(path)
    unique: dict[object, Mixture] = {}
    for mixture in found:
        file = identity(mixture.path) or mixture.path
        unique.setdefault((file, mixture.full_name, mixture.where), mixture)
    return list(unique.values())


def read_list(path: Path) -> list[Path]:
    """The paths in a text file, one a line, as they would be typed in the current folder."""
    return [listed_path(unquote(line)) for _, line in _entries(path)]


def _read_kaldi(path: Path) -> list[Mixture]:
    """Kaldi's wav.scp: an ID and a path on each line. As in Kaldi, paths start at the current folder."""
    mixtures, numbers = [], dict[str, int]()
    for number, line in _entries(path):
        where = f"{path}, line {number}"
        name = line.split()[0]
        place = line.removeprefix(name).strip()
        if place in ("", STDIN):
            raise CmfsepError(f"{where}: names no file; expected an ID and then a path")
        if line.endswith("|"):
            raise CmfsepError(f"{where}: is a command, which is never run; put its audio file's path there")
        if fault := name_fault(name):
            raise CmfsepError(f"{where}: the ID {name!r} {fault}; rename it")
        first = numbers.setdefault(name_key(name), number)
        if first != number:
            raise CmfsepError(f"{where}: has the ID {name!r}, as line {first} has; give each its own")
        file = listed_path(unquote(place))
        if not identity(file):
            if re.search(r":\d+(\[.*\])?$", place):
                raise CmfsepError(
                    f"{where}: {place} is a place in a Kaldi archive, which is not read; "
                    "copy each recording to a file of its own with wav-copy, and list those"
                )
            raise CmfsepError(f"{where}: {file} does not exist; a relative path starts at the current folder")
        mixtures.append(Mixture(file, name, where=where))
    return mixtures


def _read_manifest(path: Path, hints: bool) -> list[Mixture]:
    if not hints:
        return [Mixture(row.mixture, row.id, where=row.where) for row in read_manifest(path, ["mixture"])]
    rows = read_manifest(path, ["mixture", "bases", "labels"])
    return [Mixture(row.mixture, row.id, where=row.where, bases=row.bases, labels=row.labels) for row in rows]


def _at(path: Path, output: Path, recursive: bool) -> list[Mixture]:
    """This file, or the audio in this folder."""
    if not is_folder(path):
        return [Mixture(path, short_name(path))]
    if recursive and identity(path) == identity(output):
        raise CmfsepError(f"{path}: is also the output, so a rerun would separate the stems; change -o")
    if not (files := audio_files(path, recursive=recursive, avoid=[output])):
        fix = "name the files instead" if recursive else "add --recursive to look in its subfolders"
        raise CmfsepError(f"{path}: holds no file named like audio; {fix}")
    return [Mixture(file, short_name(file), file.parent.relative_to(path).parts) for file in files]


def _entries(path: Path) -> list[tuple[int, str]]:
    """A list's lines and their numbers. A file's name need not be UTF-8."""
    lines = enumerate(map(str.strip, read_lines(path, sys.getfilesystemencodeerrors())), 1)
    # A comment is told from a file such as "#3.wav" by the space.
    entries = [(n, line) for n, line in lines if line not in ("", "#") and not line.startswith(("# ", "##"))]
    if not entries:
        raise CmfsepError(f"{input_name(path)}: lists no mixtures; expected one a line")
    return entries
