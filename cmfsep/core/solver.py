"""The papers' separator: fit one spectrum with the sources' bases, under one of the three models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Complex, Real
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.fit import Fit
from cmfsep.core.magnitude.models import fit_weights, refit_weights, source_models
from cmfsep.core.magnitude.weights import Weights, combine
from cmfsep.core.phase.free import fit_free_phase
from cmfsep.core.phase.learned import LearnedPhase
from cmfsep.system.threads import Threads

# This is the sparsity penalty λ on a unit of weight, whose basis itself costs 5 to 15 in the KL divergence.
PENALTY = 2.5

# From a fit that is under way to better estimates of the sources' spectra than its own.
Guide = Callable[[Fit], Complex]


@dataclass(frozen=True)
class Solver:
    """sparsity: in place of the penalty of Kameoka's model. The other models' is the dictionary's."""

    dictionary: Dictionary
    budget: Budget
    threads: Threads
    model: str
    sparsity: float | None = None

    def fit(self, spectrum: Complex, among: Sequence[int] | None = None, guide: Guide | None = None) -> Fit:
        """Fit (frames, bins) with all of the sources, or with those `among` them."""
        dictionary = self.dictionary if among is None else self.dictionary.only(among)
        grid, budget, threads = dictionary.grid, self.budget, self.threads
        spectrum = spectrum[:, : grid.bins]
        observed = grid.detail.pool(np.abs(spectrum))
        weights = self.weigh(dictionary, observed)
        if self.model == "kameoka":
            return fit_free_phase(dictionary, weights, spectrum, budget, self.sparsity, threads)
        if budget.plain:
            return Fit(grid, combine(weights, dictionary.spectra, threads) ** 2)
        models = source_models(dictionary, weights, threads)
        if self.model == "nmf" or not any(links.size for links in dictionary.links):
            return Fit(grid, models**2)

        def refit(magnitudes: Real) -> tuple[Weights, Real]:
            refitted = self.reweigh(dictionary, magnitudes)
            return refitted, source_models(dictionary, refitted, threads)

        phase = self.start_phase(dictionary, spectrum, weights, models)
        return alternate(phase, models, observed, refit, guide)

    # A stream's solver replaces these three steps with ones that go on from the frames before.

    def weigh(self, dictionary: Dictionary, observed: Real) -> Weights:
        return fit_weights(dictionary, observed, self.budget, self.threads)

    def reweigh(self, dictionary: Dictionary, magnitudes: Real) -> Weights:
        return refit_weights(dictionary, magnitudes, self.budget, self.threads)

    def start_phase(
        self, dictionary: Dictionary, spectrum: Complex, weights: Weights, models: Real
    ) -> LearnedPhase:
        return LearnedPhase(dictionary, spectrum, weights, models, self.budget, self.threads)


def alternate(
    phase: LearnedPhase,
    models: Real,
    observed: Real,
    refit: Callable[[Real], tuple[Weights, Real]],
    guide: Guide | None = None,
) -> Fit:
    """Improve the phases and the magnitudes in turn, unless the sources' waveforms do not repeat.

    refit: from each source's magnitudes, as the phases have uncovered them, to new weights and models.
    """
    grid, budget = phase.dictionary.grid, phase.budget
    *earlier, last = budget.guided_rounds if guide else budget.rounds
    if phase.hopeless:
        return Fit(grid, models**2)
    for rounds in earlier:
        so_far = Fit(grid, models**2, phase.improve(rounds))
        if guide:
            estimates = guide(so_far)[:, :, : grid.bins]
            phase.estimates = np.ascontiguousarray(estimates[:, :, : grid.low])
            weights, models = refit(grid.detail.pool(np.abs(estimates)))
        else:
            weights, models = refit(phase.magnitudes(models, observed))
        phase.adopt(weights, models)
    return Fit(grid, models**2, phase.improve(last))
