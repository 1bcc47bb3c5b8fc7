"""Checks on what callers pass to the public functions. Each raises a CmfsepError that names the argument."""

import math
from numbers import Integral, Real
from typing import get_args

from cmfsep.errors import CmfsepError


def check_choice(name: str, value: object, choices: object) -> None:
    """Refuse a value that is not one of a Literal type's."""
    if not isinstance(value, str) or value not in get_args(choices):
        raise CmfsepError(f"{name} is {value!r}; expected one of {', '.join(get_args(choices))}")


def check_whole(name: str, value: object, least: int, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise CmfsepError(f"{name} is {value!r}; expected a whole number{_range(least, most)}")


def check_number(name: str, value: object, least: float, most: float = math.inf) -> None:
    """Refuse anything but a finite number within these limits."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and least <= number <= most):
        raise CmfsepError(f"{name} is {value!r}; expected a number{_range(least, most)}")


def check_flag(name: str, value: object) -> None:
    is_numpy_flag = getattr(value, "ndim", None) == 0 and value in (False, True)
    if not (isinstance(value, bool) or is_numpy_flag):
        raise CmfsepError(f"{name} is {value!r}; expected True or False")


def check_type(name: str, value: object, kind: type, expected: str) -> None:
    if not isinstance(value, kind):
        raise CmfsepError(f"{name} is of type {type(value).__name__}; expected {expected}")


def check_callback(name: str, value: object) -> None:
    if not callable(value):
        raise CmfsepError(f"{name} is {value!r}; expected a function")


def _range(least: float, most: float) -> str:
    return f", {least:g} or more" if most == math.inf else f" from {least:g} to {most:g}"
