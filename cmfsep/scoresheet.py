"""Scores as rows: their JSON lines, their means and their table."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from cmfsep.errors import CmfsepError

Row = dict[str, Any]  # one source of one mixture: its names, the fields of its Score, and its files
Key = TypeVar("Key")


class Column(NamedTuple):
    heading: str
    unit: str
    decimals: int

    @property
    def label(self) -> str:
        return f"{self.heading} ({self.unit})" if self.unit else self.heading


COLUMNS = {
    "tmr": Column("TMR", "dB", 1),
    "si_sdr": Column("SI-SDR", "dB", 2),
    "si_sdr_improvement": Column("SI-SDRi", "dB", 2),
    "sdr": Column("SDR", "dB", 2),
    "sir": Column("SIR", "dB", 2),
    "sar": Column("SAR", "dB", 2),
    "stoi": Column("STOI", "", 3),
    "words": Column("Words", "", 0),
    "words_correct": Column("Correct", "%", 1),
    "wer": Column("WER", "%", 1),
}
_PER_WORD = ("words_correct", "wer")
_LARGEST = 1e12  # past any real score, and short of overflowing a sum


def read_rows(paths: Iterable[Path]) -> list[Row]:
    """The rows that `evaluate --json` printed. Those without a method take their file's name as one."""
    rows, seen = [], set()
    for path in paths:
        for row in _read_file(path):
            # Else a/scores.jsonl and b/scores.jsonl would be averaged as one method.
            key = row["method"], row["mixture"], row["source"], *row.get("reference_files", [])
            if key in seen and "reference_files" in row:
                raise CmfsepError(
                    f"{path}: scores {row['source']!r} of {row['mixture']!r} a second time for the method "
                    f"{row['method']!r}; give each method its own file name or `evaluate --method`"
                )
            seen.add(key)
            rows.append(row)
    return rows


def group(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def mean(rows: Iterable[Row], key: str) -> float | None:
    """A column over the rows that have it: a plain mean, but words are totalled and each word counts once."""
    having = [row for row in rows if row.get(key) is not None]
    if not having:
        return None
    values = [float(row[key]) for row in having]
    if key == "words":
        return sum(values)
    return fmean(values, [row.get("words") or 1 for row in having] if key in _PER_WORD else None)


def means(rows: Sequence[Row]) -> Row:
    return {key: mean(rows, key) for key in COLUMNS if key != "tmr"}


def cells(rows: Sequence[Row], names: Sequence[str]) -> list[list[str]]:
    """A heading and a line for each row: the given names, then each score that any row has."""
    columns = {
        key: column for key, column in COLUMNS.items() if any(row.get(key) is not None for row in rows)
    }
    table = [[name.capitalize() for name in names] + [column.heading for column in columns.values()]]
    for row in rows:
        scores = ["-" if row.get(k) is None else f"{row[k]:z.{c.decimals}f}" for k, c in columns.items()]
        table.append([str(row.get(name, "")) for name in names] + scores)
    return table


def _read_file(path: Path) -> list[Row]:
    advice = "expected the output of `cmfsep evaluate --json`"
    rows = []
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    try:
                        rows.append({"method": path.stem, "mixture": ""} | _parse(line))
                    except ValueError as error:
                        raise CmfsepError(f"{path}: line {number} {error}; {advice}") from error
    except UnicodeDecodeError as error:
        raise CmfsepError(f"{path}: is not UTF-8 text; {advice}, saved as UTF-8") from error
    if not rows:
        raise CmfsepError(f"{path}: is empty; {advice}")
    return rows


def _parse(line: str) -> Row:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise ValueError("is not one JSON object")
    row = {key: value for key, value in row.items() if value is not None}
    for key in ("source", "si_sdr"):
        if key not in row:
            raise ValueError(f'has no "{key}"')
    for key, value in row.items():
        if key in COLUMNS:
            least = 0 if key == "words" else -_LARGEST
            fits = type(value) in (int, float) and least <= value <= _LARGEST
        elif key == "reference_files":
            fits = isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in value)
        elif key in ("method", "mixture", "source", "heard", "estimate_file", "mixture_file"):
            fits = isinstance(value, str)
        else:
            continue
        if not fits:
            raise ValueError(f'has {json.dumps(value)[:40]} as its "{key}"')
    return row
