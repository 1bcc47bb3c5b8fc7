"""From files, folders, lists and manifests to mixtures."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cmfsep.audio.folders import audio_files, is_folder
from cmfsep.errors import CmfsepError
from cmfsep.manifests import MANIFEST_SUFFIXES, Part, read_manifest
from cmfsep.system.paths import STDIN, identity, input_name, name_fault, name_key, short_name
from cmfsep.system.text import listed_path, read_lines, unquote

KALDI = ".scp"
LIST_SUFFIXES = (".txt", ".lst", ".list", KALDI, *MANIFEST_SUFFIXES)


@dataclass(frozen=True)
class Mixture:
    """name: its ID, or its file's name. subfolders: in which a search found it. The rest is a manifest's."""

    path: Path
    name: str
    subfolders: tuple[str, ...] = ()
    where: str | None = None  # the row that lists it
    bases: Mapping[str, Path] = field(default_factory=dict)
    labels: Path | None = None

    @property
    def full_name(self) -> str:
        return "/".join([*self.subfolders, self.name])

    def __str__(self) -> str:
        return self.where or input_name(self.path)


def is_list(path: Path) -> bool:
    return path.suffix.lower() in LIST_SUFFIXES and not is_folder(path)


def find_mixtures(
    paths: Iterable[Path], lists: Iterable[Path], output: Path, *, recursive: bool, hints: bool = True
) -> list[Mixture]:
    """Each file, the audio in each folder, and what each list names. One that is given twice counts once.

    hints: whether a manifest's bases and labels are wanted.
    """

    def listed(path: Path) -> Iterator[Mixture]:
        if path.suffix.lower() in MANIFEST_SUFFIXES:
            yield from _from_manifest(path, hints)
        elif path.suffix.lower() == KALDI:
            yield from read_kaldi(path)
        else:
            for entry in read_list(path):
                yield from _at(entry, output, recursive)

    groups = [listed(path) if is_list(path) else _at(path, output, recursive) for path in paths]
    mixtures: dict[object, Mixture] = {}
    for group in [*groups, *map(listed, lists)]:
        for mixture in group:
            key = identity(mixture.path) or mixture.path, mixture.full_name, mixture.where
            mixtures.setdefault(key, mixture)
    return list(mixtures.values())


def read_list(path: Path) -> list[Path]:
    """The paths in a text file, one a line, as they would be typed in the current folder."""
    return [listed_path(unquote(line)) for _, line in _entries(path)]


def read_kaldi(path: Path) -> list[Mixture]:
    """Kaldi's wav.scp: an ID and a path on each line. As in Kaldi, paths start at the current folder."""
    mixtures, lines = [], dict[str, int]()
    for number, line in _entries(path):
        where, (name, *rest) = f"{path}, line {number}", line.split(maxsplit=1)
        if not rest or rest == [STDIN]:
            raise CmfsepError(f"{where}: names no file; expected an ID and then a path")
        if line.endswith("|"):
            raise CmfsepError(f"{where}: is a command, which is never run; put its audio file's path there")
        if fault := name_fault(name):
            raise CmfsepError(f"{where}: the ID {name!r} {fault}; rename it")
        if (first := lines.setdefault(name_key(name), number)) != number:
            raise CmfsepError(f"{where}: has the ID {name!r}, as line {first} has; give each its own")
        if not identity(file := listed_path(unquote(rest[0]))):
            if re.search(r":\d+(\[.*\])?$", rest[0]):
                raise CmfsepError(
                    f"{where}: {rest[0]} is a place in a Kaldi archive, which is not read; "
                    "copy each recording to a file of its own with wav-copy, and list those"
                )
            raise CmfsepError(f"{where}: {file} does not exist; a relative path starts at the current folder")
        mixtures.append(Mixture(file, name, where=where))
    return mixtures


def _from_manifest(path: Path, hints: bool) -> Iterator[Mixture]:
    needs: list[Part] = ["mixture", "bases", "labels"] if hints else ["mixture"]
    for row in read_manifest(path, needs):
        bases, labels = (row.bases, row.labels) if hints else ({}, None)
        yield Mixture(row.mixture, row.id, (), row.where, bases, labels)


def _at(path: Path, output: Path, recursive: bool) -> list[Mixture]:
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
