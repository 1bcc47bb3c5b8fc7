"""One mixture's spectrograms and players, as HTML."""

import base64
from collections.abc import Iterator, Sequence
from html import escape

from cmfsep.scoring.report.examples import Clip, Files, make_clips
from cmfsep.scoring.scoresheet import COLUMNS, Row, group

Line = dict[Files, tuple[Files, str]]  # by its references, each source's audio and caption


def players(rows: Sequence[Row]) -> Iterator[str]:
    """Lines for the mixture, the references and each method, with the sources in one order."""
    sources = {tuple(row["reference_files"]): row for row in reversed(rows)}
    order = list(dict.fromkeys(tuple(row["reference_files"]) for row in rows))
    lines: list[tuple[str, Line]] = []
    if mixture := next((row["mixture_file"] for row in rows if "mixture_file" in row), None):
        lines.append(
            ("Mixture", {order[0]: ((mixture,), " + ".join(sources[files]["source"] for files in order))})
        )
    lines.append(("Reference", {files: (files, _caption(row, "tmr")) for files, row in sources.items()}))
    for method, own in group(rows, lambda row: row["method"]).items():
        scores = ("si_sdr", "si_sdr_improvement", "words_correct")
        lines.append(
            (
                method,
                {tuple(r["reference_files"]): ((r["estimate_file"],), _caption(r, *scores)) for r in own},
            )
        )
    clips = make_clips(audio for _, line in lines for audio, _ in line.values())

    yield f"<h3>{escape(rows[0]['mixture'])}</h3>"
    for name, line in lines:
        figures = (_figure(clips[line[files][0]], line[files][1]) for files in order if files in line)
        yield f'<div class="clips"><h4>{escape(name)}</h4><div>{"".join(figures)}</div></div>'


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
