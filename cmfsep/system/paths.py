"""What a path is called, and which file it leads to."""

import os
import re
import sys
import unicodedata
from pathlib import Path
from typing import BinaryIO

from cmfsep.errors import CmfsepError

StrPath = str | os.PathLike[str]

STDIN = "-"
MAX_NAME_BYTES = 200  # A file's name can have 255, and this leaves room for what is added to it.

_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\..*)?", re.IGNORECASE)


def check_path(name: str, value: object) -> None:
    """Refuse an argument that is no path."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise CmfsepError(f"{name} is {value!r}; expected the path of a file")


def input_name(path: StrPath) -> str:
    """What messages call an input."""
    return "standard input" if os.fspath(path) == STDIN else os.fspath(path)


def standard_input(*, may_be_typed: bool = False) -> BinaryIO:
    """Its bytes. Nobody types audio or a matrix, so on a terminal the program would only seem to hang."""
    if sys.stdin is None:
        raise CmfsepError(f"{input_name(STDIN)}: is closed; pipe the data in, or name a file")
    if sys.stdin.isatty() and not may_be_typed:
        raise CmfsepError(f"{input_name(STDIN)}: is a terminal; pipe the data in, or name a file")
    return sys.stdin.buffer


def short_name(path: StrPath) -> str:
    """What outputs are named after: a file's name without its folder and suffix."""
    path = Path(path)
    if os.fspath(path) == STDIN:
        return "stdin"
    return path.stem if path.stem.strip(".") else path.name  # The stem of "...wav" would be the folder "..".


def identity(path: StrPath) -> tuple[int, int] | None:
    """What all names and links of one file have in common; None if there is no such file."""
    try:
        status = os.fstat(0) if os.fspath(path) == STDIN else Path(path).stat()
    except (OSError, ValueError):
        return None
    # Some of Windows' network drives give every file the number 0.
    return status.st_dev, status.st_ino or hash(os.path.normcase(os.path.realpath(path)))


def name_fault(name: str) -> str | None:
    """Why a user's word could not name a file on every system, if it could not."""
    if not name.strip():
        return "is empty"
    if found := _FORBIDDEN.search(name):
        return f"holds {found[0]!r}, which a file's name cannot"
    if name.startswith("."):
        return "starts with a dot, which would hide its file"
    if _DEVICE.fullmatch(name):
        return "is the name of a device on Windows"
    try:
        size = len(os.fsencode(name))
    except UnicodeEncodeError:
        return "has letters that file names lack in this locale, unless PYTHONUTF8=1 is set"
    if size > MAX_NAME_BYTES:
        return f"is longer than the {MAX_NAME_BYTES} bytes that a file's name has room for"
    return None


def name_key(name: StrPath) -> str:
    """A key that is equal for two names if they are the same file on macOS or Windows."""
    return unicodedata.normalize("NFC", os.fspath(name)).casefold().rstrip(". ")
