"""Lay trained bases out on a mixture's frequency grid. The mixture itself is never resampled."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import soxr

from cmfsep.bases import EXAMPLE_RATE, Bases
from cmfsep.core.arrays import Complex, Real
from cmfsep.core.dictionary import Grid, Source, copy_frames, from_factors
from cmfsep.core.effort import Budget
from cmfsep.core.kernels import Threads
from cmfsep.core.stft import TAPER, Stft

WIDEST_SHIFT = 0.12  # of pitch; beyond it the formants move enough to make another voice


def common_grid(bases: Sequence[Bases], stft: Stft, rate: int) -> Grid:
    """The mixture's bins, as far up as every source's training audio reaches."""
    top = min(rate, *(source.rate for source in bases))
    return Grid(stft.size * top // (2 * rate) + 1, rate / stft.size)


def prepare(bases: Sequence[Bases], grid: Grid, budget: Budget, threads: Threads) -> list[list[Source]]:
    """Each source as the parts that a Dictionary stacks."""
    tasks = [_tasks(source, grid, budget) for source in bases]
    parts = iter(threads.map(lambda task: task(), [task for source in tasks for task in source]))
    return [[next(parts) for _ in source] for source in tasks]


def _tasks(bases: Bases, grid: Grid, budget: Budget) -> list[Callable[[], Source]]:
    if bases.method == "factorize":
        return [lambda: from_factors(_regrid(bases, grid), grid, _example_spectra(bases, grid))]
    # The budget is for a minute. Less audio is copied more densely, and more at fewer pitches.
    room = min(3, (60 * bases.rate / len(bases.audio)) ** 0.5)
    reach, stride = int(budget.pitches * room / 2), max(1, round(budget.stride / max(room, 1)))
    step = min(budget.pitch_step, WIDEST_SHIFT / max(reach, 1))
    # Neighbouring pitches start at different frames, so that together they cover more of the audio.
    return [partial(_copy, bases, grid, (1 + step) ** n, stride, n) for n in range(-reach, reach + 1)]


def _copy(bases: Bases, grid: Grid, stretch: float, stride: int, offset: int) -> Source:
    """One resampling both reaches the grid's spacing and shifts the pitch."""
    stft = Stft.holding(grid.bins)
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
