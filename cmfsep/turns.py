"""Who speaks when."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from cmfsep.arguments import check_number
from cmfsep.errors import CmfsepError


class Turn(NamedTuple):
    """A stretch in which someone speaks, in seconds from the start of the recording."""

    start: float
    end: float
    name: str


def checked_labels(labels: Iterable[Any], duration: float) -> list[Turn]:
    """A caller's labels, each a Turn or (start, end, name), cut to a recording of `duration` seconds."""
    try:
        turns = [Turn(*label) for label in labels]
    except TypeError as error:
        raise CmfsepError("labels are not a list of (start, end, name), with times in seconds") from error
    checked = []
    for number, turn in enumerate(turns, start=1):
        check_number(f"the start of label {number}", turn.start, -1, duration)
        check_number(f"the end of label {number}", turn.end, turn.start)
        if not isinstance(turn.name, str) or not turn.name:
            raise CmfsepError(f"the name of label {number} is {turn.name!r}; expected text")
        start, end = max(float(turn.start), 0), max(float(turn.end), 0)
        checked.append(Turn(start, min(end, duration), turn.name))
    return checked


def within(
    names: Iterable[str], spans: Iterable[Iterable[tuple[float, float]]], duration: float
) -> list[Turn]:
    """Each name's (start, end) spans as turns, in order of start and cut to the recording."""
    turns = (
        Turn(start, min(end, duration), name)
        for name, own in zip(names, spans, strict=True)
        for start, end in own
    )
    return sorted(turn for turn in turns if turn.start < turn.end)
