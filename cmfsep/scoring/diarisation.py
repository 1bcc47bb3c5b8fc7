"""Diarisation error: how much of who speaks when was got wrong, as pyannote.metrics defines it.

NIST's md-eval differs in two ways: it pairs the talkers before it removes the collars, and with no UEM it
scores only from the first true turn to the last.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cmfsep.arguments import check_flag, check_number, check_type
from cmfsep.errors import CmfsepError
from cmfsep.scoring.metrics import Floats
from cmfsep.turns import Turn

Span = tuple[float, float]

MAX_NAMES = 1000  # more talkers than that are the words of a transcript, and would not fit in memory


@dataclass(frozen=True, kw_only=True)
class TurnScore:
    """Errors are percentages of `speech`, and sum to `der`."""

    speech: float  # seconds; where two speak at once, both count
    der: float
    missed: float
    false_alarm: float
    confusion: float
    talkers: dict[str, str]  # the true name of each talker who was found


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
    collars = [Turn(time - collar, time + collar, "") for turn in true for time in turn[:2]]
    collars += _spans("unscored", unscored)
    regions = _spans("scored", scored or ())
    # Nothing changes between two neighbouring edges.
    edges = np.unique([time for turn in (*found, *true, *collars, *regions) for time in turn[:2]])
    (found_names, heard), (true_names, speaking) = _activity(found, edges), _activity(true, edges)
    claimed, actual = heard.sum(axis=0), speaking.sum(axis=0)
    seconds = np.diff(edges) * ~_activity(collars, edges)[1].any(axis=0)
    if scored is not None:
        seconds *= _activity(regions, edges)[1].any(axis=0)
    if skip_overlap:
        seconds *= actual < 2
    if (speech := float(seconds @ actual)) < 1e-6:
        raise CmfsepError("the true turns hold no speech to score; check them, and the collar")

    together = np.array([heard[:, talker] @ seconds[talker] for talker in speaking])
    rows, columns = linear_sum_assignment(together, maximize=True)
    pairs = [(j, k) for j, k in zip(rows, columns, strict=True) if together[j, k] > 0]
    right = sum(speaking[j] & heard[k] for j, k in pairs)
    counts = (
        np.maximum(actual - claimed, 0),
        np.maximum(claimed - actual, 0),
        np.minimum(actual, claimed) - right,
    )
    missed, false_alarm, confusion = (100 * float(seconds @ count) / speech for count in counts)
    return TurnScore(
        speech=speech,
        der=missed + false_alarm + confusion,
        missed=missed,
        false_alarm=false_alarm,
        confusion=confusion,
        talkers={found_names[k]: true_names[j] for j, k in pairs},
    )


def _activity(turns: Sequence[Turn], edges: Floats) -> tuple[list[str], NDArray[np.bool_]]:
    """The names, and (names, stretches) of who speaks. One talker's turns may overlap, and count once."""
    names = {name: k for k, name in enumerate(dict.fromkeys(turn.name for turn in turns))}
    active = np.zeros((len(names), max(len(edges) - 1, 0)), bool)
    for start, end, name in turns:
        active[names[name], edges.searchsorted(start) : edges.searchsorted(end)] = True
    return list(names), active


def _spans(kind: str, spans: Iterable[Span]) -> list[Turn]:
    check_type(kind, spans, Iterable, "a list of (start, end)")
    spans = list(spans)
    if not all(isinstance(span, tuple | list) and len(span) == 2 for span in spans):
        raise CmfsepError(f"{kind} is {spans!r}; expected a list of (start, end)")
    return _checked(kind, [Turn(*span, "") for span in spans])


def _checked(kind: str, turns: Iterable[Turn]) -> list[Turn]:
    """Those that have a length."""
    check_type(kind, turns, Iterable, "a list of Turn(start, end, name)")
    checked = []
    for turn in turns:
        if not isinstance(turn, tuple | list) or len(turn) != 3 or not isinstance(turn[2], str):
            raise CmfsepError(f"{kind} holds {turn!r}; expected a list of Turn(start, end, name)")
        check_number(f"the start of a {kind} turn", turn[0], 0)
        check_number(f"the end of a {kind} turn", turn[1], turn[0])
        if turn[0] < turn[1]:
            checked.append(Turn(float(turn[0]), float(turn[1]), turn[2]))
    if (count := len({turn.name for turn in checked})) > MAX_NAMES:
        raise CmfsepError(f"the {kind} turns have {count} names; expected at most {MAX_NAMES} talkers")
    return checked
