"""Telling a caller how far the work has come."""

from collections.abc import Callable

Progress = Callable[[float], None]  # called with the fraction of the work that is done


def no_progress(fraction: float) -> None:
    """The callback for callers who do not watch."""


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    """The callback for one step, which takes the work from `start` to `stop`."""
    return lambda fraction: progress(start + (stop - start) * fraction)
