"""Fusion: the mask estimator's log-odds of speech, corrected by a factorisation with the user's samples.

A narrow network slides along frequency, and adds a + b · log(speech's model / noise's) to each cell's.
fitting/fusion.py fits it.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from cmfsep.arrays import Real, shares
from cmfsep.dsp.bands import Grid
from cmfsep.enhancement.estimator import BANDS, WINDOW, features, nearest_bands
from cmfsep.enhancement.networks import GROUP, Network, across
from cmfsep.networks.inference import fitted

SURE = 4.0  # nepers: no ratio of levels counts for more


def fuse(odds: Real, observed: Real, models: Real, grid: Grid) -> Real:
    """All are (frames, detail bands). models: of the speech, the noise, and the part of each from samples."""
    maps, ratio = evidence(odds, observed, models, grid)
    return np.asarray(corrected(fitted("fusion"), odds, maps, ratio, nearest_bands(grid)))


def evidence(odds: Real, observed: Real, models: Real, grid: Grid) -> tuple[Real, Real]:
    """(frames, maps, BANDS) for the network, and the models' ratio in each cell."""
    members = _members(grid)
    heard, speech, noise, *sampled = (x / grid.detail.roots**2 @ members for x in (observed, *models))
    level, snr, _ = features(np.square(heard * BANDS.roots)).swapaxes(0, 1)
    known = (
        shares(np.stack([part, whole - part]).clip(0))[0]
        for part, whole in zip(sampled, (speech, noise), strict=True)
    )
    maps = [
        level,
        snr,
        odds.clip(-8, 8) @ members / 3,
        _ratio(speech, heard) / 2,
        _ratio(noise, heard) / 2,
        *known,
    ]
    return np.stack(maps, axis=1), _ratio(models[0], models[1])


def corrected(network: Network, odds: Any, maps: Any, ratio: Any, bands: Any) -> Any:
    """As arrays of any library. bands: `nearest_bands`."""
    change = across(network, maps, GROUP)[..., bands]
    return odds + 2 * change[..., 0, :] + change[..., 1, :] * ratio


@lru_cache(maxsize=4)
def _members(grid: Grid) -> Real:
    """(detail bands, BANDS): each of these is the mean of those in it, or else the one that it is in."""
    members = np.eye(len(BANDS.edges), dtype=np.float32)[nearest_bands(grid)]
    members[grid.detail.edges * grid.spacing > BANDS.edges[-1] / WINDOW * 1.05] = 0
    around = np.searchsorted(grid.detail.edges * grid.spacing, (BANDS.edges + 0.5) / WINDOW) - 1
    members[around, np.arange(len(around))] += 1e-3 * (BANDS.edges / WINDOW < grid.bins * grid.spacing)
    members /= members.sum(axis=0) + 1e-9
    return members


def _ratio(a: Real, b: Real) -> Real:
    return np.asarray(np.log((a + np.float32(1e-9)) / (b + np.float32(1e-9)))).clip(-SURE, SURE)
