"""How much of each cell is voice. Evidence adds up as log-odds, and where it is weak the voice keeps it.

`signs.py` measures the signs, with levels in nepers. docs/method-noise.md says how the weights were fitted.
"""

import numpy as np

from cmfsep.core.arrays import Real, norms
from cmfsep.core.noise.signs import Evidence, Signs

# That the floor is noise, and not the low points of a voice that never stops.
FLOOR = {
    "prior": 0.47,
    "steady": 10.29,  # the share of the time that the mixture stays near it
    "strong": -0.61,  # its level over the talker's
    "vocal": -4.39,  # its spectrum's cosine to the voice's usual one
    "accompanies": -3.37,  # the noise's usual level in this band over that in the voice's pauses
}
# That what the noise's model has above the floor is noise, and not voice that the voice's model missed.
EVENTS = {
    "prior": 6.5,
    "din": 1.95,  # the mixture's level in the pauses over the talker's
    "accompanies": -2.6,
    "over": -0.26,  # the noise's level here over that in the pauses
    "alike": -7.08,  # its spectrum's usual cosine to the voice's at the same moment
    "echo": -1.82,  # its correlation with the voice just before
    "voiced": -0.89,  # the frame has a pitch that the talker can reach
    "thump": -6.96,  # the band is as low as a breath on the microphone
    "trained": 2.7,  # the part of it that a trained noise's bases made
    "free": 0.63,  # and that free bases made; the rest are of those bases:
    "rare": -0.54,  # how seldom they are heard,
    "vowel": -6.71,  # in frames that are voiced,
    "abrupt": 3.85,  # or sudden;
    "loud": -1.27,  # their peak over the talker's level,
    "shrill": 2.32,  # and their mean log frequency
}
# That a cell is voice.
SHARE = {
    "prior": -0.04,
    "model": 0.31,  # the voice's level over the trusted noise's
    "cell": 0.46,  # the mixture's
    "patch": 0.73,  # and its neighbours', since one cell flickers and would make musical noise
    "returned": -0.64,  # the part of the voice that is events which were not trusted
    "clear": 0.32,  # the voice's level over the floor's
    "misfit": -1.63,  # the mixture's over both models'
    "sudden": -0.67,  # and over its last and next tenth of a second's
    "swell": 0.46,  # the noise's over its last and next half second's
    "fresh": -0.41,  # and over the most that the voice's echo could be
    "follows": 1.12,  # the events' correlation in this band with the voice just before
    "masked": -0.44,  # the band's level in the pauses over the voice's usual one
    "covers": 0.42,  # the floor's over that
    "rumble": 2.75,  # how far the floor lies under the voice, in bands too low to hear
    "charged": 0.86,  # of the free bases: the surcharge that they paid,
    "abrupt": -1.24,
    "during": -1.01,  # the voice's level while they sound,
    "amid": 1.72,  # and around then; one that fills a gap in a word is a part of it
}
MURMUR = 0.03  # of the floor: the voice that may always hide under it
ROOM_TONE = 0.007  # of the voice's level: the background that even a clean recording has
ROOM_TONE_HZ = 700  # above which that falls off


def voice_share(evidence: Evidence, voice: Real, noise: Real) -> Real:
    """From the magnitudes of the two models, (frames, bands)."""
    signs, floor, grid = evidence.signs(voice, noise), evidence.floor, evidence.grid
    events = np.maximum(noise - floor, 0)
    steady, returned = floor * _belief(FLOOR, signs), events * (1 - _belief(EVENTS, signs))
    voice = voice + returned + (floor - steady) + np.float32(MURMUR) * floor
    noise = steady + (events - returned) + np.float32(1e-3) * floor
    lower = np.log(floor / noise)
    signs |= {name: signs[name] + lower for name in ("cell", "patch")}
    share = _belief(SHARE, signs | {"model": np.log(voice / noise), "returned": returned / voice})
    # A noise is turned down to an even room tone and no further, so that the pauses do not pump.
    roots = grid.detail.roots
    tone = (roots / (1 + grid.detail.edges * grid.spacing / ROOM_TONE_HZ)).astype(np.float32)
    left = np.minimum(np.float32(ROOM_TONE * evidence.level) * roots * tone / norms(tone) / noise, 1)
    return np.asarray(left + (1 - left) * share)


def _belief(weights: dict[str, float], signs: Signs) -> Real:
    odds = sum(weight * signs[name] for name, weight in weights.items())
    return np.asarray(1 / (1 + np.exp(np.clip(-odds, -30, 30))), np.float32)
