"""The one error type, and the import of optional extras that raises it."""

from importlib import import_module
from types import ModuleType


class CmfsepError(Exception):
    """Bad data or I/O, in one line: the file, what was found, what was expected, the fix."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that an optional extra provides, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise CmfsepError(
            f'this needs the {extra} extra ({error}); in your clone of cmfsep, run: pip install ".[{extra}]"'
        ) from error
