"""Rows of scores as text: a table for the terminal, and CSV for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from cmfsep.scoring import summary
from cmfsep.scoring.scoresheet import COLUMNS, IDEAL, Row, as_row, columns, group

NAMES = ("method", "mixture", "source", "stem")
OURS = "stems"  # A row with no method is shown under this one, where other rows have theirs.

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# This matches the text that a spreadsheet would run or change.
_NOT_TEXT = re.compile(
    rf"""\s*[-+=@＝＋－＠].* | [\t\r\n'].*                                # a formula, or an escape
    | (?!(0|[1-9]\d{{0,10}})\Z) \s* (                                  # not a plain integer, but
        \(?[$€£]?[\d.,]*\d[.,]?(e[-+]?\d+)?\s*[%€]?\)?                 # another number
        | \d{{1,4}}([-/.:\ T]\d{{1,4}}){{1,5}}(\s*[ap]m)? | \d{{1,2}}\s*[ap]m  # a date or a time in digits
        | (\d+[-/\ ]?)?{_MONTH}[-/\ ]?\d+ | \d+[-/\ ]?{_MONTH}         # a date that names its month
        | true | false
    ) \s*""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def number(value: float | None, key: str) -> str:
    return "-" if value is None else f"{value:z.{COLUMNS[key].decimals}f}"


def summary_rows(rows: Sequence[Row]) -> Iterator[Row]:
    """Each method's mean of each score: for each source if the same few recur, and then over all sources."""
    for method, own in group(rows, lambda row: row.get("method")).items():
        for source, part in [*summary.by_source(own).items(), (None, own)]:
            for key, (value, margin, count) in summary.means(part).items():
                fields = {"method": method, "source": source, "score": key, "count": count, "mean": value}
                if margin is not None:
                    fields.update(low=value - margin, high=value + margin)
                yield as_row(fields)


def score_table(rows: Sequence[Row], batch: bool) -> list[str]:
    """Each method's rows, then its interval and its mean. The last line is the mean of the user's stems."""
    names = [name for name in NAMES if any(name in row for row in rows)]
    if not batch and "source" in names:
        names.remove("mixture")
    label, keys = next(name for name in names if name != "method"), columns(rows)
    lines = [[name.capitalize() for name in names] + [COLUMNS[key].heading for key in keys]]
    methods = group(rows, lambda row: row.get("method", OURS))
    masks_first = sorted(methods, key=lambda name: not name.startswith(IDEAL))
    for method in masks_first:
        for row in methods[method] + _mean_lines(methods[method], label):
            texts = [str(({"method": method} | row).get(name, "")) for name in names]
            lines.append(texts + [number(row.get(key), key) for key in keys])
    return _aligned(lines, len(names))


def summary_table(rows: Sequence[Row]) -> list[str]:
    """The lines of a table of what `summary_rows` gives."""
    defaults = {"method": OURS, "source": "(all)"}
    names = [name for name in defaults if any(name in row for row in rows)]
    lines = [[*map(str.capitalize, names), "Score", "Count", "Mean", "95% low", "95% high"]]
    for row in rows:
        texts = [row.get(name, defaults[name]) for name in names]
        numbers = [number(row.get(key), row["score"]) for key in ("mean", "low", "high")]
        lines.append([*texts, COLUMNS[row["score"]].label, str(row["count"]), *numbers])
    return _aligned(lines, len(names) + 1)


def as_csv(rows: Sequence[Row]) -> str:
    """The columns are the names, then the scores, then any other field that fits in one cell."""
    present = dict.fromkeys(
        key for row in rows for key, value in row.items() if not isinstance(value, list | dict)
    )
    keys = [key for key in dict.fromkeys([*NAMES, *COLUMNS, *present]) if key in present]
    text = io.StringIO()
    text.write(",".join(keys) + "\n")
    # All text is quoted, since some spreadsheets also split at semicolons and tabs.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([_cell(({"method": OURS} | row).get(key)) for key in keys] for row in rows)
    # Excel reads a file as UTF-8 only if it starts with a byte order mark.
    return text.getvalue() if text.getvalue().isascii() else "\ufeff" + text.getvalue()


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.fullmatch(value) else value


def _mean_lines(rows: Sequence[Row], label: str) -> list[Row]:
    """The ends of the confidence interval, if there is one, and the mean, named in the column `label`."""
    if len(rows) < 2:
        return []
    low: Row = {}
    high: Row = {}
    middle = summary.totals(rows)
    for key, (value, margin, _) in summary.means(rows).items():
        middle[key] = value
        if margin is not None:
            low[key], high[key] = value - margin, value + margin
    lines = {"95% low": low, "95% high": high, "mean": middle} if low else {"mean": middle}
    return [{label: name} | line for name, line in lines.items()]


def _aligned(lines: Sequence[Sequence[str]], texts: int) -> list[str]:
    """Align the first `texts` columns to the left, and the numbers after them to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[i]) if i < texts else cell.rjust(widths[i]) for i, cell in enumerate(line)
        )
        for line in lines
    ]
