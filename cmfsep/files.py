"""Outputs that appear whole or not at all."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cmfsep.errors import CmfsepError

StrPath = str | os.PathLike[str]

STDIN = "-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TEMPORARY = re.compile(r"(\..*)\.[0-9a-f]{12}\.part", re.DOTALL)


def describe(error: Exception) -> str:
    """An error as one line that starts with the file's name, where there is one."""
    if isinstance(error, MemoryError):
        return "ran out of memory; close other programs, or run fewer jobs at once"
    text = str(error)
    if isinstance(error, OSError) and error.strerror:
        text = error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    return text.replace("\n", "\\n").replace("\r", "\\r")


def input_name(path: StrPath) -> str:
    """What messages call an input."""
    return "standard input" if os.fspath(path) == STDIN else os.fspath(path)


def short_name(path: StrPath) -> str:
    """What outputs are named after: a file's name without its folder and suffix."""
    path = Path(path)
    if os.fspath(path) == STDIN:
        return "stdin"
    return path.stem if path.stem.strip(".") else path.name  # "...wav" must not name the folder ".."


def identity(path: StrPath) -> tuple[int, int] | None:
    """What all names and links of one file have in common; None if there is no such file."""
    try:
        status = os.fstat(0) if os.fspath(path) == STDIN else Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def check_outputs(paths: Iterable[StrPath], inputs: Iterable[StrPath] = ()) -> None:
    """Refuse outputs that would replace an input, each other, or anything but an ordinary file."""
    protected = {identity(path): path for path in inputs}
    taken = set()
    for path in map(Path, paths):
        if os.fspath(path) == STDIN:
            raise CmfsepError("-: cannot write to standard output; name a file")
        if found := identity(path):
            if found in protected:
                raise CmfsepError(
                    f"{path}: would replace the input {protected[found]}; choose another output"
                )
            if not path.is_file():
                kind = "a folder" if path.is_dir() else "a device or a pipe"
                raise CmfsepError(f"{path}: is {kind}; expected the name of a file to write")
        # On macOS and Windows, names that differ only in case are one file.
        key = os.path.realpath(path).casefold()
        if key in taken:
            raise CmfsepError(f"{path}: two outputs would have this name; rename one of them")
        taken.add(key)


@contextmanager
def atomic_outputs(paths: Iterable[StrPath], inputs: Iterable[StrPath] = ()) -> Iterator[list[Path]]:
    """Yield a temporary sibling for each path, and rename them all once the block has succeeded.

    Missing folders are made. After a failure nothing new is left and old outputs are intact. The
    temporary names are hidden and end in .part, so tell the writer which format you want.
    """
    names = [Path(path) for path in paths]
    check_outputs(names, inputs)
    finals = [Path(os.path.realpath(name)) for name in names]  # through links, as the shell writes
    temporaries = [final.with_name(f"{_hidden(final)}.{os.urandom(6).hex()}.part") for final in finals]
    made: list[Path] = []
    try:
        for folder in {final.parent for final in finals}:
            _make_folder(folder, made)
            _remove_leftovers(folder, {_hidden(final) for final in finals if final.parent == folder})
        for temporary in temporaries:
            temporary.touch(exist_ok=False)  # an unwritable folder fails now, not after the work
        yield temporaries
        _rename_all(temporaries, finals)
    except BaseException as error:
        for temporary in temporaries:
            with suppress(OSError):
                temporary.unlink()
        for folder in reversed(made):
            with suppress(OSError):
                folder.rmdir()
        if isinstance(error, OSError):
            name = dict(zip(map(str, temporaries), names, strict=True)).get(str(error.filename))
            if error.errno in _NO_ROOM:
                fault = f"{name or names[0]}: cannot be written ({error.strerror})"
                raise CmfsepError(f"{fault}; free some space or write elsewhere") from error
            if name:
                raise CmfsepError(f"{name}: cannot be written ({error.strerror})") from error
        raise


def _hidden(final: Path) -> str:
    """The start of a temporary name, short enough for the rest to fit in a file name's 255 bytes."""
    return "." + os.fsencode(final.name)[:230].decode(errors="ignore")


def _make_folder(folder: Path, made: list[Path]) -> None:
    if folder.is_dir():
        return
    if folder.is_file():
        raise CmfsepError(f"{folder}: is a file; expected a folder to write into")
    _make_folder(folder.parent, made)
    folder.mkdir(parents=True, exist_ok=True)  # a job that failed may have just removed the parent
    made.append(folder)


def _remove_leftovers(folder: Path, hidden: set[str]) -> None:
    """Remove what a killed run left of these same outputs."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if (match := _TEMPORARY.fullmatch(entry.name)) and match[1] in hidden:
                with suppress(OSError):
                    Path(entry).unlink()


def _rename_all(temporaries: list[Path], finals: list[Path]) -> None:
    try:
        for temporary, final in zip(temporaries, finals, strict=True):
            temporary.replace(final)
    except (KeyboardInterrupt, SystemExit):
        # Every file is complete by now, and stopping here would leave old ones beside new ones.
        for temporary, final in zip(temporaries, finals, strict=True):
            with suppress(FileNotFoundError):
                temporary.replace(final)
        raise
