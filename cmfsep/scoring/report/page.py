"""The page's sections. Every name passes through `escape`, and no path is written."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files

from cmfsep.progress import Progress
from cmfsep.scoring import summary
from cmfsep.scoring.report import charts
from cmfsep.scoring.report.examples import SECONDS, choose
from cmfsep.scoring.report.players import players
from cmfsep.scoring.report.table import interval, table
from cmfsep.scoring.scoresheet import COLUMNS, IDEAL, Row, columns, group
from cmfsep.scoring.tables import NAMES, number

Methods = Mapping[str, Sequence[Row]]

_CHARTED = ("stoi", "pesq", "words_correct", "der")  # These get a chart besides SI-SDR or its improvement.
_MAX_TMRS = 25  # A curve with more points than this pools neighbouring TMRs.


def render(rows: Sequence[Row], title: str, examples: int, baseline: str | None, progress: Progress) -> str:
    """The baseline is the method that the others are compared with: by default the first that is no mask."""
    methods = group(rows, lambda row: row["method"])
    baseline = baseline or next((name for name in methods if not name.startswith(IDEAL)), rows[0]["method"])
    improved = all(
        "si_sdr_improvement" in columns(own) for own in methods.values() if "si_sdr" in columns(own)
    )
    keys = ["si_sdr_improvement" if improved else "si_sdr", *_CHARTED]
    body = [
        f"<h1>{escape(title)}</h1>",
        *_means(methods),
        *_differences(methods, baseline, keys),
        *_spreads(methods, keys),
        *_against_tmr(rows, list(methods), keys),
        *_examples(rows, examples, progress),
        *_every_score(rows),
    ]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title>",
            f"<style>{files(__package__).joinpath('style.css').read_text('utf-8')}</style></head><body>",
            *body,
            "</body></html>\n",
        ]
    )


def curves(rows: Sequence[Row], key: str) -> charts.Curves:
    """For each method, the mean of one score at each TMR."""
    placed = [row for row in rows if key in row and "tmr" in row]
    for step in (0.1, 1, 2, 5, 10):
        if len({round(row["tmr"] / step) for row in placed}) <= _MAX_TMRS:
            break
    return {
        method: {
            tmr: summary.mean(pooled, key).value
            for tmr, pooled in group(own, lambda row: round(row["tmr"] / step) * step).items()
        }
        for method, own in group(placed, lambda row: row["method"]).items()
    }


def _means(methods: Methods) -> Iterator[str]:
    yield "<h2>Means</h2>"
    yield (
        "<p>± gives the 95% confidence interval, with the mixtures as independent units. Ratios are in dB, "
        "and an i marks the gain over the mixture; 200 dB stands for infinity. Higher is better, but for WER "
        "and the errors in turns, which are in percent.</p>"
    )
    yield _mean_table({(method,): own for method, own in methods.items()}, ["Method"])
    parts: dict[tuple[str, ...], list[Row]] = {
        (method, name): part
        for method, own in methods.items()
        for name, part in summary.by_source(own).items()
    }
    if parts:
        yield f"<details><summary>By source</summary>{_mean_table(parts, ['Method', 'Source'])}</details>"


def _differences(methods: Methods, baseline: str, keys: Sequence[str]) -> Iterator[str]:
    if len(methods) == 1:
        return
    paired: dict[str, dict[str, list[Row]]] = {}
    others = [method for method in methods if method != baseline]
    for method in others:
        for key in summary.means(methods[method]):
            # A score and its improvement differ from the baseline by the same amount, so only one is shown.
            is_repeat = key not in keys and (key.endswith("_improvement") or f"{key}_improvement" in keys)
            if not is_repeat and (rows := summary.differences(methods[method], methods[baseline], key)):
                paired.setdefault(method, {})[key] = rows
    yield f"<h2>Against {escape(baseline)}</h2>"
    if unpaired := [method for method in others if method not in paired]:
        yield f"<p>No source is shared with {escape(', '.join(unpaired))}.</p>"
    if not paired:
        return
    yield (
        f"<p>Each score less that of {escape(baseline)} for the same source in the same mixture. "
        "A difference is in bold where its interval excludes zero.</p>"
    )
    lines = []
    strips: dict[str, dict[str, charts.Strip]] = {key: {} for key in keys}
    for method, found in paired.items():
        line = {"Method": escape(method), "Pairs": str(max(map(len, found.values())))}
        for key, rows in found.items():
            values, mean = [row[key] for row in rows], summary.mean(rows, key)
            line[COLUMNS[key].heading] = interval(mean, key, signed=True)
            if key in keys:
                wins = [v for v in values if (v < 0 if COLUMNS[key].lower_is_better else v > 0)]
                strips[key][method] = charts.Strip(values, mean, f"better in {len(wins)} of {len(values)}")
        lines.append(line)
    yield table(lines, ["Method"])
    yield _grid(
        charts.spread(f"Difference in {COLUMNS[key].label}", own, list(methods), zero=True)
        for key, own in strips.items()
        if own
    )


def _spreads(methods: Methods, keys: Sequence[str]) -> Iterator[str]:
    figures = []
    for key in keys:
        strips = {}
        for method, own in methods.items():
            if values := [row[key] for row in own if key in row]:
                caption = f"{number(min(values), key)} to {number(max(values), key)}"
                strips[method] = charts.Strip(values, summary.mean(own, key), caption)
        if strips:
            figures.append(charts.spread(COLUMNS[key].label, strips, list(methods), zero=False))
    if figures:
        yield "<h2>Spread</h2>"
        yield (
            f"<p>The dots are up to {charts.MAX_DOTS} scores, evenly spaced in rank. The box holds the "
            "middle half, split at the median. Under it lies the mean in its interval.</p>"
        )
        yield _grid(figures)


def _against_tmr(rows: Sequence[Row], methods: Sequence[str], keys: Sequence[str]) -> Iterator[str]:
    every = {key: curves(rows, key) for key in keys}
    drawn = {key: lines for key, lines in every.items() if any(len(curve) > 1 for curve in lines.values())}
    if drawn:
        yield "<h2>Score against TMR</h2><p>Each stem counts at its own source's level against the rest.</p>"
        yield _grid([charts.lines(COLUMNS[key].label, lines, methods) for key, lines in drawn.items()])


def _examples(rows: Sequence[Row], count: int, progress: Progress) -> Iterator[str]:
    if chosen := choose(rows, count):
        order = "; the mixtures run from the best separated to the worst" if len(chosen) > 1 else ""
        yield f"<h2>Listen</h2><p>Up to the first {SECONDS} s, at one gain for each mixture{order}.</p>"
    for done, mixture in enumerate(chosen, 1):
        yield from players(mixture)
        progress(done / len(chosen))


def _every_score(rows: Sequence[Row]) -> Iterator[str]:
    names = [name for name in NAMES if any(row.get(name) for row in rows)]
    lines = [
        {name.capitalize(): escape(row.get(name, "")) for name in names}
        | {COLUMNS[key].heading: number(row[key], key) for key in COLUMNS if key in row}
        for row in rows
    ]
    whole = table(lines, [name.capitalize() for name in names])
    yield f"<h2>Every score</h2><details><summary>{len(rows)} rows</summary>{whole}</details>"


def _mean_table(groups: Mapping[tuple[str, ...], Sequence[Row]], names: Sequence[str]) -> str:
    lines = []
    for texts, own in groups.items():
        means = summary.means(own)
        line = dict(zip(names, map(escape, texts), strict=True))
        line["Scores"] = str(max((mean.rows for mean in means.values()), default=0))
        line |= {COLUMNS[key].heading: number(total, key) for key, total in summary.totals(own).items()}
        lines.append(line | {COLUMNS[key].heading: interval(mean, key) for key, mean in means.items()})
    return table(lines, names)


def _grid(figures: Iterable[str]) -> str:
    return f'<div class="charts">{"".join(figures)}</div>'
