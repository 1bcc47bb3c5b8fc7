"""The noise floor: the stationary part of a sound, which is all that is left of it in every pause.

It is tracked by minimum statistics (Martin, 2001). The minimum lies under a noise's mean, which a network
learns to allow for, and which does not matter to a basis, as only its shape counts.
"""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Flags, Real
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.running import Past, running
from cmfsep.dsp.smoothing import dilate, nearby

# The lowest power is sought within these 2 s.
FLOOR_FRAMES = 128
# The power is averaged over this many frames before its minimum is taken.
SMOOTHING_FRAMES = 8

# A block is short enough to fit between two words.
BLOCK_SECONDS = 0.1
# The floor looks this far to each side, so a sound that lasts twice as long counts as steady.
REACH_BLOCKS = 12
FLOOR_BASES = 4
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
    """The floor's magnitudes under the observed ones, both (frames, bands)."""
    starts = np.arange(0, len(observed), max(round(BLOCK_SECONDS / grid.hop), 1))
    counts = np.diff(starts, append=len(observed))
    levels = np.asarray(np.add.reduceat(observed, starts) / counts[:, None], np.float32) + SILENCE
    # Take the highest of the nearby minima. Unlike the minima themselves, it follows a step up without delay.
    floor = _nearby(_nearby(levels).min(axis=0)).max(axis=0)
    return np.repeat(floor, counts, axis=0)


def _nearby(levels: Real) -> Real:
    """(blocks, bands) -> (neighbours, blocks, bands)."""
    return np.moveaxis(nearby(levels, REACH_BLOCKS, 0, "symmetric"), -1, 0)


def pauses(powers: NDArray[np.floating]) -> Flags:
    """The frames that hold only the floor of a whole recording. Digital silence says nothing of that."""
    # Frames beside a muted stretch are partly muted, so they are left out too.
    live = ~dilate(powers <= 1e-11 * powers.max(), 2)
    if not live.any():
        return live
    return np.asarray(live & (powers <= 2 * np.quantile(powers[live], 0.01)))


def floor_bases(floor: Real) -> Real:
    """Bases for a steady noise: its floor at a few evenly spaced moments."""
    return floor[(2 * np.arange(FLOOR_BASES) + 1) * len(floor) // (2 * FLOOR_BASES)]
