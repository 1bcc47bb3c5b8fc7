"""Telling a caller how far the work has come."""

from collections.abc import Callable

Progress = Callable[[float], None]  # It is called with the fraction of the work that is done.


def no_progress(fraction: float) -> None:
    """The callback for callers who do not watch."""


def part_of(progress: Progress, start: float, stop: float) -> Progress:
    """The callback for one step, which takes the work from `start` to `stop`."""
    return lambda fraction: progress(start + (stop - start) * fraction)


def nth_part(progress: Progress, index: int, count: int) -> Progress:
    """The callback for one of `count` equal steps, which are numbered from 0."""
    return part_of(progress, index / count, (index + 1) / count)
