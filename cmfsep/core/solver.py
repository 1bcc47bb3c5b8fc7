"""The papers' separator: fit one spectrum with the sources' bases, under one of the three models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Complex
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.fit import Fit
from cmfsep.core.magnitude.models import fit_weights, refit_weights, source_models
from cmfsep.core.magnitude.weights import combine
from cmfsep.core.phase.free import fit_free_phase
from cmfsep.core.phase.learned import LearnedPhase
from cmfsep.system.threads import Threads

PENALTY = 2.5  # on a unit of weight, beside the 5 to 15 that its basis costs in the KL divergence


@dataclass(frozen=True)
class Solver:
    """sparsity: in place of the penalty of Kameoka's model. The other models' is the dictionary's."""

    dictionary: Dictionary
    budget: Budget
    threads: Threads
    model: str
    sparsity: float | None = None

    def fit(self, spectrum: Complex, among: Sequence[int] | None = None) -> Fit:
        """Fit (frames, bins) with all of the sources, or with those `among` them."""
        dictionary = self.dictionary if among is None else self.dictionary.only(among)
        grid, budget, threads = dictionary.grid, self.budget, self.threads
        spectrum = spectrum[:, : grid.bins]
        observed = grid.detail.pool(np.abs(spectrum))
        weights = fit_weights(dictionary, observed, budget, threads)
        if self.model == "kameoka":
            return fit_free_phase(dictionary, weights, spectrum, budget, self.sparsity, threads)
        if budget.plain:
            return Fit(grid, combine(weights, dictionary.spectra, threads) ** 2)
        models = source_models(dictionary, weights, observed, threads)
        if self.model == "nmf" or not any(links.size for links in dictionary.links):
            return Fit(grid, models**2)
        phase = LearnedPhase(dictionary, spectrum, weights, models, budget, threads)
        if phase.hopeless:
            return Fit(grid, models**2)
        for rounds in budget.rounds[:-1]:
            phase.improve(rounds)
            weights = refit_weights(dictionary, phase.magnitudes(models, observed), budget, threads)
            models = source_models(dictionary, weights, observed, threads)
            phase.adopt(weights, models)
        return Fit(grid, models**2, phase.improve(budget.rounds[-1]))
