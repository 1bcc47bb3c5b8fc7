"""The noise floor: the stationary part of a sound, which is all that is left of it in every pause.

It is tracked by minimum statistics. In place of a fixed correction for the minimum's bias, mean shift
climbs from it to the lowest mode of the nearby levels.
"""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Flags, Real, norms
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.smoothing import dilate, nearby

BLOCK_SECONDS = 0.1  # short enough to fit between two words
REACH = 12  # blocks on each side; what lasts for twice as long is steady
SPREAD = 0.3  # of a steady noise's log magnitude from block to block
CLIMBS = 2
MOMENTS = 4
SILENCE = np.float32(1e-9)


def track_floor(observed: Real, grid: Grid) -> Real:
    """The floor's magnitudes under these, both (frames, bands).

    Each band is at its lowest mode nearby, and not at a mean, so neither a bang nor a silence moves it.
    """
    levels, counts = block_levels(observed, grid)
    # The highest of the nearby lows: unlike the lows themselves, it follows a step up without delay.
    floor = _nearby(_nearby(levels).min(axis=0)).max(axis=0)
    for _ in range(CLIMBS):
        distance = _nearby(levels) - (floor + np.float32(SPREAD / 2))
        closeness = _closeness(distance)
        floor = floor + np.float32(SPREAD / 2) + (closeness * distance).sum(axis=0) / closeness.sum(axis=0)
    return np.repeat(np.exp(floor), counts, axis=0)


def block_levels(observed: Real, grid: Grid) -> tuple[Real, NDArray[np.intp]]:
    """The log magnitudes of blocks of frames, and how many frames each has."""
    starts = np.arange(0, len(observed), max(round(BLOCK_SECONDS / grid.hop), 1))
    counts = np.diff(starts, append=len(observed))
    return np.log(np.add.reduceat(observed, starts) / counts[:, None].astype(np.float32) + SILENCE), counts


def _closeness(distance: Real) -> Real:
    return np.asarray(np.exp(np.maximum(np.square(distance) * np.float32(-0.5 / SPREAD**2), -30)))


def _nearby(levels: Real) -> Real:
    """(blocks, bands) -> (neighbours, blocks, bands)."""
    return np.moveaxis(nearby(levels, REACH, 0, "symmetric"), -1, 0)


def pauses(powers: NDArray[np.floating]) -> Flags:
    """The frames that hold only the floor of a whole recording. Digital silence says nothing of that."""
    live = ~dilate(powers <= 1e-11 * powers.max(), 2)  # frames beside a muted stretch are partly muted
    return np.asarray(live & (powers <= 2 * np.quantile(powers[live], 0.01))) if live.any() else live


def floor_bases(floor: Real, grid: Grid) -> Real:
    """The floor at a few moments, as bases."""
    spectra = floor[(2 * np.arange(MOMENTS) + 1) * len(floor) // (2 * MOMENTS)]
    return spectra / norms(spectra / grid.detail.roots)[:, None]
