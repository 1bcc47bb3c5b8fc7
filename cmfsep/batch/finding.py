"""From files, folders and lists to jobs."""

import os
import sys
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from pathlib import Path

from cmfsep.batch.plan import Job
from cmfsep.errors import CmfsepError
from cmfsep.files import STDIN, identity, input_name, short_name
from cmfsep.formats import AUDIO_SUFFIXES

LIST_SUFFIXES = (".txt", ".lst", ".list")


def find_jobs(paths: Iterable[Path], output: Path, *, recursive: bool = False) -> list[Job]:
    """A job for each file, and for each audio file in a folder. One that is given twice counts once."""
    jobs: dict[tuple[object, Path], Job] = {}
    for path in paths:
        if os.fspath(path) == STDIN or not os.path.isdir(path):  # noqa: PTH112 (Path's raises on a long name)
            found = [Job(path, output / short_name(path))]
        elif recursive and identity(path) == identity(output):
            raise CmfsepError(f"{path}: is also the output, so a rerun would separate the stems; change -o")
        elif not (found := list(_in_folder(path, output, recursive, {identity(output)}))):
            fix = "name the files instead" if recursive else "add --recursive to look in its subfolders"
            raise CmfsepError(f"{path}: holds no file named like audio; {fix}")
        for job in found:
            jobs.setdefault((identity(job.mixture) or job.mixture, job.folder), job)
    return list(jobs.values())


def _in_folder(
    folder: Path, output: Path, recursive: bool, avoid: set[tuple[int, int] | None]
) -> Iterator[Job]:
    """`avoid` keeps the search out of the output folder, and out of links that lead back up."""
    avoid = avoid | {identity(folder)}
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):  # such as the ._take.wav that macOS leaves beside take.wav
            continue
        if not path.is_dir():
            if path.suffix.lower() in AUDIO_SUFFIXES:
                yield Job(path, output / short_name(path))
        elif recursive and identity(path) not in avoid:
            yield from _in_folder(path, output / path.name, recursive, avoid)


def read_list(path: Path) -> list[Path]:
    """The paths in a text file, one a line, as they would be typed in the current folder."""
    piped = os.fspath(path) == STDIN
    name = input_name(path)
    text = os.fsdecode((sys.stdin.buffer.read() if piped else path.read_bytes()).removeprefix(BOM_UTF8))
    if "\0" in text:
        raise CmfsepError(f"{name}: is UTF-16 or not text; expected one path a line, saved as UTF-8")
    paths = []
    for line in map(str.strip, text.splitlines()):
        if len(line) > 2 and line[0] == line[-1] and line[0] in "\"'":  # as "Copy as path" gives them
            line = line[1:-1]
        # A comment is told from a file such as "#3.wav" by the space.
        if line and line != "#" and not line.startswith(("# ", "##")):
            paths.append(Path(os.path.expanduser(line)))  # noqa: PTH111 (Path's raises on "~take.wav")
    if not paths:
        raise CmfsepError(f"{name}: lists no mixtures; expected one path a line")
    return paths
