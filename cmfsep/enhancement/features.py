"""The mask estimator's features, in nepers where they are levels. `mask.py` says what each one is."""

from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Real, norms, shares
from cmfsep.core.magnitude.models import triangles
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import SILENT, usual_level
from cmfsep.dsp.noise_floor import SILENCE, above_floor, block_levels, steadiness
from cmfsep.dsp.pitch import voicing
from cmfsep.dsp.smoothing import blur, smooth
from cmfsep.enhancement.noise_bases import NoiseBases
from cmfsep.enhancement.reverberation import reverberation

Features = dict[str, Real | float]  # each spreads to (frames, bands)

SURE = 4.0  # nepers: no ratio of levels counts for more
PAUSE = 0.2  # of the talker's level: a voice under this is pausing
GAP_SECONDS = 1.0  # from the nearest words, in which a frame loses a neper of its vote
OUTSIDE = 0.01  # the vote that it keeps, for a segment with no words
THUMP_HZ, RUMBLE_HZ = 110, 90  # below these a sound, or a faint floor, is as often the talker's own


@dataclass(frozen=True)
class Evidence:
    """observed, floor: (frames, detail bands), the mixture's magnitudes and their steady part.

    trained: the same shape, the part of the noise's model that a trained noise's bases made.
    free: the free bases. activity: (frames, those), their weights as a background.
    level: the talker's. highest: the pitch that the talker may reach.
    """

    grid: Grid
    observed: Real
    floor: Real
    trained: Real
    free: NoiseBases
    activity: Real
    level: float
    highest: float

    def features(self, voice: Real, noise: Real) -> Features:
        """From the magnitudes of the two models."""
        context = _Context(self, voice, noise)
        features = context.of_cells() | context.of_pauses() | context.of_echo() | context.of_floor()
        return features | context.of_free_bases(features) | {"prior": 1.0, "trained": self.trained}


class _Context:
    """What the features have in common.

    Their statistics are of the frames among words, with bangs capped at the talker's level. So a door, a beep
    or a silence before the first word tells nothing of the noise under it.
    """

    def __init__(self, evidence: Evidence, voice: Real, noise: Real) -> None:
        self.evidence, self.voice, self.noise = evidence, voice, noise
        self.observed, self.floor, self.level = evidence.observed, evidence.floor, np.float32(evidence.level)
        self.hop, self.roots = evidence.grid.hop, evidence.grid.detail.roots
        self.hz = (evidence.grid.detail.edges * evidence.grid.spacing).astype(np.float32)
        self.events, self.broad = np.maximum(noise - self.floor, 0), triangles(len(self.roots))
        heard, self.speech = norms(self.observed / self.roots), norms(voice / self.roots)
        self.calm = np.minimum((self.level + norms(self.floor / self.roots)) / heard, 1)[:, None]
        self.voiced = voicing(above_floor(self.observed, self.floor), evidence.grid, evidence.highest)
        words = (self.voiced * np.minimum(self.speech / (PAUSE * self.level), 1))[:, None]
        before, after = (reverberation(x, self.hop, GAP_SECONDS)[:, 0] for x in (words, words[::-1]))
        self.votes = (np.minimum(before, after[::-1]) + np.float32(OUTSIDE)) * (
            heard >= SILENT * usual_level(heard)
        )
        self.usual_voice = self._usual(voice)

    def of_cells(self) -> Features:
        observed, broad, roots, hop = self.observed, self.broad, self.roots, self.hop
        heard, wide = np.log(observed @ broad + SILENCE), self.noise @ broad
        likeness = blur(_cosine(self.voice / roots, self.events / roots), 2)
        votes = shares(self.votes * np.square(np.minimum(norms(self.events / roots), 2 * self.level)))
        return {
            "cell": np.log(observed / self.floor + SILENCE),
            "patch": np.log(blur(smooth(np.square(observed / self.floor)).T, 1).T + 1e-6) / 2,
            "clear": _ratio(self.voice, self.floor),
            "misfit": _ratio(observed, self.voice + self.noise),
            "sudden": (heard - blur(heard, 0.1 / hop)).clip(-SURE, SURE) @ broad.T,
            "swell": _ratio(wide, blur(wide, 0.5 / hop)) @ broad.T,
            "voiced": self.voiced[:, None],
            "alike": float(votes @ likeness),
            "thump": 1 / (1 + (self.hz / THUMP_HZ) ** 4),
        }

    def of_pauses(self) -> Features:
        """The noise's level against that in speech pauses. Speech that was taken for noise stops in them."""
        lingering = reverberation(self.speech[:, None], self.hop)[:, 0] / (PAUSE * self.level)
        pausing = 1 / (1 + np.square(np.minimum(lingering, 30))) ** 2
        wide, left = self.noise @ self.broad, self._usual(self.observed, pausing)
        alone = self._usual(wide, pausing)
        return {
            "over": _ratio(wide, alone) @ self.broad.T,
            "accompanies": self.broad @ _ratio(self._usual(wide), alone),
            "din": _ratio(norms(left / self.roots), self.level),
            "masked": _ratio(left, self.usual_voice),
        }

    def of_echo(self) -> Features:
        after, before = self.calm * (self.events @ self.broad), self.calm * (self.voice @ self.broad)
        before = np.roll(blur(before, 0.13 / self.hop), round(0.06 / self.hop), axis=0)
        votes = shares(self.votes)
        follows = _cosine(*((x - votes @ x).T * np.sqrt(votes) for x in np.sqrt([after, before])))
        return {
            "follows": self.broad @ follows,
            "echo": float(shares(self.votes @ np.square(after)) @ follows),
            "fresh": _ratio(self.noise, reverberation(self.voice, self.hop)),
        }

    def of_floor(self) -> Features:
        """Speech with no pause, or its echo, lifts the floor. It then varies, and has a voice's shape."""
        roots, broad = self.roots, self.broad
        levels, counts = block_levels(self.observed, self.evidence.grid)
        floor = self.floor[counts.cumsum() - counts]
        by_block = {
            "steady": blur(steadiness(levels, np.log(floor)).T, 6).T,
            "strong": _ratio(floor, self.level / 22 * roots**2),  # as if spread over about 500 bins
            "covers": _ratio(floor @ broad, self.usual_voice @ broad) @ broad.T,
            "vocal": _cosine(floor / roots, self.usual_voice / roots)[:, None],
        }
        faint = np.maximum(_ratio(self.level, usual_level(norms(self.floor / roots))) - 1, 0)
        features: Features = {name: np.repeat(sign, counts, axis=0) for name, sign in by_block.items()}
        return features | {"rumble": faint * (self.hz < RUMBLE_HZ)}

    def of_free_bases(self, features: Features) -> Features:
        """Each basis is judged by all the frames in which it sounds, and counts for its part of each cell."""
        free, activity = self.evidence.free, self.evidence.activity
        when = shares(np.square(self.calm * activity)).T
        sudden = (shares(np.square(self.events), axis=1) * features["sudden"]).sum(axis=1)
        by_basis = {
            "free": np.float32(1),
            "rare": free.rarity,
            "charged": free.surcharge,
            "vowel": when @ self.voiced,
            "abrupt": when @ sudden,
            "during": when @ _ratio(self.speech, self.level),
            "amid": when @ _ratio(blur(self.speech, 0.25 / self.hop), self.level),
            "loud": np.log(activity.max(axis=0) / self.level + np.float32(0.01)),
            "shrill": shares(np.square(free.spectra / self.roots), axis=1) @ np.log((self.hz + 100) / 600),
        }
        whole = np.maximum(self.noise, activity @ free.spectra) + SILENCE
        return {name: (activity * sign) @ free.spectra / whole for name, sign in by_basis.items()}

    def _usual(self, magnitudes: Real, weights: Real | float = 1.0) -> Real:
        """Each band's root mean square, over frames of these weights."""
        votes = shares(np.asarray(self.votes * weights, np.float32))
        return np.asarray(np.sqrt(votes @ np.square(self.calm * magnitudes)))


def _cosine(a: Real, b: Real) -> Real:
    return np.asarray(np.einsum("...f,...f->...", a, b) / norms(a) / norms(b))


def _ratio(a: Real | np.float32, b: Real | np.float32) -> Real:
    return np.asarray(np.log((a + SILENCE) / (b + SILENCE))).clip(-SURE, SURE)
