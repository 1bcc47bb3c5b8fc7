"""The noise floor: the stationary part of a sound, which is all that is left of it in every pause.

It is tracked by minimum statistics (Martin, 2001). The minimum lies under a noise's mean, which a network
learns to allow for. A basis must have the noise's own shape, so there mean shift climbs to the lowest mode.
"""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Flags, Real
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.running import Past, running
from cmfsep.dsp.smoothing import dilate, nearby

FLOOR_FRAMES = 128  # The lowest power is sought within these 2 s.
SMOOTHING_FRAMES = 8  # That power is first averaged over these frames.

BLOCK_SECONDS = 0.1  # short enough to fit between two words
REACH = 12  # blocks on each side; what lasts for twice as long is steady
SPREAD = 0.3  # of a steady noise's log magnitude from block to block
CLIMBS = 2
MOMENTS = 4
SILENCE = np.float32(1e-9)


def lowest_nearby(name: str, powers: Real, past: Past | None) -> Real:
    """(frames, bands): the least of each band's smoothed power. name: under which a stream remembers it."""
    counted = np.hstack([powers, np.ones_like(powers[:, :1])])
    sums = running(f"{name}'s sums", np.add, counted, SMOOTHING_FRAMES, 0, past)
    means = sums[:, :-1] / sums[:, -1:]
    # The first frames reach back before the recording's start, and would pass for the floor of all near them.
    whole = np.where(sums[:, -1:] < SMOOTHING_FRAMES, np.float32(np.inf), means)
    floor = running(f"{name}'s floor", np.minimum, whole, FLOOR_FRAMES, np.inf, past)
    return np.asarray(np.minimum(floor, means))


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


def floor_bases(floor: Real) -> Real:
    """The floor at a few moments."""
    return floor[(2 * np.arange(MOMENTS) + 1) * len(floor) // (2 * MOMENTS)]
