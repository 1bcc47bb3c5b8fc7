"""Choose a few mixtures, and turn the start of their audio into pictures and sound for a page."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from cmfsep import plots
from cmfsep.audio import open_audio
from cmfsep.audio.recording import Block, even_blocks
from cmfsep.errors import CmfsepError
from cmfsep.scoring.scoresheet import Row, group, mixture_of

Files = tuple[str, ...]  # These files are heard as their sum.

SECONDS = 10  # Only so much of each file goes into the page, to keep it small.
_MIN_BROWSER_RATE = 8000  # In Hz. Browsers need not play a lower rate.
_MAX_BROWSER_RATE = 48_000  # In Hz. A higher rate adds only size.


class Clip(NamedTuple):
    jpeg: bytes
    flac: bytes


def named_files(rows: Iterable[Row]) -> set[str]:
    paths: set[str] = set()
    for row in rows:
        paths.update(row.get("reference_files", []))
        paths.update(row[key] for key in ("estimate_file", "mixture_file") if key in row)
    return paths


def choose(rows: Sequence[Row], count: int) -> list[list[Row]]:
    """The rows of `count` mixtures, evenly spread from the best to the worst, or of the median if it is 1."""
    playable = [row for row in rows if {"estimate_file", "reference_files", "si_sdr"} <= row.keys()]
    # A mixture of one source scores best but shows no separation, so it is used only if there are no others.
    mixed = [row for row in playable if "si_sdr_improvement" in row]
    mixtures = list(group(mixed or playable, mixture_of).values())
    # The mixtures that the most methods have separated are preferred, since they allow a comparison.
    by_method_count = group(mixtures, lambda mixture: len({row["method"] for row in mixture}))
    compared = by_method_count[max(by_method_count)] if mixtures else []
    ranked = sorted(compared if len(compared) >= count else mixtures, key=_merit, reverse=True)
    count = min(count, len(ranked))
    places = [len(ranked) // 2] if count == 1 else np.linspace(0, len(ranked) - 1, count).round()
    return [ranked[int(place)] for place in places]


def make_clips(wanted: Iterable[Files]) -> dict[Files, Clip]:
    """Make all clips at one gain and on one colour scale, so that their levels can be compared."""
    plots.require()
    excerpts = {files: _excerpt(files) for files in dict.fromkeys(wanted)}
    peak = max(float(np.abs(audio).max()) for audio, _ in excerpts.values()) or 1
    spectrograms = {}
    for files, (audio, rate) in excerpts.items():
        spectrograms[files] = plots.PooledSpectrogram(rate, len(audio))
        spectrograms[files].add(audio)
    top = max(spectrogram.decibels().max() for spectrogram in spectrograms.values())
    clips = {}
    for files, (audio, rate) in excerpts.items():
        picture, sound = io.BytesIO(), io.BytesIO()
        plots.save_thumbnail(spectrograms[files], top, picture)
        soundfile.write(sound, *_for_browsers(0.8 * (audio / peak), rate), "PCM_16", format="FLAC")
        clips[files] = Clip(picture.getvalue(), sound.getvalue())
    return clips


def _merit(rows: Sequence[Row]) -> float:
    return fmean(row["si_sdr_improvement" if "si_sdr_improvement" in row else "si_sdr"] for row in rows)


def _excerpt(files: Files) -> tuple[Block, int]:
    parts, rates = zip(*map(_opening, files), strict=True)
    if len({part.shape for part in parts}) > 1 or len(set(rates)) > 1:
        raise CmfsepError(f"{', '.join(files)}: have changed since they were scored; run evaluate again")
    return np.sum(parts, axis=0), rates[0]


def _opening(path: str) -> tuple[Block, int]:
    if not Path(path).is_file():
        raise CmfsepError(
            f"{path}: is no longer there; run evaluate again, or leave the audio out with --examples 0"
        )
    with open_audio(path) as recording:
        return next(even_blocks(recording, SECONDS * recording.rate)), recording.rate


def _for_browsers(audio: Block, rate: int) -> tuple[Block, int]:
    audio, playable = audio[:, :2], min(max(rate, _MIN_BROWSER_RATE), _MAX_BROWSER_RATE)
    if playable != rate:
        audio = soxr.resample(audio, rate, playable)
    return np.clip(audio, -1, 1), playable
