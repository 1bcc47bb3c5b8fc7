"""The source that nobody trained: a few free bases, fitted to each segment beside the trained ones.

Free bases suit a noise, but a few seconds are too little to learn a voice from. So the untrained source also
gets the bases of a generic voice if no voice was trained, or if a second one is heard beside it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cmfsep.core import nmf
from cmfsep.core.arrays import TINY, Real, norms, shares
from cmfsep.core.dictionary import Dictionary, Grid
from cmfsep.core.effort import Budget
from cmfsep.core.kernels import Threads
from cmfsep.core.magnitudes import fit_weights, loudness_penalty
from cmfsep.core.voice import generic_voice, is_voice
from cmfsep.core.weights import combine, refine, shortlist

RANK = 24
START_STEPS = 10  # of plain NMF, before the free bases meet the trained ones
JOINT_STEPS = 5
# Whichever bases are cheaper take what both could explain, so these penalties set the balance.
TRAINED_PENALTY = 1.7
VOICE_PENALTY = 1.4
HISS_PENALTY = 0.25  # more, for each unit of a generic basis's sum above a vowel's 8: noise hisses too
FREE_PENALTY = 1.4
FREE_PENALTY_BESIDE_VOICE = 2.3
SURCHARGE = 6.0  # at most, on a free basis that is silent whenever the trained voice is
PAUSES = 0.25  # the share of frames taken for the trained voice's pauses
INDEPENDENT = 0.2  # of its mean power that a free basis must keep in them to go without a surcharge
SECOND_VOICE = 0.007  # how far apart two models must be: one voice scores under 0.005, and two 0.01 to 0.1
NOISE_ALLOWANCE = 0.6  # more, for each unit of steady noise, in which a generic voice finds chance harmonics


class CatchAll:
    def __init__(self, trained: Dictionary, budget: Budget, threads: Threads) -> None:
        self.trained, self.budget, self.threads = trained, budget, threads
        self.voice = generic_voice(trained.grid)
        self.voice_penalty = VOICE_PENALTY + HISS_PENALTY * np.maximum(self.voice.sum(axis=1) - 8, 0)
        self.voice_is_trained = any(
            is_voice(trained.spectra[rows], trained.loudness[rows], trained.grid) for rows in trained.rows()
        )

    def extend(self, target: Real) -> Dictionary:
        """The trained dictionary with one more source, for what it does not explain of these magnitudes."""
        count = len(self.trained.links)
        dictionary = self._learn(target, target, with_voice=False) if self.voice_is_trained else self.trained
        trial = dictionary.extended(self.voice, self.voice_penalty)
        models = combine(fit_weights(trial, target, self.budget, self.threads), trial.spectra, self.threads)
        if self.voice_is_trained and not _two_voices(models[:count].sum(0), models[-1], target, trial.grid):
            return dictionary
        return self._learn(target, target * shares(models**2)[count:].sum(axis=0), with_voice=True)

    def _learn(self, target: Real, guess: Real, *, with_voice: bool) -> Dictionary:
        """Fit free bases beside the fixed ones, starting from a `guess` at their source's magnitudes."""
        grid, generic = self.trained.grid, slice(None if with_voice else 0)
        roots = grid.detail.roots  # dividing by these gives pooled bands the L2 norm of their bins
        free, _ = nmf.factorise(guess / roots, RANK, steps=START_STEPS, sparsity=1.5)
        penalty = np.full(RANK, FREE_PENALTY_BESIDE_VOICE if with_voice else FREE_PENALTY, np.float32)
        dictionary = self.trained.extended(
            np.concatenate([self.voice[generic], free * roots]),
            np.concatenate([self.voice_penalty[generic], penalty]),
        )
        features = dictionary.features(target)
        weights = shortlist(dictionary, dictionary.starts, target, self.budget.shortlist // 2, self.threads)
        for _ in range(JOINT_STEPS):
            refine(dictionary, weights, features, loudness_penalty(dictionary, weights), 2, self.threads)
            models = combine(weights, dictionary.spectra, self.threads)
            activity = weights.dense(len(dictionary.spectra) - RANK, RANK) + nmf.FLOOR
            free = nmf.update_bases(
                target / roots, models.sum(axis=0) / roots, free, activity, euclidean=False
            )
            known_level = norms(models[:-1, :, : grid.low].sum(axis=0))
            dictionary.replace_last(
                free * roots, penalty + (0 if with_voice else _surcharge(activity, known_level))
            )
        return dictionary


def _surcharge(activity: Real, voice_level: Real) -> Real:
    """A noise goes on in the voice's pauses. A free basis that does not has learned the voice itself."""
    lasting = np.median(sliding_window_view(np.pad(voice_level, 8, "edge"), 17), axis=1)  # a click is no word
    pauses = lasting <= np.quantile(lasting, PAUSES)
    kept = np.mean(activity[pauses] ** 2, axis=0) / np.mean(activity**2, axis=0)
    return np.asarray(SURCHARGE * np.maximum(1 - kept / INDEPENDENT, 0))


def _two_voices(known: Real, generic: Real, target: Real, grid: Grid) -> bool:
    """Whether the two models often sound at once on different harmonics, rather than share one voice."""
    known, generic = known[:, : grid.low], generic[:, : grid.low]
    a, b = norms(known), norms(generic)
    cosine = np.einsum("tf,tf->t", known, generic) / (a * b + TINY)
    apart = (a * b) @ np.maximum(1 - 2 * cosine**2, 0) / (a @ a + b @ b)
    powers = (target / grid.detail.roots) ** 2
    steady = np.quantile(powers, 0.2, axis=0).sum() / (powers.mean(axis=0).sum() + TINY)
    return bool(apart > SECOND_VOICE + NOISE_ALLOWANCE * steady)
