"""Learn a source from clean audio."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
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
from cmfsep.training.ranges import Spliced, checked_ranges
from cmfsep.training.selection import Selection, select
from cmfsep.turns import Turn

STEPS = 100  # A factorisation makes this many multiplicative updates.
SPARSITY = {"kl": 1.5, "euclidean": 0.05}  # These penalties on the weights suit frames of a mean norm of one.
MAX_CELLS = 1 << 22  # At most this many frames times bins are factorised, which is two minutes at 16 kHz.
EXAMPLES = 16  # A factorised basis carries this many waveforms.
READING_SHARE = 0.1  # Reading the audio takes this share of the progress bar, if a factorisation follows.
NMF_SHARE = 0.2  # NMF takes this share of a factorisation's progress, if Kameoka's model follows.


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """How to make bases. `train` says what each option means."""

    method: Method = "copy"
    rank: int | None = None
    model: Model = "cmf"
    cost: Cost | None = None
    window: float = WINDOW

    def __post_init__(self) -> None:
        check_choice("method", self.method, Method)
        check_choice("model", self.model, Model)
        if self.cost is not None:
            check_choice("cost", self.cost, Cost)
        check_number("window, in seconds,", self.window, MIN_WINDOW, MAX_WINDOW)
        if self.method == "copy" and self.rank is not None:
            raise CmfsepError('copied bases have no rank; to choose one, give method="factorize"')
        if self.method == "copy" and (self.model != "cmf" or self.cost is not None):
            raise CmfsepError(
                'copied bases serve every model and cost; to choose one, give method="factorize"'
            )
        if self.model == "kameoka" and self.cost == "kl":
            raise CmfsepError("cost is 'kl', but Kameoka's is always Euclidean; leave it out")
        if self.rank is not None:
            check_whole("rank", self.rank, 1, MAX_RANK)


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

    ranges: the (start, end) of each part of a single array to use, in seconds. An end of None is the array's.
    labels: who speaks when in a single array. The stretches in which only `talker` speaks are used.
    method: "copy" keeps the audio's frames as the bases, and serves every model. "factorize" learns `rank`
        bases: by Kameoka's CMF if that is the `model`, otherwise by NMF under `cost`, "kl" by default.
        For "cmf" they also carry short waveforms.
    window: the STFT's window in seconds. Sources that are separated together need the same.
    """
    options = TrainingOptions(method=method, rank=rank, model=model, cost=cost, window=window)
    check_callback("progress", progress)
    recordings = _as_recordings(audio, rate)
    if ranges is not None or labels is not None or talker is not None:
        if len(recordings) != 1:
            raise CmfsepError(f"ranges and labels need a single array, but {len(recordings)} were given")
        (whole,) = recordings
        recordings = [Spliced(whole, checked_ranges(whole, ranges, labels, talker))]
    return train_recordings(recordings, len(recordings), options, progress)


def _as_recordings(audio: Any, rate: Any) -> list[Recording]:
    if isinstance(audio, list | tuple) and all(isinstance(clip, np.ndarray) for clip in audio):
        clips = {f"training audio {number}": clip for number, clip in enumerate(audio, 1)}
    else:
        clips = {"the training audio": audio}
    has_rate_each = isinstance(rate, list | tuple) or np.ndim(rate) == 1
    rates = list(rate) if has_rate_each else [rate] * len(clips)
    if len(rates) != len(clips):
        raise CmfsepError(f"{len(rates)} rates were given for {len(clips)} arrays; expected one, or one each")
    return [ArrayRecording(clips[name], own, name) for name, own in zip(clips, rates, strict=True)]


def train_recordings(
    recordings: Iterable[Recording], count: int, options: TrainingOptions, progress: Progress
) -> Bases:
    """Learn from `count` recordings, each of which need be open only until the next is asked for."""
    reading = 1.0 if options.method == "copy" else READING_SHARE
    with serial_blas():
        selection = select(recordings, count, part_of(progress, 0, reading))
        copied = _copy(selection, options.model, float(options.window))
        if options.method == "copy":
            return copied
        rank, frames = int(options.rank or RANK), len(copied.audio) // copied.stft.hop
        if rank > frames:
            raise CmfsepError(
                f"{selection.name}: has {frames} frames, too few for {rank} bases; lower the rank"
            )
        return _factorise(copied, rank, options.cost or "kl", part_of(progress, reading, 1))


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
    stride = math.ceil(stft.count(len(copied.audio)) * stft.bins / MAX_CELLS)
    spectrum = stft.analyse(copied.audio, frames=slice(0, None, stride))
    kept = np.flatnonzero(audible(power(spectrum).sum(axis=1)))
    spectrum = spectrum[kept] / norms(np.abs(spectrum[kept])).mean()
    nmf_share = 1.0
    if copied.model == "kameoka":
        cost, nmf_share = "euclidean", NMF_SHARE
    spectra, weights = nmf.factorise(
        np.abs(spectrum),
        rank,
        steps=STEPS,
        sparsity=SPARSITY[cost],
        euclidean=cost == "euclidean",
        progress=part_of(progress, 0, nmf_share),
    )
    examples = copied.examples
    if copied.model == "kameoka":
        spectra = kameoka.factorise(spectrum, spectra, weights, part_of(progress, nmf_share, 1))
    elif copied.model == "cmf":
        # A basis's examples are the frames in which it is both loud and a large part of the whole.
        dominance = weights / np.sqrt(weights.sum(axis=1, keepdims=True))
        frames = stride * kept[largest(dominance.T, EXAMPLES)]
        examples = _waveforms(copied, frames.astype(np.int32))
    return replace(
        copied, method="factorize", audio=copied.audio[:0].copy(), spectra=spectra, examples=examples
    )


def _waveforms(copied: Bases, frames: Indices) -> Real:
    """The low band of each of these frames, as (..., samples) at EXAMPLE_RATE."""
    samples = round(copied.window * EXAMPLE_RATE)
    padding = 2 * samples
    low_band = np.pad(soxr.resample(copied.audio, copied.rate, EXAMPLE_RATE), padding)
    centres = np.rint((frames - 1) * copied.stft.hop * (EXAMPLE_RATE / copied.rate)).astype(np.intp)
    starts = padding + centres - samples // 2
    waveforms: Real = low_band[starts[..., None] + np.arange(samples)]
    return waveforms
