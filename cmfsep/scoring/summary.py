"""Means of scores, and of the differences between two methods, with 95% confidence intervals."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from cmfsep.scoring.scoresheet import COLUMNS, TOTALS, Row, columns, group, mixture_of

# A set with more source names than this names its talkers, and not roles such as speech and noise.
MAX_SOURCE_NAMES = 8


class Mean(NamedTuple):
    value: float
    margin: float | None  # This is half the width of the interval. One mixture alone gives none.
    rows: int


def mean(rows: Iterable[Row], key: str) -> Mean:
    """The mean over the rows that have this score. Each word, or each second of speech, counts once.

    The sources of one mixture rise and fall together, so the mixtures are the independent units, and the
    interval is Student's for a ratio of their totals.
    """
    having = [row for row in rows if key in row]
    sums, weights = [], []
    for own in group(having, mixture_of).values():
        row_weights = [row.get(COLUMNS[key].weight) or 1 for row in own]
        sums.append(sum(row[key] * weight for row, weight in zip(own, row_weights, strict=True)))
        weights.append(sum(row_weights))
    value, count = math.fsum(sums) / sum(weights), len(sums)
    if count < 2:
        return Mean(value, None, len(having))
    from scipy.special import stdtrit

    residuals = [total - value * weight for total, weight in zip(sums, weights, strict=True)]
    standard_error = math.sqrt(count / (count - 1)) * math.hypot(*residuals) / sum(weights)
    return Mean(value, float(stdtrit(count - 1, 0.975)) * standard_error, len(having))


def means(rows: Sequence[Row]) -> dict[str, Mean]:
    """The mean of each column that is a score."""
    return {key: mean(rows, key) for key in columns(rows) if key != "tmr" and key not in TOTALS}


def totals(rows: Sequence[Row]) -> Row:
    return {key: sum(row.get(key, 0) for row in rows) for key in columns(rows) if key in TOTALS}


def by_source(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The rows of each source, if the same few names recur, as speech and noise do. Otherwise nothing."""
    sources = group((row for row in rows if "source" in row), lambda row: row["source"])
    return sources if 1 < len(sources) <= MAX_SOURCE_NAMES and len(rows) >= 2 * len(sources) else {}


def differences(rows: Sequence[Row], baseline: Sequence[Row], key: str) -> list[Row]:
    """Those of `rows` that the baseline has too, each with its score less the baseline's."""
    ours = [row for row in rows if key in row]
    theirs = [row for row in baseline if key in row]
    for identify in (_by_files, _by_names):
        partners = {identity: own[0] for identity, own in group(theirs, identify).items() if len(own) == 1}
        if shared := [row for row in ours if identify(row) in partners]:
            return [row | {key: row[key] - partners[identify(row)][key]} for row in shared]
    return []


def _by_files(row: Row) -> Hashable:
    """Identify a source by its reference files, since one method's `other` may be another's `ben`."""
    return mixture_of(row), *row.get("reference_files", [row.get("source")])


def _by_names(row: Row) -> Hashable:
    """Identify a source in another copy of the set. Its TMR rules out other sets with the same names."""
    return row["mixture"], row.get("source"), round(row.get("tmr") or row.get("speech") or 0, 1)
