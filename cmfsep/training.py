"""Learn a source from clean audio."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import soxr
from numpy.typing import ArrayLike

from cmfsep.bases import EXAMPLE_RATE, Bases
from cmfsep.core import kameoka, nmf
from cmfsep.core.arrays import Indices, Real, largest, norms, power
from cmfsep.core.dictionary import audible
from cmfsep.core.stft import Stft
from cmfsep.errors import CmfsepError
from cmfsep.recording import ArrayRecording, Progress, Recording, no_progress
from cmfsep.selection import Selection, select
from cmfsep.settings import (
    MAX_RANK,
    MAX_WINDOW,
    MIN_WINDOW,
    RANK,
    WINDOW,
    Cost,
    Method,
    Model,
    Settings,
    check_choice,
)

STEPS = 100
SPARSITY = {"kl": 1.5, "euclidean": 0.05}  # for frames whose mean norm is one
MAX_CELLS = 1 << 22  # frames times bins that are factorised: two minutes at 16 kHz. More are thinned evenly.
EXAMPLES = 16  # waveforms that a factorised basis carries


def train(
    audio: ArrayLike | Sequence[ArrayLike],
    rate: int | Sequence[int],
    *,
    method: Method = "copy",
    rank: int | None = None,
    model: Model = "cmf",
    cost: Cost = "kl",
    window: float = WINDOW,
    progress: Progress = no_progress,
) -> Bases:
    """Learn a source from an array of clean audio, or from a list of arrays with one rate or a rate each.

    method: "copy" keeps the audio's frames as the bases, and serves every model. "factorize" learns `rank`
        bases: by Kameoka's CMF if that is the `model`, otherwise by NMF under `cost`. For "cmf" they also
        carry short waveforms.
    window: the STFT's window in seconds. Sources that are separated together need the same.
    """
    several = isinstance(audio, list | tuple) and all(isinstance(clip, np.ndarray) for clip in audio)
    clips = list(audio) if several else [audio]  # type: ignore[arg-type]
    rates = list(rate) if isinstance(rate, Sequence) else [rate] * len(clips)
    if len(rates) != len(clips):
        raise CmfsepError(f"{len(rates)} rates were given for {len(clips)} arrays; expected one, or one each")
    names = [f"training audio {i + 1}" if several else "the training audio" for i in range(len(clips))]
    recordings = map(ArrayRecording, clips, rates, names)  # type: ignore[arg-type]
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
    method: Method,
    rank: int | None,
    model: Model,
    cost: Cost,
    window: float,
    progress: Progress = no_progress,
) -> Bases:
    """`train` on `count` recordings, each of which need be open only until the next is asked for."""
    check_choice("method", method, Method)
    check_choice("model", model, Model)
    check_choice("cost", cost, Cost)
    if not MIN_WINDOW <= window <= MAX_WINDOW:
        raise CmfsepError(f"the window is {window} s; expected {MIN_WINDOW} to {MAX_WINDOW}")
    if method == "copy" and rank is not None:
        raise CmfsepError("copied bases have no rank; to choose one, factorize")
    if rank is not None and not 1 <= rank <= MAX_RANK:
        raise CmfsepError(f"the rank is {rank}; expected 1 to {MAX_RANK}")
    reading = 1.0 if method == "copy" else 0.1
    selection = select(recordings, lambda done: progress(reading * done / count))
    copied = _copy(selection, model, float(window))
    if method == "copy":
        return copied
    frames = len(copied.audio) // copied.stft.hop
    if (rank := rank or RANK) > frames:
        raise CmfsepError(f"{selection.name}: has {frames} frames, too few for {rank} bases; lower the rank")
    return _factorise(copied, rank, cost, lambda done: progress(reading + (1 - reading) * done))


def learn_components(mixture: Recording, count: int, settings: Settings) -> list[Bases]:
    """No-train: factorise the mixture itself, and make each basis a source, the lowest in pitch first."""
    model: Model = "kameoka" if settings.model == "kameoka" else "nmf"  # a mixture has no clean phase
    copied = _copy(select([mixture], no_progress), model, WINDOW)
    # A penalty would favour bases that hold a whole frame, and so several sources.
    bases = _factorise(copied, count, settings.cost, no_progress, sparse=False)
    centres = np.square(bases.spectra) @ np.arange(bases.stft.bins)
    return [replace(bases, spectra=bases.spectra[[k]]) for k in np.argsort(centres, kind="stable")]


def _copy(selection: Selection, model: Model, window: float) -> Bases:
    """Copy-to-train."""
    audio, rate = selection.audio, selection.rate
    if len(audio) < Stft.lasting(window, rate).size:
        raise CmfsepError(
            f"{selection.name}: holds {len(audio) / rate:.3f} s of sound, less than one window; "
            "expected about a minute"
        )
    return Bases(method="copy", model=model, rate=rate, window=window, seconds=len(audio) / rate, audio=audio)


def _factorise(copied: Bases, rank: int, cost: Cost, progress: Progress, *, sparse: bool = True) -> Bases:
    """Factorize-to-train, on the frames of copied bases."""
    stft = copied.stft
    frames = stft.frames(copied.audio)
    stride = -(-len(frames) * stft.bins // MAX_CELLS)
    spectrum = stft.transform(frames[::stride])
    kept = np.flatnonzero(audible(power(spectrum).sum(axis=1)))
    spectrum = spectrum[kept] / norms(np.abs(spectrum[kept])).mean()
    cost, first = ("euclidean", 0.2) if copied.model == "kameoka" else (cost, 1.0)
    spectra, weights = nmf.factorise(
        np.abs(spectrum),
        rank,
        steps=STEPS,
        sparsity=SPARSITY[cost] if sparse else 0,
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
