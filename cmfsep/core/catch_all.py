"""The source that nobody trained: a few free bases, fitted to each segment beside the trained ones.

Free bases suit a noise, but a few seconds are too little to learn a voice from. So the untrained source also
gets the bases of a generic voice if no voice was trained, or if a second one is heard beside it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cmfsep.core import nmf
from cmfsep.core.arrays import TINY, Real, norms, shares
from cmfsep.core.dictionary import Dictionary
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
FREE_PENALTY = 1.4
FREE_PENALTY_BESIDE_VOICE = 2.0
SURCHARGE = 6.0  # at most, on a free basis that is silent whenever the trained voice is
PAUSES = 0.25  # the share of frames taken for the trained voice's pauses
INDEPENDENT = 0.2  # of its mean power that a free basis must keep in them to go without a surcharge
SECOND_VOICE = 0.007  # how far apart two models must be: one voice scores under 0.005, and two 0.01 to 0.1
NOISE_ALLOWANCE = 0.6  # more, for each unit of steady noise, in which a generic voice finds chance harmonics


class CatchAll:
    def __init__(self, trained: Dictionary, budget: Budget, threads: Threads) -> None:
        self.trained, self.budget, self.threads = trained, budget, threads
        self.voice = generic_voice(trained.grid)
        self.voice_is_trained = any(
            is_voice(trained.spectra[rows], trained.loudness[rows], trained.grid) for rows in trained.rows()
        )

    def extend(self, target: Real) -> Dictionary:
        """The trained dictionary with one more source, for what it does not explain of these magnitudes."""
        count = len(self.trained.links)
        dictionary = self._learn(target, target, self.voice[:0]) if self.voice_is_trained else self.trained
        trial = dictionary.extended(self.voice, np.full(len(self.voice), VOICE_PENALTY, np.float32))
        models = combine(fit_weights(trial, target, self.budget, self.threads), trial.spectra, self.threads)
        low = slice(trial.grid.low)
        if self.voice_is_trained and not _two_voices(
            models[:count, :, low].sum(0), models[-1, :, low], target[:, low]
        ):
            return dictionary
        return self._learn(target, target * shares(models**2)[count:].sum(axis=0), self.voice)

    def _learn(self, target: Real, guess: Real, voice: Real) -> Dictionary:
        """Fit free bases beside the trained ones and any generic `voice`, from a `guess` at their magnitudes."""
        grid = self.trained.grid
        roots = grid.detail.roots  # dividing by these gives pooled bands the L2 norm of their bins
        free, _ = nmf.factorise(guess / roots, RANK, steps=START_STEPS, sparsity=1.5)
        penalty = FREE_PENALTY_BESIDE_VOICE if len(voice) else FREE_PENALTY
        penalties = np.repeat(np.array([VOICE_PENALTY, penalty], np.float32), [len(voice), RANK])
        dictionary = self.trained.extended(np.concatenate([voice, free * roots]), penalties)
        features = dictionary.features(target)
        weights = shortlist(dictionary, dictionary.starts, target, self.budget.shortlist // 2, self.threads)
        for _ in range(JOINT_STEPS):
            refine(dictionary, weights, features, loudness_penalty(dictionary, weights), 2, self.threads)
            models = combine(weights, dictionary.spectra, self.threads)
            activity = weights.dense(len(dictionary.spectra) - RANK, RANK) + nmf.FLOOR
            free = nmf.update_bases(
                target / roots, models.sum(axis=0) / roots, free, activity, euclidean=False
            )
            surcharge = (
                0 if len(voice) else _surcharge(activity, norms(models[:-1, :, : grid.low].sum(axis=0)))
            )
            dictionary.replace_last(free * roots, penalties[-RANK:] + surcharge)
        return dictionary


def _surcharge(activity: Real, voice_level: Real) -> Real:
    """A noise goes on in the voice's pauses. A free basis that does not has learned the voice itself."""
    lasting = np.median(sliding_window_view(np.pad(voice_level, 8, "edge"), 17), axis=1)  # a click is no word
    pauses = lasting <= np.quantile(lasting, PAUSES)
    kept = np.mean(activity[pauses] ** 2, axis=0) / np.mean(activity**2, axis=0)
    return np.asarray(SURCHARGE * np.maximum(1 - kept / INDEPENDENT, 0))


def _two_voices(known: Real, generic: Real, mixture: Real) -> bool:
    """Whether the two models often sound at once on different harmonics, rather than share one voice."""
    a, b = norms(known), norms(generic)
    cosine = np.einsum("tf,tf->t", known, generic) / (a * b + TINY)
    apart = (a * b) @ np.maximum(1 - 2 * cosine**2, 0) / (a @ a + b @ b)
    floor = np.quantile(mixture**2, 0.2, axis=0).sum() / (np.mean(mixture**2, axis=0).sum() + TINY)
    return bool(apart > SECOND_VOICE + NOISE_ALLOWANCE * floor)
