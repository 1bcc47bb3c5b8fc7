"""The mask estimator: speech's share of each time-frequency cell, by the small networks of networks.py.

They see each cell's level, its snr over the noise floor, and its peak over its neighbours. fitting/mask.py
fits them.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Real, power
from cmfsep.dsp.bands import Bands, Grid
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.networks import coarse_odds, harmonics, refined_odds
from cmfsep.networks.inference import fitted

WINDOW, OVERLAP, TOP, BINS = 0.064, 4, 8000, 513  # seconds, frames, Hz, and the bins up to there
BANDS = Bands(np.arange(BINS), BINS, width=1, even=128, growing=32)
LEAST = 0.01  # of a noise that stays
MEMORY = 128  # frames, from which the floor and the peak level are taken
SMOOTHED = 8  # frames, whose mean the floor is the least of
BANG = 3  # times the power of the loudest syllable: a louder frame does not set the peak
RANGE = np.float32(1e-8)  # of that peak: the faintest power that counts


def speech_odds(spectrum: Complex, stft: Stft, grid: Grid) -> Real:
    """(frames, bins) -> (frames, detail bands): the log-odds that each cell is speech."""
    rate = stft.size * grid.spacing
    own, frames = Stft.lasting(WINDOW, rate, OVERLAP), np.arange(len(spectrum))
    if own != stft:
        length = stft.length(len(spectrum))
        spectrum = own.analyse(stft.synthesise(spectrum, length), BINS)
        frames = (
            np.rint((stft.centres(length) - own.centres(1)[0]) / own.hop)
            .astype(int)
            .clip(0, len(spectrum) - 1)
        )
    odds = _odds(features(powers := _powers(spectrum)))
    gains = _bang_gains(*_levels(powers, odds))
    if gains.min() < 1 / BANG:
        odds = np.where(gains < 1, odds, _odds(features(gains * powers)))
    return odds[frames].take(nearest_bands(grid), axis=1)


class CausalEstimator:
    """`speech_odds` with no look-ahead, for a stream whose window is WINDOW."""

    def __init__(self, grid: Grid) -> None:
        self._bands, self._powers = nearest_bands(grid), np.zeros((0, len(BANDS.edges)), np.float32)
        self._levels = np.zeros((2, 0), np.float32)
        self._pasts: list[dict[int, Real] | None] = [{}, {}, {}]

    def odds(self, spectrum: Complex) -> Real:
        """Of the next frame: (1, bins) -> (1, detail bands)."""
        self._powers = np.concatenate([self._powers[-MEMORY - SMOOTHED :], new := _powers(spectrum)])
        odds = _odds(features(self._powers, causal=True)[-1:], self._pasts)
        self._levels = np.hstack([self._levels[:, -4 * MEMORY :], _levels(new, odds)])
        self._powers[-1] *= _bang_gains(*self._levels)[-1]
        return odds.take(self._bands, axis=1)


def estimator_grid(stft: Stft, rate: int) -> Grid:
    return Grid(min(stft.bins, round(TOP * stft.size / rate) + 1), rate / stft.size, stft.overlap)


def _powers(spectrum: Complex) -> Real:
    powers = np.zeros((len(spectrum), BINS), np.float32)
    powers[:, : spectrum.shape[1]] = power(spectrum[:, :BINS])
    return BANDS.pool(powers)


def _levels(powers: Real, odds: Real) -> Real:
    """(2, frames): the power of each, and of its speech."""
    cells = powers / np.square(BANDS.roots)
    return np.stack([cells.mean(axis=1), (speech_share(odds) ** 2 * cells).mean(axis=1)])


def _bang_gains(levels: Real, spoken: Real) -> Real:
    """(frames, 1), for a sound far above the speech. As the peak, it would make the words by it faint."""
    most = BANG * max(np.sort(spoken)[-SMOOTHED:][0], np.sort(levels)[len(levels) * 4 // 5], 1e-25)
    return np.asarray(most / np.maximum(levels, most), np.float32)[:, None]


def _odds(cells: Real, pasts: Sequence[dict[int, Real] | None] = (None, None, None)) -> Real:
    names = "mask", "pitch", "refiner"
    wide, tracker, refiner = (partial(fitted(x), past=past) for x, past in zip(names, pasts, strict=True))
    return np.asarray(refined_odds(tracker, refiner, coarse_odds(wide, cells), cells, sieve()))


def nearest_bands(grid: Grid) -> NDArray[np.intp]:
    """For each of its detail bands, the one of BANDS that holds its middle."""
    middles = (grid.detail.edges + (grid.detail.roots**2 - 1) / 2) * grid.spacing * WINDOW
    return np.searchsorted(BANDS.edges, middles + 0.5) - 1


def speech_share(odds: Real, left: Real | float = 0) -> Real:
    """Noise is turned down and not off: what is left of it then sounds as it did, and does not twinkle."""
    least = np.maximum(left, np.float32(LEAST))
    return np.asarray(least + (1 - least) / (1 + np.exp(-odds.clip(-30, 30))), np.float32)


def features(powers: Real, *, causal: bool = False) -> Real:
    """(..., frames, BANDS) of power -> (..., frames, 3, BANDS): level, snr and peak, as logarithms.

    causal: use no later frame. Otherwise the memory is centred.
    """
    powers = np.asarray(powers / np.square(BANDS.roots), np.float32)
    peak = _running(np.maximum, powers.mean(axis=-1, keepdims=True), MEMORY, causal) + np.float32(1e-25)
    powers += RANGE * peak
    floor = _running(np.minimum, _running(np.add, powers, SMOOTHED, True), MEMORY, causal) / SMOOTHED
    level = np.log(powers / peak)
    sides = np.concatenate([level[..., :2], level, level[..., -2:]], axis=-1)
    ripple = level - (sides[..., 4:] + sides[..., :-4]) / 2
    return np.stack([level / 4 + 1.5, np.log(powers / floor).clip(-4, 12) / 3, ripple / 2], axis=-2)


def sieve() -> Real:
    return harmonics(len(BANDS.edges), BANDS.plain, 1 / WINDOW)


def _running(combine: Callable[[Real, Real], Real], values: Real, frames: int, causal: bool) -> Real:
    """Each frame combined with those before it, by doubling. frames: a power of two."""
    count, ahead = values.shape[-2], 0 if causal else frames // 2
    values = values[..., np.arange(1 - frames + ahead, count + ahead).clip(0, count - 1), :]
    for shift in 2 ** np.arange(frames.bit_length() - 1):
        values = combine(values[..., shift:, :], values[..., :-shift, :])
    return values
