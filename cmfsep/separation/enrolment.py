"""Lay trained bases out on a mixture's frequency grid. The mixture itself is never resampled."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import soxr

from cmfsep.bases.stored import EXAMPLE_RATE, MAX_RATE, Bases
from cmfsep.core.dictionary import Grid, Source, copy_frames, from_factors
from cmfsep.core.effort import Budget
from cmfsep.dsp.arrays import TINY, Complex, Real
from cmfsep.dsp.stft import TAPER, Stft
from cmfsep.enhancement.voices import speech_likeness
from cmfsep.system.threads import Threads

WIDEST_SHIFT = 0.12  # of pitch; beyond it the formants move enough to make another voice
FAINT = np.float32(1e-4)  # of a basis's norm: a band this weak tells nothing of a filter


def common_grid(bases: Sequence[Bases], stft: Stft, rate: int) -> Grid:
    """The mixture's bins, as far up as every source's training audio reaches."""
    top = min([rate, MAX_RATE, *(source.rate for source in bases)])
    return Grid(stft.size * top // (2 * rate) + 1, rate / stft.size, stft.overlap)


def prepare(
    bases: Sequence[Bases], grid: Grid, budget: Budget, threads: Threads, *, talkers: bool = False
) -> list[list[Source]]:
    """Each source as the parts that a Dictionary stacks. talkers: whether all are known to be voices."""
    tasks = [_tasks(source, grid, budget) for source in bases]
    parts = iter(threads.map(lambda task: task(), [task for source in tasks for task in source]))
    sources = [[next(parts) for _ in source] for source in tasks]
    for pitches in sources:
        # Shifting a voice's pitch also shifts its formants, its microphone and its room. Put those back.
        # Not for an instrument, though: the peaks of its mean spectrum are its notes.
        plain = pitches[len(pitches) // 2]
        if talkers or speech_likeness(plain.spectra, plain.loudness, grid) > 0.5:
            match_spectrum([part for part in pitches if part is not plain], plain, grid)
    return sources


def match_spectrum(parts: Sequence[Source], like: Source, grid: Grid) -> None:
    """Filter each part, in place, so that its mean spectrum is that of another."""
    wanted, norm = like.spectra.mean(axis=0), grid.detail.roots**-2
    for part in parts:
        gain = (wanted + FAINT) / (part.spectra.mean(axis=0) + FAINT)
        part.spectra[:] *= gain
        part.spectra[:] /= np.sqrt(np.einsum("bf,bf,f->b", part.spectra, part.spectra, norm))[:, None] + TINY
        part.atoms[:] *= gain[: grid.low]


def _tasks(bases: Bases, grid: Grid, budget: Budget) -> list[Callable[[], Source]]:
    if bases.method == "factorize":
        return [lambda: from_factors(_regrid(bases, grid), grid, _example_spectra(bases, grid))]
    if budget.literal:
        return [partial(_copy, bases, grid, 1, 1, 0)]
    # The budget is for a minute. Less audio is copied more densely, and more at fewer pitches.
    room = min(3, (60 * bases.rate / len(bases.audio)) ** 0.5)
    reach, stride = int(budget.pitches * room / 2), max(1, round(budget.stride / max(room, 1)))
    step = min(budget.pitch_step, WIDEST_SHIFT / max(reach, 1))
    # Neighbouring pitches start at different frames, so that together they cover more of the audio.
    return [partial(_copy, bases, grid, (1 + step) ** n, stride, n) for n in range(-reach, reach + 1)]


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
    # Where each sample falls in the grid's window, from 0 to 1.
    place = (0.5 + (np.arange(samples) - samples // 2) * grid.spacing / EXAMPLE_RATE).clip(0, 1)[:, None]
    transform = np.sin(np.pi * place) ** TAPER * np.exp(-2j * np.pi * place * np.arange(grid.low))
    spectra: Complex = bases.examples @ transform.astype(np.complex64)
    return spectra
