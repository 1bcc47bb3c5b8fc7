"""The one error type, errors as lines of text, and the import of optional extras."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


class CmfsepError(Exception):
    """Bad data or I/O, in one line: the file, what was found, what was expected, the fix."""


def describe(error: Exception) -> str:
    """An error as one line that starts with the file's name, where there is one."""
    if isinstance(error, MemoryError):
        return "ran out of memory; close other programs, or run fewer jobs at once"
    text = str(error)
    if isinstance(error, OSError) and error.strerror:
        text = error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    return text.replace("\n", "\\n").replace("\r", "\\r")


def require_extra(modules: Iterable[str], extra: str) -> None:
    """Say how to install an extra if it is missing, without the seconds that importing it would take."""
    for module in modules:
        if not find_spec(module):
            import_extra(module, extra)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that an optional extra provides, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise CmfsepError(
            f'this needs the {extra} extra ({error}); in your clone of cmfsep, run: pip install ".[{extra}]"'
        ) from error


def first_of(items: Sequence[str], most: int) -> str:
    """A list for a message, such as "a, b and 3 more", which stays one readable line."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
