"""Fusion: the mask estimator's log-odds of speech, corrected by a factorisation with the user's samples.

A narrow network slides along frequency, and adds a + b · log(speech's model / noise's) to each cell's.
fitting/fusion.py fits it.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from cmfsep.arrays import Real, shares
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.running import Past
from cmfsep.enhancement.estimator import nearest_bands
from cmfsep.enhancement.features import BANDS, levels
from cmfsep.networks.cells import WINDOW_SECONDS
from cmfsep.networks.inference import fitted

SUREST_NEPERS = 4.0  # No ratio of levels counts for more.
SUREST_LOG_ODDS = 8.0


def fuse(odds: Real, observed: Real, models: Real, grid: Grid, past: Past | None = None) -> Real:
    """All are (frames, detail bands). models: of the speech, the noise, and the part of each from samples."""
    maps, ratio = evidence(odds, observed, models, grid, past)
    return np.asarray(corrected(fitted("fusion")(maps, past=past), odds, ratio, nearest_bands(grid)))


def evidence(odds: Real, observed: Real, models: Real, grid: Grid, past: Past | None) -> tuple[Real, Real]:
    """(frames, BANDS, 8) for the network, and the log ratio of the two models in each cell."""
    members = _members(grid)
    heard, speech, noise, *sampled = (x / grid.detail.roots**2 @ members for x in (observed, *models))
    level, height, _ = levels(np.square(heard), past)
    maps = [level, height, odds.clip(-SUREST_LOG_ODDS, SUREST_LOG_ODDS) @ members / 3]
    for whole, known in zip((speech, noise), sampled, strict=True):
        maps += [_ratio(whole, heard) / 2, shares(np.stack([known, whole - known]).clip(0))[0]]
    maps.append(_ratio(speech + noise, heard))  # How well the factorisation fits here at all.
    return np.stack(maps, axis=2), _ratio(models[0], models[1])


def corrected(outputs: Any, odds: Any, ratio: Any, bands: Any) -> Any:
    """As arrays of NumPy or of PyTorch. outputs: the network's. bands: `nearest_bands`."""
    terms = outputs.reshape(*odds.shape[:-1], -1, 2)[..., bands, :]
    return odds + 2 * terms[..., 0] + terms[..., 1] * ratio


@lru_cache(maxsize=4)
def _members(grid: Grid) -> Real:
    """(detail bands, BANDS): each of these is the mean of those in it, or else the one that it is in."""
    hz, network_hz = grid.detail.edges * grid.spacing, BANDS.edges / WINDOW_SECONDS
    members = np.eye(len(BANDS.edges), dtype=np.float32)[nearest_bands(grid)]
    members[hz > 1.05 * network_hz[-1]] = 0
    around = np.searchsorted(hz, network_hz + 0.5 / WINDOW_SECONDS) - 1
    members[around, np.arange(len(around))] += 1e-3 * (network_hz < grid.bins * grid.spacing)
    members /= members.sum(axis=0) + 1e-9
    return members


def _ratio(a: Real, b: Real) -> Real:
    return np.asarray(np.log((a + np.float32(1e-9)) / (b + np.float32(1e-9)))).clip(
        -SUREST_NEPERS, SUREST_NEPERS
    )
