"""Means of scores, and of the differences between two methods, with 95% confidence intervals."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from cmfsep.scoring.scoresheet import COLUMNS, TOTALS, Row, group, mixture_of

MAX_SOURCE_NAMES = 8  # more names than that are talkers who come and go, not parts that every mixture has


class Mean(NamedTuple):
    value: float
    margin: float | None  # half the width of the interval, which takes two mixtures
    rows: int


def mean(rows: Iterable[Row], key: str) -> Mean | None:
    """Of the rows that have this score. Each word, or each second of speech, counts once.

    The sources of one mixture rise and fall together, so the mixtures are the independent units, and the
    interval is Student's for a ratio of their totals.
    """
    having = [row for row in rows if key in row]
    if not having:
        return None
    totals = []
    for own in group(having, mixture_of).values():
        weights = [row.get(COLUMNS[key].weight or "") or 1 for row in own]
        totals.append(
            (sum(row[key] * weight for row, weight in zip(own, weights, strict=True)), sum(weights))
        )
    count, weight = len(totals), sum(w for _, w in totals)
    value = math.fsum(total for total, _ in totals) / weight
    if count < 2:
        return Mean(value, None, len(having))
    from scipy.special import stdtrit

    error = math.sqrt(count / (count - 1)) * math.hypot(*(total - value * w for total, w in totals)) / weight
    return Mean(value, float(stdtrit(count - 1, 0.975)) * error, len(having))


def means(rows: Sequence[Row]) -> dict[str, Mean]:
    """Of each column that is a score."""
    keys = (key for key in COLUMNS if key != "tmr" and key not in TOTALS)
    return {key: found for key in keys if (found := mean(rows, key))}


def totals(rows: Sequence[Row]) -> Row:
    return {key: sum(row.get(key, 0) for row in rows) for key in TOTALS if any(key in row for row in rows)}


def by_source(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The rows of each source where the same few recur, as speech and noise do, which no mean should mix."""
    sources = group((row for row in rows if "source" in row), lambda row: row["source"])
    return sources if 1 < len(sources) <= MAX_SOURCE_NAMES and len(rows) >= 2 * len(sources) else {}


def differences(rows: Sequence[Row], baseline: Sequence[Row], key: str) -> list[Row]:
    """Those of `rows` that the baseline has too, each with its score less the baseline's."""
    ours, theirs = ([row for row in own if key in row] for own in (rows, baseline))
    for identify in _IDENTITIES:
        partners = {found: own[0] for found, own in group(theirs, identify).items() if len(own) == 1}
        if paired := [
            row | {key: row[key] - partners[identify(row)][key]} for row in ours if identify(row) in partners
        ]:
            return paired
    return []


def _by_files(row: Row) -> Hashable:
    """Whatever the stems were called: one method's `other` may be another's `ben`."""
    return mixture_of(row), *row.get("reference_files", [row.get("source")])


def _by_names(row: Row) -> Hashable:
    """For scores from another copy of the set. The TMR tells it from another set with the same names."""
    return row["mixture"], row.get("source"), round(row.get("tmr") or row.get("speech") or 0, 1)


_IDENTITIES: tuple[Callable[[Row], Hashable], ...] = (_by_files, _by_names)
