"""Learn a source from clean audio."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import soxr
from numpy.typing import ArrayLike

from cmfsep.arguments import check_callback, check_choice, check_number, check_whole
from cmfsep.arrays import Indices, Real, largest, norms, power
from cmfsep.audio.recording import ArrayRecording, Recording
from cmfsep.bases.limits import MAX_RANK, MAX_WINDOW, MIN_WINDOW, RANK, WINDOW, Method
from cmfsep.bases.stored import EXAMPLE_RATE, Bases
from cmfsep.core.magnitude import nmf
from cmfsep.core.phase import kameoka
from cmfsep.dsp.levels import audible
from cmfsep.dsp.stft import Stft
from cmfsep.errors import CmfsepError
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.settings import Cost, Model
from cmfsep.system.threads import serial_blas
from cmfsep.training.ranges import Spliced, choose
from cmfsep.training.selection import Selection, select
from cmfsep.turns import Turn

STEPS = 100
SPARSITY = {"kl": 1.5, "euclidean": 0.05}  # for frames whose mean norm is one
MAX_CELLS = 1 << 22  # frames times bins that are factorised: two minutes at 16 kHz. More are thinned evenly.
EXAMPLES = 16  # waveforms that a factorised basis carries


def train(
    audio: ArrayLike | Sequence[ArrayLike],
    rate: int | Sequence[int],
    *,
    ranges: Sequence[tuple[float, float | None]] | None = None,
    labels: Sequence[Turn] | None = None,
    talker: str | None = None,
    method: Method = "copy",
    rank: int | None = None,
    model: Model = "cmf",
    cost: Cost | None = None,
    window: float = WINDOW,
    progress: Progress = no_progress,
) -> Bases:
    """Learn a source from an array of clean audio, or from a list of arrays with one rate or a rate each.

    ranges: of one array, the (start, end) of each part to use, in seconds. An end of None is the array's.
    labels: of one array, who speaks when. The turns that `talker` has alone are used.
    method: "copy" keeps the audio's frames as the bases, and serves every model. "factorize" learns `rank`
        bases: by Kameoka's CMF if that is the `model`, otherwise by NMF under `cost`, "kl" by default.
        For "cmf" they also carry short waveforms.
    window: the STFT's window in seconds. Sources that are separated together need the same.
    """
    several = isinstance(audio, list | tuple) and all(isinstance(clip, np.ndarray) for clip in audio)
    clips = list(audio) if several else [audio]  # type: ignore[arg-type]
    each = isinstance(rate, list | tuple) or np.ndim(rate) == 1
    rates: list[Any] = list(rate) if each else [rate] * len(clips)  # type: ignore[arg-type]
    if len(rates) != len(clips):
        raise CmfsepError(f"{len(rates)} rates were given for {len(clips)} arrays; expected one, or one each")
    names = [f"training audio {i + 1}" if several else "the training audio" for i in range(len(clips))]
    recordings: Iterable[Recording] = map(ArrayRecording, clips, rates, names)  # type: ignore[arg-type]
    if ranges is not None or labels is not None or talker is not None:
        if len(clips) != 1:
            raise CmfsepError(f"ranges and labels are of one array, but {len(clips)} were given")
        recordings = [Spliced(whole, choose(whole, ranges, labels, talker)) for whole in recordings]
    return train_recordings(
        recordings,
        len(clips),
        method=method,
        rank=rank,
        model=model,
        cost=cost,
        window=window,
        progress=progress,
    )


def train_recordings(
    recordings: Iterable[Recording],
    count: int,
    *,
    method: Method = "copy",
    rank: int | None = None,
    model: Model = "cmf",
    cost: Cost | None = None,
    window: float = WINDOW,
    progress: Progress = no_progress,
) -> Bases:
    """`train` on `count` recordings, each of which need be open only until the next is asked for."""
    check_choice("method", method, Method)
    check_choice("model", model, Model)
    if cost is not None:
        check_choice("cost", cost, Cost)
    check_number("window, in seconds,", window, MIN_WINDOW, MAX_WINDOW)
    check_callback("progress", progress)
    if method == "copy" and rank is not None:
        raise CmfsepError("copied bases have no rank; to choose one, factorize")
    if method == "copy" and (model != "cmf" or cost is not None):
        raise CmfsepError("copied bases serve every model and cost; to choose one, factorize")
    if (model, cost) == ("kameoka", "kl"):
        raise CmfsepError("cost is 'kl', but Kameoka's is always Euclidean; leave it out")
    if rank is not None:
        check_whole("rank", rank, 1, MAX_RANK)
    reading = 1.0 if method == "copy" else 0.1
    with serial_blas():
        selection = select(recordings, lambda done: progress(reading * done / count))
    copied = _copy(selection, model, float(window))
    if method == "copy":
        return copied
    frames = len(copied.audio) // copied.stft.hop
    if (rank := rank or RANK) > frames:
        raise CmfsepError(f"{selection.name}: has {frames} frames, too few for {rank} bases; lower the rank")
    with serial_blas():
        return _factorise(copied, int(rank), cost or "kl", part_of(progress, reading, 1))


def _copy(selection: Selection, model: Model, window: float) -> Bases:
    """Copy-to-train."""
    audio, rate = selection.audio, selection.rate
    if len(audio) < Stft.lasting(window, rate).size:
        raise CmfsepError(
            f"{selection.name}: holds {len(audio) / rate:.3f} s of sound, less than one window; "
            "expected about a minute"
        )
    return Bases(method="copy", model=model, rate=rate, window=window, seconds=len(audio) / rate, audio=audio)


def _factorise(copied: Bases, rank: int, cost: Cost, progress: Progress) -> Bases:
    """Factorize-to-train, on the frames of copied bases."""
    stft = copied.stft
    stride = -(-stft.count(len(copied.audio)) * stft.bins // MAX_CELLS)
    spectrum = stft.analyse(copied.audio, frames=slice(0, None, stride))
    kept = np.flatnonzero(audible(power(spectrum).sum(axis=1)))
    spectrum = spectrum[kept] / norms(np.abs(spectrum[kept])).mean()
    cost, first = ("euclidean", 0.2) if copied.model == "kameoka" else (cost, 1.0)
    spectra, weights = nmf.factorise(
        np.abs(spectrum),
        rank,
        steps=STEPS,
        sparsity=SPARSITY[cost],
        euclidean=cost == "euclidean",
        progress=lambda done: progress(first * done),
    )
    examples = copied.examples
    if copied.model == "kameoka":
        spectra = kameoka.factorise(
            spectrum, spectra, weights, lambda done: progress(first + (1 - first) * done)
        )
    elif copied.model == "cmf":
        dominance = weights / np.sqrt(weights.sum(axis=1, keepdims=True))  # loud, and largely this basis
        examples = _waveforms(copied, (stride * kept[largest(dominance.T, EXAMPLES)]).astype(np.int32))
    return replace(
        copied, method="factorize", audio=copied.audio[:0].copy(), spectra=spectra, examples=examples
    )


def _waveforms(copied: Bases, frames: Indices) -> Real:
    """The low band of each of these frames, as (..., samples) at EXAMPLE_RATE."""
    samples = round(copied.window * EXAMPLE_RATE)
    low = np.pad(soxr.resample(copied.audio, copied.rate, EXAMPLE_RATE), 2 * samples)
    centres = np.rint((frames - 1) * copied.stft.hop * (EXAMPLE_RATE / copied.rate)).astype(np.intp)
    waveforms: Real = low[centres[..., None] + 2 * samples - samples // 2 + np.arange(samples)]
    return waveforms
