"""Scores as rows, and reading them back from their JSON lines. Free of NumPy."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cmfsep.errors import CmfsepError

Row = dict[str, Any]  # one source of one mixture: its names, the fields of its Score, and its files
Key = TypeVar("Key")


class Column(NamedTuple):
    heading: str
    unit: str
    decimals: int
    lower_is_better: bool = False
    weight: str | None = None  # the column that says how much each row counts in a mean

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
    "wer": Column("WER", "%", 1, True, "words"),
    "speech": Column("Speech", "s", 1),
    "missed": Column("Missed", "%", 2, True, "speech"),
    "false_alarm": Column("False", "%", 2, True, "speech"),
    "confusion": Column("Confused", "%", 2, True, "speech"),
    "der": Column("DER", "%", 2, True, "speech"),
}
TOTALS = ("words", "speech")  # amounts, which are added up and not averaged
IDEAL = "ideal-"  # starts the method of an ideal mask's rows

_TEXTS = ("method", "mixture", "source", "stem", "heard", "estimate_file", "mixture_file", "set")
_LARGEST = 1e12  # past any real score, and short of overflowing a sum


def as_row(fields: Row) -> Row:
    """Without what is not defined, and without the last digits, which depend on the processor."""
    return {key: round(v, 4) + 0 if isinstance(v, float) else v for key, v in fields.items() if v is not None}


def read_rows(paths: Iterable[Path]) -> list[Row]:
    """The rows that `evaluate --json` printed. Those without a method take their file's name as one."""
    rows: list[Row] = []
    seen: dict[tuple[str, ...], Row] = {}
    for path in paths:
        for row in _read_file(path):
            key = row["method"], row["mixture"], row.get("source", ""), *row.get("reference_files", [])
            if "reference_files" not in row or seen.setdefault(key, row) is row:
                rows.append(row)
            elif row["method"].startswith(IDEAL):  # each method's file may have brought them along
                seen[key].update(row)
            else:  # a/scores.jsonl and b/scores.jsonl would be averaged as one method
                raise CmfsepError(
                    f"{path}: scores {row.get('source', 'the turns')!r} of {row['mixture']!r} a second time "
                    f"for the method {row['method']!r}; give each method its own file name or "
                    "`evaluate --method`"
                )
    return rows


def mixture_of(row: Row) -> tuple[str, ...]:
    """What the rows of one mixture share. A name will not do: two runs may each call their mixture "mix"."""
    if "reference_files" in row and row.keys().isdisjoint({"set", "der"}):
        return (str(Path(row["reference_files"][0]).parent),)
    return row.get("set", ""), row.get("mixture", "")


def group(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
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
    # A silent reference has a row without scores, and turns have no source.
    for key in () if "der" in row else ("source",) if "reference_files" in row else ("source", "si_sdr"):
        if key not in row:
            raise ValueError(f'has no "{key}"')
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
