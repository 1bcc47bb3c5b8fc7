"""The source that nobody trained: a few free bases, fitted to each segment beside the trained ones.

Free bases alone suit a noise, but a few seconds are too little to learn a voice from. So where the untrained
source is likely to be a voice, it also gets the bases of a generic one.
"""

import numpy as np

from cmfsep.core import nmf
from cmfsep.core.arrays import Real, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.kernels import Threads
from cmfsep.core.magnitudes import fit_weights, loudness_penalty
from cmfsep.core.voice import generic_voice, is_voice
from cmfsep.core.weights import combine, refine, shortlist

RANK = 24
START_STEPS = 10  # of plain NMF, before the free bases meet the trained ones
JOINT_STEPS = 5
VOICED = 0.25  # the share of a trained source that must be voiced for it to be a voice; speech has 0.4 to 0.8
VOICED_REST = 0.05  # the same for what a trained voice leaves, having taken much of any other voice
# Whichever bases are cheaper take what both could explain, so these four set the balance.
TRAINED_PENALTY = 1.7
VOICE_PENALTY = 1.4
FREE_PENALTY = 1.4
FREE_PENALTY_BESIDE_VOICE = 2.0


class CatchAll:
    def __init__(self, trained: Dictionary, budget: Budget, threads: Threads) -> None:
        self.trained, self.budget, self.threads = trained, budget, threads
        self.voice = generic_voice(trained.grid)
        self.voice_is_trained = any(
            is_voice(trained.spectra[rows], np.exp(np.nan_to_num(trained.loudness[rows])), trained.grid, VOICED)
            for rows in trained.rows()
        )

    def extend(self, target: Real) -> Dictionary:
        """The trained dictionary with one more source, for what it does not explain of these magnitudes."""
        if self.voice_is_trained:
            dictionary, rest = self._learn(target, target, self.voice[:0], FREE_PENALTY)
            if not is_voice(rest, rest.sum(axis=1), self.trained.grid, VOICED_REST):
                return dictionary
        dictionary = self.trained.extended(self.voice, np.full(len(self.voice), VOICE_PENALTY, np.float32))
        models = combine(fit_weights(dictionary, target, self.budget, self.threads), dictionary.spectra, self.threads)
        return self._learn(target, target * shares(models**2)[-1], self.voice, FREE_PENALTY_BESIDE_VOICE)[0]

    def _learn(self, target: Real, guess: Real, fixed: Real, penalty: float) -> tuple[Dictionary, Real]:
        """Fit free bases beside the trained and the `fixed` ones, from a `guess` at their source's magnitudes.

        Returns the dictionary, and the catch-all's share of the target.
        """
        roots = self.trained.grid.detail.roots  # dividing by these gives pooled bands the L2 norm of their bins
        free, _ = nmf.factorise(guess / roots, RANK, steps=START_STEPS, sparsity=1.5)
        penalties = np.repeat(np.array([VOICE_PENALTY, penalty], np.float32), [len(fixed), RANK])
        dictionary = self.trained.extended(np.concatenate([fixed, free * roots]), penalties)
        first = len(dictionary.spectra) - RANK
        features = dictionary.features(target)
        weights = shortlist(dictionary, dictionary.starts, target, self.budget.shortlist // 2, self.threads)
        for _ in range(JOINT_STEPS):
            refine(dictionary, weights, features, loudness_penalty(dictionary, weights), 2, self.threads)
            models = combine(weights, dictionary.spectra, self.threads)
            activity = weights.dense(first, RANK) + nmf.FLOOR
            free = nmf.update_bases(target / roots, models.sum(axis=0) / roots, free, activity, euclidean=False)
            dictionary.replace_last(free * roots)
        return dictionary, target * shares(models**2)[-1]
