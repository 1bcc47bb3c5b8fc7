"""The page's HTML. Every name passes through `escape`, and no path is written."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

from cmfsep import plots
from cmfsep.recording import Progress, no_progress
from cmfsep.report.examples import SECONDS, Clip, Files, choose, make_clips
from cmfsep.scoresheet import COLUMNS, Row, cells, group, mean, means

_CHARTED = ("si_sdr_improvement", "si_sdr", "stoi", "words_correct")
_MAX_TMRS = 25  # past this many, neighbours are pooled


def render(rows: Sequence[Row], title: str, examples: int, progress: Progress = no_progress) -> str:
    plots.require()
    methods = group(rows, lambda row: row["method"])
    summary = [{"method": name, "stems": len(own)} | means(own) for name, own in methods.items()]
    body = [
        f"<h1>{escape(title)}</h1>",
        "<h2>Means</h2>",
        _table(summary, ["method", "stems"]),
        "<p>Ratios are in dB and word scores in percent; higher is better, but for WER. "
        "SI-SDRi is the gain in SI-SDR over the mixture. ±200 dB stands for infinity.</p>",
        f"<details><summary>Every stem</summary>{_table(rows, ['method', 'mixture', 'source'])}</details>",
    ]
    if charts := list(_charts(rows)):
        body += ["<h2>Score against TMR</h2>", "<p>Each stem counts at its own source's TMR.</p>", *charts]
    if chosen := choose(rows, examples):
        order = "; the mixtures run from the best separated to the worst" if len(chosen) > 1 else ""
        body.append(
            f"<h2>Listen</h2><p>Up to the first {SECONDS} s, at one gain for each mixture{order}.</p>"
        )
    for done, mixture in enumerate(chosen, 1):
        body += _example(mixture)
        progress(done / len(chosen))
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


def curves(rows: Sequence[Row], key: str) -> plots.Curves:
    """For each method, the mean of one score at each TMR."""
    placed = [row for row in rows if key in row and "tmr" in row]
    step = next(
        (s for s in (0.1, 1, 2, 5) if len({round(row["tmr"] / s) for row in placed}) <= _MAX_TMRS), 10
    )
    return {
        method: {
            tmr: mean(pooled, key) or 0.0
            for tmr, pooled in group(own, lambda row: round(row["tmr"] / step) * step).items()
        }
        for method, own in group(placed, lambda row: row["method"]).items()
    }


def _table(rows: Sequence[Row], names: Sequence[str]) -> str:
    def line(tag: str, texts: list[str]) -> str:
        kinds = (' class="name"' if i < len(names) else "" for i in range(len(texts)))
        return "".join(
            f"<{tag}{kind}>{escape(text)}</{tag}>" for kind, text in zip(kinds, texts, strict=True)
        )

    heading, *lines = cells(rows, names)
    body = "\n".join(f"<tr>{line('td', texts)}</tr>" for texts in lines)
    return f'<div class="wide"><table class="scores"><tr>{line("th", heading)}</tr>\n{body}</table></div>'


def _charts(rows: Sequence[Row]) -> Iterator[str]:
    for key in _CHARTED:
        if lines := curves(rows, key):
            picture, label = io.BytesIO(), COLUMNS[key].label
            plots.save_curves(lines, label, picture)
            yield f'<img alt="{label} against TMR" src="{_uri("image/png", picture.getvalue())}">'


def _example(rows: Sequence[Row]) -> Iterator[str]:
    """A grid with a column a source, and lines for the mixture, the references and each method."""
    sources = list(dict.fromkeys(row["source"] for row in rows))
    grid: list[
        tuple[str, dict[str, tuple[Files, str]]]
    ] = []  # a line's name, and by source audio and caption
    if mixture := next((row["mixture_file"] for row in rows if "mixture_file" in row), None):
        grid.append(("Mixture", {sources[0]: ((mixture,), " + ".join(sources))}))
    references = {row["source"]: (tuple(row["reference_files"]), _caption(row, "tmr")) for row in rows}
    grid.append(("Reference", references))
    for method, own in group(rows, lambda row: row["method"]).items():
        scores = ("si_sdr", "si_sdr_improvement", "words_correct")
        grid.append((method, {r["source"]: ((r["estimate_file"],), _caption(r, *scores)) for r in own}))
    clips = make_clips(audio for _, line in grid for audio, _ in line.values())

    yield f'<h3>{escape(rows[0]["mixture"])}</h3><div class="wide"><table class="clips">'
    for name, line in grid:
        figures = (_figure(clips[line[s][0]], line[s][1]) if s in line else "" for s in sources)
        yield f"<tr><th>{escape(name)}</th>{''.join(f'<td>{figure}</td>' for figure in figures)}</tr>"
    yield "</table></div>"


def _caption(row: Row, *keys: str) -> str:
    scores = (f"{COLUMNS[key].heading} {row[key]:z.1f} {COLUMNS[key].unit}" for key in keys if key in row)
    return " · ".join([row["source"], *scores])


def _figure(clip: Clip, caption: str) -> str:
    return (
        f"<figure><figcaption>{escape(caption)}</figcaption>"
        f'<img alt="Spectrogram" src="{_uri("image/jpeg", clip.jpeg)}">'
        f'<audio controls preload="none" src="{_uri("audio/flac", clip.flac)}"></audio></figure>'
    )


def _uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
