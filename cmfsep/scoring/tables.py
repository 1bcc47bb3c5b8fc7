"""Rows of scores as text: a table for the terminal, and CSV for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from cmfsep.scoring import summary
from cmfsep.scoring.scoresheet import COLUMNS, IDEAL, Row, as_row, group

NAMES = ("method", "mixture", "source", "stem")
OURS = "stems"  # the method of rows that were given none, beside others that have one

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet would run, or turn into a number, a date or a truth value. Plain integers show unchanged.
_NOT_TEXT = re.compile(
    rf"""\s*[-+=@＝＋－＠].* | [\t\r\n'].*
    | (?!(0|[1-9]\d{{0,10}})\Z) \s* (
        \(?[$€£]?[\d.,]*\d[.,]?(e[-+]?\d+)?\s*[%€]?\)? | \d{{1,4}}([-/.:\ T]\d{{1,4}}){{1,5}}(\s*[ap]m)?
        | \d{{1,2}}\s*[ap]m | (\d+[-/\ ]?)?{_MONTH}[-/\ ]?\d+ | \d+[-/\ ]?{_MONTH} | true | false
    ) \s*""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


def number(value: float | None, key: str) -> str:
    return "-" if value is None else f"{value:z.{COLUMNS[key].decimals}f}"


def columns(rows: Sequence[Row]) -> list[str]:
    """The scores that any row has."""
    return [key for key in COLUMNS if any(key in row for row in rows)]


def summary_rows(rows: Sequence[Row]) -> Iterator[Row]:
    """A row for each method and score, with no source; and for each source too, where the same few recur."""
    for method, own in group(rows, lambda row: row.get("method")).items():
        for source, part in [*summary.by_source(own).items(), (None, own)]:
            for key, (value, margin, count) in summary.means(part).items():
                ends = {} if margin is None else {"low": value - margin, "high": value + margin}
                fields = {"method": method, "source": source, "score": key, "count": count, "mean": value}
                yield as_row(fields | ends)


def score_table(rows: Sequence[Row], batch: bool) -> list[str]:
    """Each method's rows, then its interval and its mean. The last line is the mean of the user's stems."""
    names = [name for name in NAMES if any(name in row for row in rows)]
    if not batch and "source" in names:
        names.remove("mixture")
    label, keys = next(name for name in names if name != "method"), columns(rows)
    lines = [[name.capitalize() for name in names] + [COLUMNS[key].heading for key in keys]]
    methods = group(rows, lambda row: row.get("method", OURS))
    for method in sorted(methods, key=lambda name: not name.startswith(IDEAL)):
        for row in methods[method] + _mean_lines(methods[method], label):
            texts = [str(({"method": method} | row).get(name, "")) for name in names]
            lines.append(texts + [number(row.get(key), key) for key in keys])
    return _aligned(lines, len(names))


def summary_table(rows: Sequence[Row]) -> list[str]:
    """Of `summary_rows`."""
    names = {
        name: default
        for name, default in {"method": OURS, "source": "(all)"}.items()
        if any(name in row for row in rows)
    }
    lines = [[*map(str.capitalize, names), "Score", "Count", "Mean", "95% low", "95% high"]]
    for row in rows:
        texts = [row.get(name, default) for name, default in names.items()]
        numbers = [number(row.get(key), row["score"]) for key in ("mean", "low", "high")]
        lines.append([*texts, COLUMNS[row["score"]].label, str(row["count"]), *numbers])
    return _aligned(lines, len(names) + 1)


def as_csv(rows: Sequence[Row]) -> str:
    """Names, then scores, then the rest of what one cell can hold."""
    present = dict.fromkeys(
        key for row in rows for key, value in row.items() if not isinstance(value, list | dict)
    )
    keys = [key for key in dict.fromkeys([*NAMES, *COLUMNS, *present]) if key in present]
    text = io.StringIO()
    text.write(",".join(keys) + "\n")
    # All text is quoted, since some spreadsheets also split at semicolons and tabs.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([_cell(({"method": OURS} | row).get(key)) for key in keys] for row in rows)
    # Excel takes a file for UTF-8 only by this mark.
    return text.getvalue() if text.getvalue().isascii() else "\ufeff" + text.getvalue()


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.fullmatch(value) else value


def _mean_lines(rows: Sequence[Row], label: str) -> list[Row]:
    if len(rows) < 2:
        return []
    means = summary.means(rows)
    margins = {key: found.margin for key, found in means.items() if found.margin is not None}
    ends = [
        {label: name} | {key: means[key].value + side * margin for key, margin in margins.items()}
        for name, side in {"95% low": -1, "95% high": 1}.items()
        if margins
    ]
    return [
        *ends,
        {label: "mean"} | summary.totals(rows) | {key: found.value for key, found in means.items()},
    ]


def _aligned(lines: Sequence[Sequence[str]], texts: int) -> list[str]:
    """The first `texts` columns to the left, and the numbers after them to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[i]) if i < texts else cell.rjust(widths[i]) for i, cell in enumerate(line)
        )
        for line in lines
    ]
