"""Scores as rows, and reading them back from their JSON lines. Free of NumPy."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cmfsep.errors import CmfsepError

Row = dict[str, Any]  # A row is one source of one mixture: its names, the fields of its Score, and its files.
Key = TypeVar("Key")
Item = TypeVar("Item")


class Column(NamedTuple):
    heading: str
    unit: str
    decimals: int
    lower_is_better: bool = False
    weight: str = ""  # This names the column, if any, that says how much each row counts in a mean.

    @property
    def label(self) -> str:
        return f"{self.heading} ({self.unit})" if self.unit else self.heading


COLUMNS = {
    "tmr": Column("TMR", "dB", 1),
    "si_sdr": Column("SI-SDR", "dB", 2),
    "si_sdr_improvement": Column("SI-SDRi", "dB", 2),
    "sdr": Column("SDR", "dB", 2),
    "sdr_improvement": Column("SDRi", "dB", 2),
    "sir": Column("SIR", "dB", 2),
    "sar": Column("SAR", "dB", 2),
    "stoi": Column("STOI", "", 3),
    "pesq": Column("PESQ", "", 2),
    "words": Column("Words", "", 0),
    "words_correct": Column("Correct", "%", 1, weight="words"),
    "wer": Column("WER", "%", 1, lower_is_better=True, weight="words"),
    "speech": Column("Speech", "s", 1),
    "missed": Column("Missed", "%", 2, lower_is_better=True, weight="speech"),
    "false_alarm": Column("False", "%", 2, lower_is_better=True, weight="speech"),
    "confusion": Column("Confused", "%", 2, lower_is_better=True, weight="speech"),
    "der": Column("DER", "%", 2, lower_is_better=True, weight="speech"),
}
TOTALS = ("words", "speech")  # These columns are amounts, which are added up and not averaged.
IDEAL = "ideal-"  # The method of an ideal mask's rows starts with this.

_TEXTS = ("method", "mixture", "source", "stem", "heard", "estimate_file", "mixture_file", "set")
_LARGEST = 1e12  # No real score is this large, and sums of such values cannot overflow.


def as_row(fields: Row) -> Row:
    """Drop the fields that are None, and round away the last digits, which depend on the processor."""
    # Adding zero turns -0.0 into 0.0.
    return {key: round(v, 4) + 0 if isinstance(v, float) else v for key, v in fields.items() if v is not None}


def columns(rows: Sequence[Row]) -> list[str]:
    """The keys of the columns that any row has."""
    return [key for key in COLUMNS if any(key in row for row in rows)]


def read_rows(paths: Iterable[Path]) -> list[Row]:
    """The rows that `evaluate --json` printed. Those without a method take their file's name as one."""
    rows: list[Row] = []
    seen: dict[tuple[str, ...], Row] = {}
    for path in paths:
        for row in _read_file(path):
            key = row["method"], row["mixture"], row.get("source", ""), *row.get("reference_files", [])
            if "reference_files" not in row:  # Without its files, a row cannot be known for a repeat.
                rows.append(row)
            elif key not in seen:
                seen[key] = row
                rows.append(row)
            elif row["method"].startswith(IDEAL):  # Each method's file may hold the same masks' scores.
                seen[key].update(row)
            else:  # Two files of one name, in different folders, would be averaged as one method.
                raise CmfsepError(
                    f"{path}: scores {row.get('source', 'the turns')!r} of {row['mixture']!r} a second time "
                    f"for the method {row['method']!r}; give each method its own file name or "
                    "`evaluate --method`"
                )
    return rows


def mixture_of(row: Row) -> tuple[str, ...]:
    """A key that the rows of one mixture share. Its name will not do, as two runs may both call it "mix"."""
    has_own_folder = "reference_files" in row and "set" not in row and "der" not in row
    if has_own_folder:
        return (str(Path(row["reference_files"][0]).parent),)
    return row.get("set", ""), row.get("mixture", "")


def group(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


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
    if "der" not in row:  # The scores of turns have neither a source nor an SI-SDR.
        if "source" not in row:
            raise ValueError('has no "source"')
        if "si_sdr" not in row and "reference_files" not in row:  # A silent reference has only its files.
            raise ValueError('has no "si_sdr"')
    for key, value in row.items():
        if key in COLUMNS:
            least = 0 if key in TOTALS else -_LARGEST
            fits = type(value) in (int, float) and least <= value <= _LARGEST
        elif key == "reference_files":
            fits = isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in value)
        elif key in _TEXTS:
            fits = isinstance(value, str)
        else:
            continue
        if not fits:
            raise ValueError(f'has {json.dumps(value)[:40]} as its "{key}"')
    return row
