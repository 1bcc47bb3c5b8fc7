"""The mask estimator: a small time-delay network that gives speech's share of each time-frequency cell.

Its log-odds are a[t, f] + b[t, f] · snr[t, f] + c[t, f] · peak[t, f], where the network gives a, b and c, snr
is the cell's level over the noise floor, and peak its level over its neighbours'. So the network need only
say what kind of sound is there, and the cells keep their own detail. fitting/mask.py fits it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cmfsep.arrays import Complex, Real, power
from cmfsep.dsp.bands import Bands, Grid
from cmfsep.dsp.stft import Stft
from cmfsep.dsp.tdnn import fitted

WINDOW, OVERLAP, TOP, BINS = 0.064, 4, 8000, 513  # seconds, frames, Hz, and the bins up to there
BANDS = Bands(np.arange(BINS), BINS, width=1, even=128, growing=32)
LEAST = 0.01  # of a noise that stays
GROUP = 4  # bands that share their b and c
MEMORY = 128  # frames, from which the floor and the peak level are taken
NARROW, STOPBAND, EDGE = (350, 2500), 1e-4, 8  # Hz; of the strongest band's power; bands
STEADY = 1.2  # the logarithm of how far a steady noise's power usually is above its floor
RANGE = np.float32(1e-8)  # of that peak: the faintest power that counts


def speech_odds(spectrum: Complex, stft: Stft, grid: Grid, *, causal: bool = False) -> Real:
    """(frames, bins) -> (frames, detail bands): the log-odds that each cell is speech."""
    rate = stft.size * grid.spacing
    own, frames = Stft.lasting(WINDOW, rate, OVERLAP), np.arange(len(spectrum))
    if own != stft:
        length = (len(spectrum) - stft.overlap + 1) * stft.hop
        spectrum = own.analyse(stft.synthesise(spectrum, length))
        frames = (
            np.rint((stft.centres(length) - own.centres(1)[0]) / own.hop)
            .astype(int)
            .clip(0, len(spectrum) - 1)
        )
    powers = power(spectrum[:, :BINS])
    powers = BANDS.pool(np.pad(powers, ((0, 0), (0, BINS - powers.shape[1]))))
    cells = features(powers if causal else _widened(powers), causal=causal)
    odds = log_odds(fitted("mask")(cells[:, :2].reshape(len(cells), -1), causal=causal), cells)
    # However like a sibilant a hiss is, what does not rise above its floor is steady noise.
    odds = np.minimum(odds, 3 * (3 * cells[:, 1] - STEADY))
    middles = (grid.detail.edges + (grid.detail.roots**2 - 1) / 2) * own.size / stft.size
    return np.asarray(odds[frames][:, np.searchsorted(BANDS.edges, middles + 0.5) - 1])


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
    floor = _running(np.minimum, _running(np.add, powers, 8, True), MEMORY, causal) / 8
    level = np.log(powers / peak)
    sides = np.concatenate([level[..., :2], level, level[..., -2:]], axis=-1)
    ripple = level - (sides[..., 4:] + sides[..., :-4]) / 2
    return np.stack([level / 4 + 1.5, np.log(powers / floor).clip(-4, 12) / 3, ripple / 2], axis=-2)


def log_odds(outputs: Any, cells: Any) -> Any:
    """From the network's outputs and the `features`, as arrays of any library."""
    bands, lead = cells.shape[-1], cells.shape[:-2]
    slopes = outputs[..., bands:].reshape(*lead, 2, -1, 1)
    terms = (slopes * cells[..., 1:, :].reshape(*lead, 2, -1, GROUP)).reshape(*lead, 2, bands)
    return outputs[..., :bands] + terms[..., 0, :] + terms[..., 1, :]


def _widened(powers: Real) -> Real:
    """The network knows no channel narrower than a telephone's. Past one's edge, the last bands go on."""
    means, hz = powers.mean(axis=0), BANDS.edges / WINDOW
    low, high = np.flatnonzero(means >= STOPBAND * means.max())[[0, -1]]
    levels = powers / np.square(BANDS.roots)
    if high - low > EDGE and hz[low] > NARROW[0]:
        levels[:, : low + 1] += levels[:, low + 1 : low + 1 + EDGE].mean(axis=1, keepdims=True)
    if high - low > EDGE and hz[high] < NARROW[1]:
        levels[:, high:] += levels[:, high - EDGE : high].mean(axis=1, keepdims=True) / 10
    return np.asarray(levels * np.square(BANDS.roots))


def _running(combine: Callable[[Real, Real], Real], values: Real, frames: int, causal: bool) -> Real:
    """Each frame combined with those before it, by doubling. frames: a power of two."""
    count, ahead = values.shape[-2], 0 if causal else frames // 2
    values = values[..., np.arange(1 - frames + ahead, count + ahead).clip(0, count - 1), :]
    for shift in 2 ** np.arange(frames.bit_length() - 1):
        values = combine(values[..., shift:, :], values[..., :-shift, :])
    return values
