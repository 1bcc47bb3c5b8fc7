"""The mask estimator: three logistic models, p = σ(Σ weight · feature), in each time-frequency cell.

Two say how much of the noise floor and of the nonstationary noise is really noise; the rest returns to the
voice. The third gives the voice's share of the cell. fitting/denoiser.py fits their weights.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from cmfsep.arrays import Real, norms
from cmfsep.enhancement.features import Evidence, Features

# That the floor is noise, and not the low points of a voice that never stops.
FLOOR = (
    "prior",
    "steady",  # the share of the time that the mixture stays near it
    "strong",  # its level over the talker's
    "vocal",  # its spectrum's cosine to the voice's usual one
    "accompanies",  # the noise's usual level in this band over that in the voice's pauses
)
# That what the noise's model has above the floor is noise, and not voice that the voice's model missed.
EVENTS = (
    "prior",
    "din",  # the mixture's level in the pauses over the talker's
    "accompanies",
    "over",  # the noise's level here over that in the pauses
    "alike",  # its spectrum's usual cosine to the voice's at the same moment
    "echo",  # its correlation with the voice just before
    "voiced",  # the frame has a pitch that the talker can reach
    "thump",  # the band is as low as a breath on the microphone
    "trained",  # the part of it that a trained noise's bases made
    "free",  # and that free bases made; the rest are of those bases:
    "rare",  # how seldom they are heard,
    "vowel",  # in frames that are voiced,
    "abrupt",  # or sudden;
    "loud",  # their peak over the talker's level,
    "shrill",  # and their mean log frequency
)
# That a cell is voice.
SHARE = (
    "prior",
    "model",  # the voice's level over the trusted noise's
    "cell",  # the mixture's
    "patch",  # and its neighbours', since one cell flickers and would make musical noise
    "returned",  # the part of the voice that is events which were not trusted
    "clear",  # the voice's level over the floor's
    "misfit",  # the mixture's over both models'
    "sudden",  # and over its last and next tenth of a second's
    "swell",  # the noise's over its last and next half second's
    "fresh",  # and over the most that the voice's echo could be
    "follows",  # the events' correlation in this band with the voice just before
    "masked",  # the band's level in the pauses over the voice's usual one
    "covers",  # the floor's over that
    "rumble",  # how far the floor lies under the voice, in bands too low to decompose
    "charged",  # of the free bases: the surcharge that they paid,
    "abrupt",
    "during",  # the voice's level while they sound,
    "amid",  # and around then; one that fills a gap in a word is a part of it
)
FEATURES = {"floor": FLOOR, "events": EVENTS, "share": SHARE}
FILE = Path(__file__).with_name("weights.json")  # made by fitting/denoiser.py
WEIGHTS: dict[str, dict[str, float]] = json.loads(FILE.read_bytes())
MURMUR = 0.03  # of the floor: the voice that may always hide under it
ROOM_TONE = 0.007  # of the voice's level: the background that even a clean recording has
ROOM_TONE_HZ = 700  # above which that falls off


def estimate_mask(evidence: Evidence, voice: Real, noise: Real) -> Real:
    """From the magnitudes of the two models, (frames, bands)."""
    return np.asarray(mask_of(cell_features(evidence, voice, noise), WEIGHTS), np.float32)


def cell_features(evidence: Evidence, voice: Real, noise: Real) -> Features:
    """All that the mask depends on, but for the fitted weights."""
    floor, grid, roots = evidence.floor, evidence.grid, evidence.grid.detail.roots
    tone = (roots / (1 + grid.detail.edges * grid.spacing / ROOM_TONE_HZ)).astype(np.float32)
    tone = np.float32(ROOM_TONE * evidence.level) * roots * tone / norms(tone)
    magnitudes = {"voice": voice, "floor": floor, "events": np.maximum(noise - floor, 0), "tone": tone}
    return evidence.features(voice, noise) | magnitudes


def mask_of(cells: dict[str, Any], weights: dict[str, dict[str, Any]], xp: Any = np) -> Any:
    """xp: the array library. Fitting passes one that has gradients."""

    def belief(model: str) -> Any:
        return 1 / (1 + xp.exp(xp.clip(-log_odds(weights[model], cells), -30, 30)))

    floor, events = cells["floor"], cells["events"]
    steady, returned = floor * belief("floor"), events * (1 - belief("events"))
    voice = cells["voice"] + returned + (floor - steady) + MURMUR * floor
    noise = steady + (events - returned) + 1e-3 * floor
    lower = xp.log(floor / noise)
    cells = cells | {name: cells[name] + lower for name in ("cell", "patch")}
    cells |= {"model": xp.log(voice / noise), "returned": returned / voice}
    # A noise is turned down to an even room tone and no further, so that the pauses do not pump.
    left = xp.clip(cells["tone"] / noise, 0, 1)
    return left + (1 - left) * belief("share")


def log_odds(weights: dict[str, Any], features: dict[str, Any]) -> Any:
    return sum(weight * features[name] for name, weight in weights.items())
