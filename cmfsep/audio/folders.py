"""The audio files in a folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from cmfsep.audio.formats import AUDIO_SUFFIXES
from cmfsep.errors import CmfsepError
from cmfsep.system.paths import STDIN, identity


def is_folder(path: Path) -> bool:
    # Path.is_dir would raise on a name that is too long.
    return os.fspath(path) != STDIN and os.path.isdir(path)  # noqa: PTH112


def audio_at(paths: Iterable[Path]) -> list[Path]:
    """These files, and the audio at any depth in these folders. A file that comes twice counts once."""
    files: dict[object, Path] = {}
    for path in paths:
        found = audio_files(path, recursive=True) if is_folder(path) else [path]
        if not found:
            raise CmfsepError(f"{path}: holds no file named like audio; name the files instead")
        for file in found:
            files.setdefault(identity(file) or file, file)
    return list(files.values())


def audio_files(folder: Path, *, recursive: bool = False, avoid: Iterable[Path] = ()) -> list[Path]:
    """Files that are named like audio, in order of name. `avoid` names subfolders to stay out of."""
    return list(_walk(folder, recursive, {identity(path) for path in avoid}))


def _walk(folder: Path, recursive: bool, avoid: set[tuple[int, int] | None]) -> Iterator[Path]:
    avoid = avoid | {identity(folder)}  # A link may lead back up to this folder.
    for path in sorted(folder.iterdir(), key=lambda path: path.name):  # Paths would ignore case on Windows.
        if path.name.startswith("."):  # macOS leaves a ._take.wav beside take.wav.
            continue
        if not path.is_dir():
            if path.suffix.lower() in AUDIO_SUFFIXES:
                yield path
        elif recursive and identity(path) not in avoid:
            yield from _walk(path, recursive, avoid)
