"""Enrolment: lay trained bases out on a mixture's frequency grid. The mixture itself is never resampled."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import soxr

from cmfsep.arrays import Complex, Real
from cmfsep.bases.stored import EXAMPLE_RATE, MAX_RATE, Bases
from cmfsep.core.dictionary import Source, copy_frames, equalise, from_factors
from cmfsep.core.effort import Budget
from cmfsep.diarization.enrolled import Sample
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.pitch import speech_likeness
from cmfsep.dsp.stft import TAPER, Stft
from cmfsep.system.threads import Threads

# Beyond this relative change of pitch, the formants move enough to make another voice.
MAX_PITCH_SHIFT = 0.12
# This bounds the audio that is copied over all sources and pitches, which then takes some 190 MB.
MAX_COPIED_SECONDS = 1200
# A sample is surely not a voice below the first share of speech in its sound, and surely one from the second.
VOICE_SPEECH_SHARES = 0.35, 0.65
# A band with less than this share of a basis's norm tells nothing of a filter.
SPECTRUM_FLOOR = np.float32(1e-4)


def common_grid(bases: Sequence[Bases], stft: Stft, rate: int) -> Grid:
    """The mixture's bins, as far up as every source's training audio reaches."""
    top = min([rate, MAX_RATE, *(source.rate for source in bases)])
    return Grid(stft.size * top // (2 * rate) + 1, rate / stft.size, stft.overlap)


def from_audio(audio: Real, rate: int, window: float) -> Bases | None:
    """Copy-to-train on a part of the mixture, if there is enough of it."""
    if len(audio) < rate / 2 or not audio.any():
        return None
    audio = audio / np.abs(audio).max()
    return Bases(method="copy", model="cmf", rate=rate, window=window, seconds=len(audio) / rate, audio=audio)


class Embedded(NamedTuple):
    """speech: what diarization knows of a source, if it has audio. voice: how surely it is one, 0 to 1."""

    speech: Sample | None
    voice: float


def embed_sample(bases: Bases) -> Embedded:
    if bases.method == "copy":
        sample = Sample.of(bases.audio, bases.rate)
        return Embedded(sample, float(ramp(sample.share, *VOICE_SPEECH_SHARES)))
    # Factorised bases keep no audio for the speech detector.
    grid = common_grid([bases], bases.stft, bases.rate)
    return Embedded(None, speech_likeness(from_factors(_regrid(bases, grid), grid).spectra, grid))


def affordable(budget: Budget, sources: Sequence[Bases]) -> Budget:
    """The budget, with fewer pitches further apart if the copies would exceed MAX_COPIED_SECONDS."""
    copied = [bases for bases in sources if bases.method == "copy"]
    for pitches in range(budget.pitches, 0, -1):
        fewer = replace(
            budget, pitches=pitches, pitch_step=budget.pitch_step * (budget.pitches / pitches) ** 0.5
        )
        seconds = sum(len(_shifts(bases, fewer)) * len(bases.audio) / bases.rate for bases in copied)
        if seconds <= MAX_COPIED_SECONDS:
            break
    return fewer


def prepare(bases: Bases, grid: Grid, budget: Budget, threads: Threads, *, voice: bool) -> list[Source]:
    """A source as the parts that a Dictionary stacks, with its own pitch in the middle."""
    pitches = threads.map(lambda task: task(), _tasks(bases, grid, budget))
    # Shifting a voice's pitch also shifts its formants, its microphone and its room, so those are put back.
    # An instrument is left alone, because the peaks of its mean spectrum are its notes.
    if voice:
        unshifted = pitches[len(pitches) // 2]
        match_spectrum([part for part in pitches if part is not unshifted], unshifted, grid)
    return pitches


def match_spectrum(parts: Sequence[Source], like: Source, grid: Grid) -> None:
    """Filter each part, in place, so that its mean spectrum is that of another."""
    for part in parts:
        gain = (like.spectra.mean(axis=0) + SPECTRUM_FLOOR) / (part.spectra.mean(axis=0) + SPECTRUM_FLOOR)
        equalise(part.spectra, gain, grid)
        part.atoms[:] *= gain[: grid.low]


def _tasks(bases: Bases, grid: Grid, budget: Budget) -> list[Callable[[], Source]]:
    if bases.method == "factorize":
        return [lambda: from_factors(_regrid(bases, grid), grid, _example_spectra(bases, grid))]
    if budget.literal:
        return [partial(_copy, bases, grid, stretch=1, stride=1, offset=0)]
    shifts = _shifts(bases, budget)
    stride = max(1, round(budget.stride / max(_density(bases), 1)))
    step = min(budget.pitch_step, MAX_PITCH_SHIFT / max(shifts[-1], 1))
    # Neighbouring pitches start at different frames, so that together they cover more of the audio.
    return [partial(_copy, bases, grid, (1 + step) ** n, stride, n) for n in shifts]


def _density(bases: Bases) -> float:
    """The factor on a budget, which is set for a minute of audio. A shorter sample is copied more densely."""
    return float(min(3, (60 * bases.rate / len(bases.audio)) ** 0.5))


def _shifts(bases: Bases, budget: Budget) -> range:
    reach = int(budget.pitches * _density(bases) / 2)
    return range(-reach, reach + 1)


def _copy(bases: Bases, grid: Grid, stretch: float, stride: int, offset: int) -> Source:
    """One resampling both reaches the grid's spacing and shifts the pitch."""
    stft = Stft.holding(grid.bins, grid.overlap)
    rate = stft.size * grid.spacing * stretch
    audio = bases.audio if rate == bases.rate else soxr.resample(bases.audio, bases.rate, rate)
    return copy_frames(audio, stft, grid, stride, offset)


def _regrid(bases: Bases, grid: Grid) -> Real:
    own = np.arange(bases.stft.bins) * bases.rate / bases.stft.size
    wanted = np.arange(grid.bins) * grid.spacing
    return np.array([np.interp(wanted, own, spectrum) for spectrum in bases.spectra], np.float32)


def _example_spectra(bases: Bases, grid: Grid) -> Complex | None:
    if not bases.examples.size:
        return None
    samples = bases.examples.shape[2]
    # `place` is where each sample falls in the grid's window, from 0 to 1.
    place = (0.5 + (np.arange(samples) - samples // 2) * grid.spacing / EXAMPLE_RATE).clip(0, 1)[:, None]
    transform = np.sin(np.pi * place) ** TAPER * np.exp(-2j * np.pi * place * np.arange(grid.low))
    spectra: Complex = bases.examples @ transform.astype(np.complex64)
    return spectra
