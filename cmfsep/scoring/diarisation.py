"""Diarisation error: how much of who speaks when was got wrong, as pyannote.metrics defines it.

NIST's md-eval differs in two ways: it pairs the talkers before it removes the collars, and with no UEM it
scores only from the first true turn to the last.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cmfsep.arguments import check_flag, check_number, check_type
from cmfsep.arrays import Flags
from cmfsep.errors import CmfsepError
from cmfsep.scoring.metrics import Floats
from cmfsep.scoring.scoresheet import group
from cmfsep.turns import Turn

Span = tuple[float, float]

# A file with more names than this probably labels words, and its table of activity would not fit in memory.
MAX_NAMES = 1000


@dataclass(frozen=True, kw_only=True)
class TurnScore:
    """Errors are percentages of `speech`, and sum to `der`."""

    speech: float  # In seconds. Where two speak at once, both count.
    der: float
    missed: float
    false_alarm: float
    confusion: float
    talkers: dict[str, str]  # Maps each talker who was found to their true name.


def diarisation_error(
    found: Iterable[Turn],
    true: Iterable[Turn],
    *,
    collar: float = 0.0,
    skip_overlap: bool = False,
    scored: Iterable[Span] | None = None,
    unscored: Iterable[Span] = (),
) -> TurnScore:
    """Score turns against the true ones, with the talkers paired so that they agree the longest.

    collar: seconds before and after each true start and end that are not scored.
    skip_overlap: do not score where several truly speak at once.
    scored, unscored: each (start, end). Score only within the first, as in a UEM, and not within the second.
    """
    from scipy.optimize import linear_sum_assignment

    check_number("collar", collar, 0)
    check_flag("skip_overlap", skip_overlap)
    found, true = _checked("found", found), _checked("true", true)
    excluded = [Turn(time - collar, time + collar, "") for turn in true for time in (turn.start, turn.end)]
    excluded += _spans("unscored", unscored)
    included = _spans("scored", scored or ())
    # Time is cut into segments at every start and end, so nothing changes within a segment.
    edges = np.unique([(turn.start, turn.end) for turn in (*found, *true, *excluded, *included)])
    found_names, found_active = _activity(found, edges)
    true_names, true_active = _activity(true, edges)
    found_count, true_count = found_active.sum(axis=0), true_active.sum(axis=0)

    seconds = np.diff(edges)
    seconds[_covered(excluded, edges)] = 0
    if scored is not None:
        seconds[~_covered(included, edges)] = 0
    if skip_overlap:
        seconds[true_count > 1] = 0
    speech = float(seconds @ true_count)
    if speech < 1e-6:
        raise CmfsepError("the true turns hold no speech to score; check them, and the collar")

    together = np.array([found_active[:, active] @ seconds[active] for active in true_active])
    rows, columns = linear_sum_assignment(together, maximize=True)
    pairs = [(j, k) for j, k in zip(rows, columns, strict=True) if together[j, k] > 0]
    correct_count = sum(true_active[j] & found_active[k] for j, k in pairs)
    missed = 100 * float(seconds @ np.maximum(true_count - found_count, 0)) / speech
    false_alarm = 100 * float(seconds @ np.maximum(found_count - true_count, 0)) / speech
    confusion = 100 * float(seconds @ (np.minimum(true_count, found_count) - correct_count)) / speech
    return TurnScore(
        speech=speech,
        der=missed + false_alarm + confusion,
        missed=missed,
        false_alarm=false_alarm,
        confusion=confusion,
        talkers={found_names[k]: true_names[j] for j, k in pairs},
    )


def _activity(turns: Sequence[Turn], edges: Floats) -> tuple[list[str], Flags]:
    """The talkers' names, and who speaks when as (talkers, segments)."""
    names = list(dict.fromkeys(turn.name for turn in turns))
    active = np.zeros((len(names), max(len(edges) - 1, 0)), bool)
    for row, own in enumerate(group(turns, lambda turn: turn.name).values()):
        active[row] = _covered(own, edges)
    return names, active


def _covered(turns: Sequence[Turn], edges: Floats) -> Flags:
    """Which segments lie within at least one of the turns."""
    covered = np.zeros(max(len(edges) - 1, 0), bool)
    for turn in turns:
        covered[edges.searchsorted(turn.start) : edges.searchsorted(turn.end)] = True
    return covered


def _spans(kind: str, spans: Iterable[Span]) -> list[Turn]:
    check_type(kind, spans, Iterable, "a list of (start, end)")
    spans = list(spans)
    if not all(isinstance(span, tuple | list) and len(span) == 2 for span in spans):
        raise CmfsepError(f"{kind} is {spans!r}; expected a list of (start, end)")
    return _checked(kind, [Turn(*span, "") for span in spans])


def _checked(kind: str, turns: Iterable[Turn]) -> list[Turn]:
    """Refuse what is not a list of turns, and drop the turns that have no length."""
    check_type(kind, turns, Iterable, "a list of Turn(start, end, name)")
    checked = []
    for turn in turns:
        if not isinstance(turn, tuple | list) or len(turn) != 3 or not isinstance(turn[2], str):
            raise CmfsepError(f"{kind} holds {turn!r}; expected a list of Turn(start, end, name)")
        start, end, name = turn
        check_number(f"the start of a {kind} turn", start, 0)
        check_number(f"the end of a {kind} turn", end, start)
        if start < end:
            checked.append(Turn(float(start), float(end), name))
    if (count := len({turn.name for turn in checked})) > MAX_NAMES:
        raise CmfsepError(f"the {kind} turns have {count} names; expected at most {MAX_NAMES} talkers")
    return checked
