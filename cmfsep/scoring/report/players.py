"""One mixture's spectrograms and players, as HTML."""

import base64
from collections.abc import Iterator, Sequence
from html import escape

from cmfsep.scoring.report.examples import Clip, Files, make_clips
from cmfsep.scoring.scoresheet import COLUMNS, Row, group

Line = list[tuple[Files, str]]  # A line of the page has the audio and the caption of each of its players.

_CAPTIONED = ("si_sdr", "si_sdr_improvement", "words_correct")


def players(rows: Sequence[Row]) -> Iterator[str]:
    """Lines for the mixture, the references and each method, with the sources in the same order in each."""
    by_references = group(rows, lambda row: tuple(row["reference_files"]))
    sources = {files: own[0] for files, own in by_references.items()}
    lines: list[tuple[str, Line]] = []
    if mixture := next((row["mixture_file"] for row in rows if "mixture_file" in row), None):
        lines.append(("Mixture", [((mixture,), " + ".join(row["source"] for row in sources.values()))]))
    lines.append(("Reference", [(files, _caption(row, "tmr")) for files, row in sources.items()]))
    for method, own in group(rows, lambda row: row["method"]).items():
        stems = {tuple(row["reference_files"]): row for row in own}
        ordered = [stems[files] for files in sources if files in stems]
        lines.append((method, [((row["estimate_file"],), _caption(row, *_CAPTIONED)) for row in ordered]))
    clips = make_clips(audio for _, line in lines for audio, _ in line)

    yield f"<h3>{escape(rows[0]['mixture'])}</h3>"
    for name, line in lines:
        figures = (_figure(clips[audio], caption) for audio, caption in line)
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
