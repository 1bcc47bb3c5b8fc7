"""Semi-supervised NMF of speech and noise: V ≈ B_speech W + B_trained W + B_floor W + B_free W.

Which stem each part goes to is a matter of degree, by how surely each trained source is a voice.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from cmfsep.arrays import TINY, Real, norms, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.magnitude.models import fit_envelopes, fit_weights
from cmfsep.core.magnitude.weights import combine
from cmfsep.dsp.levels import ramp, usual_level
from cmfsep.dsp.noise_floor import above_floor, track_floor
from cmfsep.dsp.pitch import SPEAKING_HZ, highest_pitch
from cmfsep.dsp.smoothing import smooth
from cmfsep.enhancement.channel import learn_channels
from cmfsep.enhancement.features import Evidence
from cmfsep.enhancement.noise_bases import RANK, learn_noise_bases
from cmfsep.enhancement.scene import Scene
from cmfsep.enhancement.universal import universal_dictionary
from cmfsep.enhancement.voices import second_talker, speech_presence, talker_level
from cmfsep.system.threads import Threads

# Sparsity penalties. Of two bases that explain a sound alike, the one with the lower penalty takes it.
TRAINED_PENALTY, UNIVERSAL_PENALTY = 1.7, 1.6
HISS_PENALTY = 0.1  # more, for each unit of a universal basis's sum above a vowel's 8: noise hisses too
RIVAL_PENALTY = 0.3  # more again beside a trained voice, which the universal one fits nearly as well
ALONE = 0.2  # less where nothing is trained, and only free bases compete
CLEAR = 5.0  # times the floor's level
RESERVE = 1.0  # more while it only helps that voice, or it would take a cry as well
WELCOME = 0.3  # less, once a second talker is found
FEW_BASES = 800  # factorised ones, or a second or two of copies
UNLIKE, LIKE = 0.88, 0.98  # a free basis's cosine to a trained noise, over that noise's to itself
LENIENCE = 0.42  # added to that cosine if the recording holds speech, as all else is then unwanted


@dataclass(frozen=True)
class Decomposer:
    """dictionary: the trained sources, and then the universal voice if the recording may need it.

    voices: how surely each trained source is a voice. untrained: and that an untrained voice speaks.
    speech: how surely anyone speaks in the recording. highest: the pitch that they may reach.
    level: of the whole recording's talker, in its own samples' units.
    """

    dictionary: Dictionary
    voices: Real
    untrained: float
    catch_all: bool
    speech: float = 0
    highest: float = SPEAKING_HZ
    level: float | None = None

    @classmethod
    def of(
        cls,
        trained: Dictionary,
        voices: Real,
        universal: Sequence[bool],
        sparsity: float | None,
        catch_all: bool,
    ) -> "Decomposer":
        """universal: which of the sources are the universal dictionary, standing in for a sample."""
        grid, penalty = trained.grid, np.full_like(trained.penalty, TRAINED_PENALTY)
        for rows in compress(trained.rows(), universal):
            penalty[rows] = _universal_penalty(trained.spectra[rows]) - ALONE
        more = np.float32(0 if sparsity is None else sparsity - penalty.min())
        trained = trained.charged(penalty + more)
        decomposer = cls(trained, voices, float(catch_all * (1 - voices.max())), catch_all)
        if any(universal) or not (catch_all or decomposer._has_few_bases()):
            return decomposer
        voice = universal_dictionary(grid)
        penalty = _universal_penalty(voice.spectra) + RIVAL_PENALTY * voices.max() + more
        dictionary = trained.extended([voice.spectra], penalty, voice.loudness)
        return replace(decomposer, dictionary=dictionary)

    @property
    def contrast(self) -> float:
        """How surely there is both a voice and a background."""
        return 1.0 if self.catch_all else float(np.ptp(self.voices))

    def adapted(
        self, observed: Real, floor: Real, scale: float, threads: Threads, *, adapt: bool
    ) -> "Decomposer":
        """For the recording of which these frames, divided by `scale`, are a sample."""
        grid, trained, untrained = self.dictionary.grid, len(self.voices), self.untrained
        # The universal voice shares a trained one's channel. With its own, it would become that voice.
        kin, voice = np.eye(len(self.dictionary.spans), dtype=np.float32), self.voices.argmax()
        kin[voice, trained:] = kin[trained:, voice] = self.voices[voice]
        gains, models = learn_channels(self.dictionary, observed, floor, threads, kin)
        if not adapt:
            gains[:trained] = 1
        if len(models) > trained and self.catch_all:
            known = np.tensordot(self.voices, models[:trained], 1)
            untrained = max(
                untrained, second_talker(known, models[-1], observed, floor, grid, self.voices.sum())
            )
        level, above = talker_level(observed, floor, grid), above_floor(observed, floor)
        # Where a lone voice is clear of the floor, the universal one can take the sounds that its bases lack.
        clear = level > CLEAR * usual_level(norms(floor / grid.detail.roots))
        kept = range(
            min(len(models), trained + (untrained > 0 or (trained == 1 and clear) or self._has_few_bases()))
        )
        dictionary = self.dictionary.only(kept).through(gains[kept])
        universal_rows = slice(dictionary.spans[trained - 1, 1], None)
        change = RESERVE * (1 - untrained) * (not self._has_few_bases()) - WELCOME * untrained
        dictionary.charge(universal_rows, dictionary.penalty[universal_rows] + change * self.voices.max())
        return replace(
            self,
            dictionary=dictionary,
            untrained=untrained,
            speech=speech_presence(above, grid),
            highest=highest_pitch(above, grid),
            level=scale * level,
        )

    def decompose(self, observed: Real, scale: float | None, budget: Budget, threads: Threads) -> Scene:
        """Fit these magnitudes, of samples that were divided by `scale`."""
        grid, floor = self.dictionary.grid, track_floor(observed, self.dictionary.grid)
        known = len(self.dictionary.spans)
        voices = np.append(self.voices, np.float32(1))[:known]
        dictionary, events = learn_noise_bases(
            self.dictionary, voices, observed, floor, self.highest, budget, threads
        )
        free = events.spectra
        weights = fit_weights(dictionary, observed, budget, threads, together=2)
        # The penalties shrink the weights. Each free basis is a sound of its own, with its own owner.
        weights.values *= (
            observed.sum(axis=1) / ((weights.values * dictionary.mass[weights.chosen]).sum(axis=1) + TINY)
        )[:, None]
        models = smooth(combine(weights, dictionary.spectra, threads)[:-1])
        activity = smooth(weights.dense(len(dictionary.spectra) - RANK, RANK))
        roles = self._roles(free)
        front, back = (
            np.tensordot(roles[..., :-RANK], models, 1) + (roles[..., None, -RANK:] * activity) @ free
        )

        behind = roles[1].sum(axis=0)
        trained = np.tensordot(behind[:known], models[:known], 1) / (back.sum(axis=0) + TINY)
        level = self.level / scale if self.level and scale else talker_level(observed, floor, grid)
        activity_behind = activity * behind[-RANK:]
        evidence = Evidence(grid, observed, floor, trained, events, activity_behind, level, self.highest)
        # spoken = (front + ε_front) / (front + back + ε_front + ε_back). The ε keep a silent stem from 0 / 0,
        # and make it a voice's or a background's as its sources are.
        faint = 1e-3 * floor * roles.max(axis=2)[..., None, None]
        spoken = (front + faint[0]) / (front + back + faint.sum(axis=0))
        ownership = roles.sum(axis=0)
        ownership = shares(np.column_stack([ownership[:, :-RANK], ownership[:, -RANK:] @ norms(activity.T)]))
        return Scene(
            dictionary,
            weights,
            ownership,
            fit_envelopes(front + back, observed),
            spoken,
            evidence,
            self.contrast,
        )

    def _has_few_bases(self) -> bool:
        """Whether the voice has so few bases that free ones would take it, but for the universal one."""
        return bool(np.ptp(self.dictionary.spans[self.voices.argmax()]) < FEW_BASES)

    def _roles(self, free: Real) -> Real:
        """(2, stems, sounds): how much of each sound is each stem's, as a voice and as a background.

        The sounds are the dictionary's sources, the floor, and the free bases.
        """
        trained, known = len(self.voices), len(self.dictionary.spans)
        roles = np.zeros((2, trained + self.catch_all, known + 1 + RANK), np.float32)
        (front, back), own = roles, np.arange(trained)
        front[own, own], back[own, own] = self.voices, 1 - self.voices
        if known > trained:
            front[-1, trained] = self.untrained
            front[self.voices.argmax(), trained] += 1 - self.untrained
        noisiest = int(self.voices.argmin())
        back[noisiest, known:] = 1 - self.voices[noisiest]
        if self.catch_all:
            back[noisiest, -RANK:] *= self._likeness(free, noisiest)
            # The rest is noise if a voice was trained. If none was, the catch-all is the voice, and keeps it.
            back[-1, known:] = 1 - back[noisiest, known:]
            front[-1, -RANK:] = (1 - self.voices.max()) * back[-1, -RANK:]
            back[-1, -RANK:] -= front[-1, -RANK:]
        return roles

    def _likeness(self, spectra: Real, source: int) -> Real:
        """How surely each of these is a sound of that source, which its training audio did not have."""
        bands, rows = self.dictionary.grid.coarse, self.dictionary.rows()[source]
        known, found = self.dictionary.coarse[rows][::3] / bands.roots, bands.pool(spectra) / bands.roots
        known /= norms(known)[:, None]
        nearest = np.quantile(found @ known.T, 0.88, axis=1)  # the very nearest may be a thump in the sample
        # The more its own sounds are alike, the nearer to one of them a new one must be.
        typical = max(float(np.median(known @ known.mean(axis=0))), 0.6)
        return ramp(nearest / norms(found) / typical + LENIENCE * self.speech, UNLIKE, LIKE)


def _universal_penalty(spectra: Real) -> Real:
    return np.asarray(UNIVERSAL_PENALTY + HISS_PENALTY * np.maximum(spectra.sum(axis=1) - 8, 0))
