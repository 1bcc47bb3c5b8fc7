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

Files = tuple[str, ...]  # heard as their sum

SECONDS = 10
_BROWSER_RATES = range(8000, 48_001)


class Clip(NamedTuple):
    jpeg: bytes
    flac: bytes


def named_files(rows: Iterable[Row]) -> set[str]:
    keys = ("estimate_file", "mixture_file")
    return {path for row in rows for path in [*map(row.get, keys), *row.get("reference_files", [])] if path}


def choose(rows: Sequence[Row], count: int) -> list[list[Row]]:
    """The rows of `count` mixtures, evenly spread from the best to the worst; a lone one is the median."""
    playable = [row for row in rows if {"estimate_file", "reference_files", "si_sdr"} <= row.keys()]
    # A clean control scores best, and shows nothing of separating. So it is used only if all are such.
    mixed = [row for row in playable if "si_sdr_improvement" in row]
    mixtures = list(group(mixed or playable, mixture_of).values())
    most = max((len({row["method"] for row in mixture}) for mixture in mixtures), default=0)
    compared = [mixture for mixture in mixtures if len({row["method"] for row in mixture}) == most]
    ranked = sorted(compared if len(compared) >= count else mixtures, key=_merit, reverse=True)
    count = min(count, len(ranked))
    places = [len(ranked) // 2] if count == 1 else np.linspace(0, len(ranked) - 1, count).round()
    return [ranked[int(place)] for place in places]


def make_clips(wanted: Iterable[Files]) -> dict[Files, Clip]:
    """All at one gain and on one colour scale, so that their levels can be compared."""
    plots.require()
    excerpts = {files: _excerpt(files) for files in dict.fromkeys(wanted)}
    peak = max(float(np.abs(audio).max()) for audio, _ in excerpts.values()) or 1
    spectrograms = {}
    for files, (audio, rate) in excerpts.items():
        spectrograms[files] = plots.Spectrogram(rate, len(audio))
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
    playable = min(max(rate, _BROWSER_RATES[0]), _BROWSER_RATES[-1])
    stereo = audio[:, :2]
    return np.clip(stereo if playable == rate else soxr.resample(stereo, rate, playable), -1, 1), playable
