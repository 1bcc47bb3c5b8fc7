"""Outputs that appear whole or not at all, also when two runs write the same ones at once.

A run writes to `.NAME.TOKEN.part` and holds the lock `.cmfsep.TOKEN.lock` beside it, which tells its files
from those of a run that was killed. Runs take turns to rename, so a set of outputs is all from one run.
"""

import errno
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cmfsep.errors import CmfsepError
from cmfsep.system.locks import clear_if_abandoned, holding
from cmfsep.system.paths import STDIN, StrPath, identity, name_key

_MAX_NAME_BYTES = 255  # The usual file systems allow no longer name.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OURS = re.compile(r"(?P<name>\..*)\.(?P<token>[0-9a-f]{12})\.(part|lock)", re.DOTALL)
_PROGRAM = ".cmfsep"


def check_outputs(paths: Iterable[StrPath], inputs: Iterable[StrPath] = ()) -> None:
    """Refuse outputs that would replace an input, each other, or anything but an ordinary file."""
    protected = {identity(path): path for path in inputs}
    taken = set()
    for path in map(Path, paths):
        if os.fspath(path) == STDIN:
            raise CmfsepError("-: cannot write to standard output; name a file")
        if len(os.fsencode(path.name)) > _MAX_NAME_BYTES:
            raise CmfsepError(f"{path}: has a name of over {_MAX_NAME_BYTES} bytes; shorten it")
        if found := identity(path):
            if found in protected:
                raise CmfsepError(
                    f"{path}: would replace the input {protected[found]}; choose another output"
                )
            if not path.is_file():
                kind = "a folder" if path.is_dir() else "a device or a pipe"
                raise CmfsepError(f"{path}: is {kind}; expected the name of a file to write")
        key = name_key(os.path.realpath(path))
        if key in taken:
            raise CmfsepError(f"{path}: two outputs would have this name; rename one of them")
        taken.add(key)


@contextmanager
def atomic_outputs(
    paths: Iterable[StrPath],
    inputs: Iterable[StrPath] = (),
    *,
    tidy: bool = True,
    then: Callable[[], object] = lambda: None,
) -> Iterator[list[Path]]:
    """Yield a temporary sibling for each path, and rename them all once the block has succeeded.

    Missing folders are made. After a failure nothing new is left and old outputs are intact. The
    temporary names are hidden and end in .part, so tell the writer which format you want. If the block
    takes a temporary out of the list, that output is not written, and an old one of its name is removed.

    tidy: whether to call `remove_abandoned` first. A batch does that itself, once for all its mixtures.
    then: is called after the renaming, before another run may rename a set of files there.
    """
    names = [Path(path) for path in paths]
    check_outputs(names, inputs)
    if tidy:
        remove_abandoned(names)
    finals, token = list(map(_final, names)), _new_token()
    temporaries = [final.with_name(f"{_hidden(final)}.{token}.part") for final in finals]
    # All runs lock folders in the same order, so that no two can wait for each other.
    folders = sorted({final.parent for final in finals})
    try:
        with ExitStack() as stack:
            for folder in folders:
                stack.enter_context(_working_in(folder, token))
            for temporary in temporaries:
                stack.callback(_remove, temporary)
                temporary.touch(exist_ok=False)  # An unwritable folder fails now, and not after the work.
            _check_replaceable(finals)
            wanted = temporaries.copy()
            yield wanted
            if len(finals) > 1:
                for folder in folders:
                    stack.enter_context(holding(folder / f"{_PROGRAM}.lock"))
            _check_replaceable(finals)
            _rename_all(dict(zip(finals, temporaries, strict=True)), wanted)
            then()
    except OSError as error:
        name = None  # A message names the output as the user gave it, and not its temporary file.
        for given, final, temporary in zip(names, finals, temporaries, strict=True):
            if str(error.filename) in (str(final), str(temporary)):
                name = given
        if error.errno in _NO_ROOM:
            fault = f"{name or names[0]}: cannot be written ({error.strerror})"
            raise CmfsepError(f"{fault}; free some space or write elsewhere") from error
        if name:
            raise CmfsepError(f"{name}: cannot be written ({error.strerror})") from error
        raise


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder that lasts as long as the block. Unlike TMPDIR, every machine of a cluster sees it."""
    parent, token = _final(parent), _new_token()
    _tidy(parent, set())
    with _working_in(parent, token):
        folder = parent / f"{_PROGRAM}.{token}.part"
        try:
            folder.mkdir()
            yield folder
        finally:
            _remove(folder)


def remove_abandoned(paths: Iterable[Path]) -> None:
    """Remove what a killed run left of these same outputs."""
    hidden: dict[Path, set[str]] = {}
    for final in map(_final, paths):
        hidden.setdefault(final.parent, set()).add(_hidden(final))
    for folder, names in hidden.items():
        _tidy(folder, names)


def _tidy(folder: Path, hidden: set[str]) -> None:
    with suppress(OSError):  # There may be no such folder yet.
        for path in list(folder.iterdir()):
            match = _OURS.fullmatch(path.name)
            is_ours = match and (match["name"] in hidden or match["name"] == _PROGRAM)
            if match and is_ours and clear_if_abandoned(_lock_file(folder, match["token"])):
                _remove(path)


@contextmanager
def _working_in(folder: Path, token: str) -> Iterator[None]:
    """Make the folder and hold this run's lock in it. Folders that were made go again if they stay empty."""
    made: list[Path] = []
    try:
        with ExitStack() as stack:
            for tries_left in (2, 1, 0):
                try:
                    _make_folder(folder, made)
                    stack.enter_context(holding(_lock_file(folder, token)))
                    break
                except OSError as error:
                    # A run that failed may have just removed the folder, which it had made.
                    if tries_left == 0 or not isinstance(error, FileNotFoundError):
                        raise CmfsepError(f"{folder}: cannot be written to ({error.strerror})") from error
            yield
    finally:
        for path in reversed(made):
            with suppress(OSError):
                path.rmdir()


def _make_folder(folder: Path, made: list[Path]) -> None:
    if folder.is_dir():
        return
    if folder.is_file():
        raise CmfsepError(f"{folder}: is a file; expected a folder to write into")
    if folder.parent != folder:  # A drive that is not there is its own parent.
        _make_folder(folder.parent, made)
    folder.mkdir(exist_ok=True)
    made.append(folder)


def _check_replaceable(finals: list[Path]) -> None:
    """Windows will not replace a file that a player has open, and a set must not be replaced by halves."""
    for final in finals:
        with suppress(FileNotFoundError):
            final.rename(final)


def _rename_all(temporaries: dict[Path, Path], wanted: list[Path]) -> None:
    def put(final: Path, temporary: Path) -> None:
        if temporary in wanted:
            temporary.replace(final)
        else:
            final.unlink(missing_ok=True)

    try:
        for pair in temporaries.items():
            put(*pair)
    except (KeyboardInterrupt, SystemExit):
        # Every file is complete by now, and stopping here would leave old ones beside new ones.
        for pair in temporaries.items():
            with suppress(FileNotFoundError):
                put(*pair)
        raise


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _final(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Like the shell, write to where a link leads.


def _new_token() -> str:
    return os.urandom(6).hex()


def _lock_file(folder: Path, token: str) -> Path:
    return folder / f"{_PROGRAM}.{token}.lock"


def _hidden(final: Path) -> str:
    """The start of a temporary name, short enough for the rest to fit in a file's name."""
    return "." + os.fsencode(final.name)[: _MAX_NAME_BYTES - 25].decode(errors="ignore")
