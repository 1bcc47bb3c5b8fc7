"""How much of each cell is voice. Evidence adds up as log-odds, and where it is weak the voice keeps it.

`signs.py` measures the signs. Levels are compared in nepers; docs/method-noise.md says how weights were fitted.
"""

import numpy as np

from cmfsep.core.arrays import Real, norms
from cmfsep.core.noise.signs import Evidence, Signs

# That the floor is noise, and not the low points of a voice that never stops.
FLOOR = {
    "prior": 1.63,
    "steady": 8.72,  # the share of the time that the mixture stays near it
    "dips": -0.59,  # how far the mixture ever falls under it
    "strong": -0.45,  # its level over the talker's
    "vocal": -4.12,  # its spectrum's cosine to the voice's usual one
    "accompanies": -2.94,  # the noise's usual level in this band over that in the voice's pauses
}
# That what the noise's model has above the floor is noise, and not voice that the voice's model missed.
EVENTS = {
    "prior": 5.57,
    "din": 1.42,  # the mixture's level in the pauses over the talker's
    "accompanies": -2.97,
    "over": -0.3,  # the noise's level here over that in the pauses
    "alike": -5.31,  # its spectrum's usual cosine to the voice's at the same moment
    "echo": -2.38,  # its correlation with the voice just before
    "voiced": -0.99,  # the frame has a pitch that the talker can reach
    "thump": -8.27,  # the band is as low as a breath on the microphone
    "trained": 2.46,  # the part of it that a trained noise's bases made
    "free": 1.23,  # and that free bases made; the rest are of those bases:
    "rare": -0.87,  # how seldom they are heard,
    "vowel": -5.01,  # in frames that are voiced,
    "abrupt": 4.75,  # or sudden;
    "loud": -1.21,  # their peak over the talker's level,
    "shrill": 2.4,  # and their mean log frequency
}
# That a cell is voice.
SHARE = {
    "prior": 0.09,
    "model": 0.33,  # the voice's level over the trusted noise's
    "cell": 0.4,  # the mixture's
    "patch": 0.76,  # and its neighbours', since one cell flickers and would make musical noise
    "returned": -0.59,  # the part of the voice that is events which were not trusted
    "clear": 0.32,  # the voice's level over the floor's
    "misfit": -1.61,  # the mixture's over both models'
    "sudden": -0.67,  # and over its last and next tenth of a second's
    "swell": 0.47,  # the noise's over its last and next half second's
    "fresh": -0.39,  # and over the most that the voice's echo could be
    "follows": 1.14,  # the events' correlation in this band with the voice just before
    "masked": -0.48,  # the band's level in the pauses over the voice's usual one
    "covers": 0.45,  # the floor's over that
    "lifted": -0.35,  # and over its own lowest
    "rumble": 2.79,  # how far the floor lies under the voice, in bands too low to hear
    "charged": 0.81,  # of the free bases: the surcharge that they paid,
    "abrupt": -1.27,
    "during": -0.92,  # the voice's level while they sound,
    "amid": 1.47,  # and around then; one that fills a gap in a word is a part of it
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
