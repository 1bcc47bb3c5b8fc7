"""The mask estimator: a network's log-odds for each time-frequency cell. fitting/denoiser.py fits it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Real, sigmoid
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.running import Past
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.features import BANDS, features
from cmfsep.networks.cells import BINS, OVERLAP, TOP_HZ, WINDOW_SECONDS
from cmfsep.networks.inference import fitted

# So much of a noise stays. What is left of it then sounds as it did, and does not twinkle.
LEAST_GAIN = np.float32(0.01)


class Odds(NamedTuple):
    """Log-odds, each (frames, detail bands): that a cell is speech, and that its speech is no late echo."""

    speech: Real
    direct: Real


def estimate(spectrum: Complex, stft: Stft, grid: Grid, past: Past | None = None) -> Odds:
    """Of (frames, bins) from any window. A stream's window must be the network's own."""
    own = Stft.lasting(WINDOW_SECONDS, stft.size * grid.spacing, OVERLAP)
    frames = np.arange(len(spectrum))
    if own != stft:
        length = stft.length(len(spectrum))
        spectrum = own.analyse(stft.synthesise(spectrum, length), BINS)
        nearest = np.rint((stft.centres(length) - own.centres(1)[0]) / own.hop)
        frames = nearest.astype(int).clip(0, len(spectrum) - 1)
    cells = np.zeros((len(spectrum), BINS), np.complex64)
    cells[:, : spectrum.shape[1]] = spectrum[:, :BINS]
    odds = fitted("denoiser")(features(cells, past), past=past).reshape(len(cells), -1, 2)[frames]
    return Odds(*(odds[:, :, n].take(nearest_bands(grid), axis=1) for n in range(2)))


def estimator_grid(stft: Stft, rate: int) -> Grid:
    return Grid(min(stft.bins, round(TOP_HZ * stft.size / rate) + 1), rate / stft.size, stft.overlap)


def nearest_bands(grid: Grid) -> NDArray[np.intp]:
    """For each of its detail bands, the one of the network's bands that holds its middle."""
    middles = (grid.detail.edges + (grid.detail.roots**2 - 1) / 2) * grid.spacing * WINDOW_SECONDS
    return np.searchsorted(BANDS.edges, middles + 0.5) - 1


def mask(odds: Real) -> Real:
    return np.asarray(LEAST_GAIN + (1 - LEAST_GAIN) * sigmoid(odds), np.float32)
