"""How much of each cell is voice. Evidence adds up as log-odds, and where it is weak the voice keeps it.

The weights were fitted to speech in eleven noises; docs/method-noise.md says how.
"""

from dataclasses import dataclass

import numpy as np

from cmfsep.core.arrays import Real, norms, shares
from cmfsep.core.dictionary import Grid
from cmfsep.core.levels import SILENT, blur, tamed, usual_level
from cmfsep.core.magnitude.models import smooth_in_time, triangles

Signs = dict[str, Real | float]

# That what the noise's model has above the floor is noise, and not voice that the voice's model missed.
TRUST = {
    "prior": 3.7,
    "trained": 0.6,  # the part of it that a trained noise's bases made
    "free": 2.6,  # and that free bases made
    "rare": -0.8,  # how seldom those are heard
    "plenty": 1.2,  # its usual level over the voice's
    "lead": 0.4,  # its level here over the voice's
    "excess": -0.4,  # and over the floor
    "sudden": 1.6,  # the mixture's level over the last and next tenth of a second's
    "peak": -1.3,  # its own over the last and next half second's
    "alike": -1.3,  # its spectrum's cosine to the voice's
    "follows": -1.1,  # its correlation in this band with the voice just before, as of a room's echo
    "echo": -0.7,  # and in all bands
}
# That a cell is voice. Five signs are levels over the trusted noise's.
SHARE = {
    "prior": 0.58,
    "model": 1.63,  # the voice's
    "cell": -0.89,  # the mixture's, which flickers and would make musical noise; its neighbours' count:
    "span": 0.61,  # in time,
    "patch": 0.6,  # and in frequency too
    "floor": 0.87,
    "faint": 0.6,  # how far the floor lies under the voice, where it is all the noise
    "rumble": 7.19,  # the same, below RUMBLE_HZ
    "loud": 0.77,  # the cell's level over the voice's usual one, since a quiet cell costs little to lose
}
MURMUR = 0.03  # of the floor: the voice that may always hide under it
ROOM_TONE = 0.011  # of the voice's level: the background that even a clean recording has
ROOM_TONE_HZ = 700  # above which that falls off
RUMBLE_HZ = 90  # below this a faint floor cannot be heard, and is as often the talker's own
SURE = 4.0  # nepers: no ratio of levels counts for more
SILENCE = np.float32(1e-9)


@dataclass(frozen=True)
class Evidence:
    """target, floor: (frames, detail bands), the mixture's magnitudes and their steady part.

    origins: the signs that lie in which bases the models were made of. level: the foreground's.
    """

    grid: Grid
    target: Real
    floor: Real
    origins: Signs
    level: float

    def voice_share(self, voice: Real, noise: Real) -> Real:
        """From the magnitudes of the two models."""
        events = np.maximum(noise - self.floor, 0)
        trusted = events * _belief(TRUST, self.of_events(voice, noise))
        voice, noise = voice + (events - trusted) + np.float32(MURMUR) * self.floor, self.floor + trusted
        share = _belief(SHARE, self.of_voice(voice, noise, events))
        # A noise is turned down to an even room tone and no further, so that the pauses do not pump.
        roots = self.grid.detail.roots
        tone = (roots / (1 + self._hz / ROOM_TONE_HZ)).astype(np.float32)
        left = np.minimum(np.float32(ROOM_TONE * self.level) * roots * tone / norms(tone) / noise, 1)
        return np.asarray(left + (1 - left) * share)

    def of_events(self, voice: Real, noise: Real) -> Signs:
        hop, roots, broad = self.grid.hop, self.grid.detail.roots, triangles(self.target.shape[1])
        events = np.maximum(noise - self.floor, 0)
        heard, wide, own, other = (
            np.log(self.target @ broad + SILENCE),
            noise @ broad,
            voice / roots,
            events / roots,
        )
        level = norms(self.target / roots)
        calm, sounding = tamed(level)[:, None], level >= SILENT * usual_level(level)
        after, before = calm * (events @ broad), calm * (voice @ broad)
        before = np.roll(blur(before, 0.13 / hop), round(0.06 / hop), axis=0)
        follows = _cosine(*((x - x.mean(axis=0)).T for x in np.sqrt([after[sounding], before[sounding]])))
        return self.origins | {
            "prior": 1.0,
            "plenty": _ratio(usual_level(norms(other)), usual_level(norms(own))),
            "lead": _ratio(noise, voice),
            "excess": _ratio(noise, self.floor),
            "sudden": (heard - blur(heard, 0.1 / hop)).clip(-SURE, SURE) @ broad.T,
            "peak": _ratio(wide, blur(wide, 0.5 / hop)) @ broad.T,
            "alike": blur(_cosine(own, other), 2)[:, None],
            "follows": broad @ follows,
            "echo": float(shares(np.square(after).sum(axis=0)) @ follows),
        }

    def of_voice(self, voice: Real, noise: Real, events: Real) -> Signs:
        roots, noise, floor = self.grid.detail.roots, np.log(noise), np.log(self.floor)
        span = np.log(blur(np.square(self.target), 0.05 / self.grid.hop) + SILENCE**2) / 2
        patch = blur(smooth_in_time(np.square(self.target / self.floor)).T, 1).T
        faint = _ratio(np.float32(self.level), usual_level(norms(self.floor / roots))) - np.float32(1)
        usual = np.log(np.float32(self.level / 22) * roots**2 + SILENCE)  # spread over about 500 bins
        return {
            "prior": 1.0,
            "model": np.log(voice) - noise,
            "cell": np.log(self.target + SILENCE) - noise,
            "span": span - noise,
            "patch": np.log(patch + 1e-6) / 2 + floor - noise,
            "floor": floor - noise,
            "faint": faint * self.floor / (self.floor + events),
            "rumble": np.maximum(faint, 0) * (self._hz < RUMBLE_HZ),
            "loud": (span - usual).clip(-3, 0),
        }

    @property
    def _hz(self) -> Real:
        return (self.grid.detail.edges * self.grid.spacing).astype(np.float32)


def _cosine(a: Real, b: Real) -> Real:
    return np.asarray(np.einsum("...f,...f->...", a, b) / norms(a) / norms(b))


def _ratio(a: Real | np.float32, b: Real | np.float32) -> Real:
    return np.asarray(np.log((a + SILENCE) / (b + SILENCE))).clip(-SURE, SURE)


def _belief(weights: dict[str, float], signs: Signs) -> Real:
    odds = sum(weight * signs[name] for name, weight in weights.items())
    return np.asarray(1 / (1 + np.exp(np.clip(-odds, -30, 30))), np.float32)
