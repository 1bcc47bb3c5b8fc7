"""The three models, each as a way to split one channel's spectrum among the sources."""

from dataclasses import dataclass

import numpy as np

from cmfsep.core import kameoka
from cmfsep.core.arrays import Complex, Real, largest, shares
from cmfsep.core.catch_all import with_catch_all
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.kernels import Threads
from cmfsep.core.magnitudes import fit_weights, refit_weights, source_models
from cmfsep.core.phase import LearnedPhase
from cmfsep.core.weights import Weights

KAMEOKA_ACTIVE = 24  # bases of each source that a frame keeps phases for
MASK_POWER = 2.0


@dataclass(frozen=True, kw_only=True)
class Solver:
    """whole: share out what the model misses. catch_all: add a last source, learned from each spectrum."""

    dictionary: Dictionary
    budget: Budget
    model: str
    whole: bool
    catch_all: bool
    threads: Threads

    def split(self, spectrum: Complex) -> Complex:
        """(frames, bins) -> (sources, frames, bins)."""
        dictionary = self.dictionary
        target = dictionary.grid.detail.pool(np.abs(spectrum))
        if self.catch_all:
            dictionary = with_catch_all(dictionary, target, self.budget, self.threads)
        weights = fit_weights(dictionary, target, self.budget, self.threads)
        if self.model == "kameoka":
            return self._free_phase(dictionary, weights, spectrum)
        models = source_models(dictionary, weights, target, self.threads)
        if self.model == "cmf" and dictionary.grid.low and any(links.size for links in dictionary.links):
            return self._learned_phase(dictionary, weights, models, target, spectrum)
        return self._mixture_phase(models, spectrum)

    def _mixture_phase(self, models: Real, spectrum: Complex) -> Complex:
        detail = self.dictionary.grid.detail
        if self.whole:
            return detail.repeat(shares(models ** np.float32(MASK_POWER))) * spectrum
        parts: Complex = detail.spread(models) * np.exp(1j * np.angle(spectrum))
        return parts

    def _learned_phase(
        self, dictionary: Dictionary, weights: Weights, models: Real, target: Real, spectrum: Complex
    ) -> Complex:
        low = dictionary.grid.low
        phase = LearnedPhase(dictionary, spectrum[:, :low], models[:, :, :low], self.budget, self.threads)
        for index, rounds in enumerate(self.budget.rounds):
            if index:
                # Cancelling the other sources has uncovered each one's own magnitudes.
                targets = shares(models**2) * target
                targets[:, :, :low] = np.abs(phase.estimates)
                weights = refit_weights(dictionary, targets, self.budget, self.threads)
                models = source_models(dictionary, weights, target, self.threads)
            phase.improve(weights, models[:, :, :low], rounds)
        parts = self._mixture_phase(models, spectrum)
        if self.whole:
            parts[:, :, :low] = phase.estimates
        else:
            parts[phase.sources, :, :low] = phase.waveforms
        return parts

    def _free_phase(self, dictionary: Dictionary, weights: Weights, spectrum: Complex) -> Complex:
        best = [columns.start + largest(weights.values[:, columns], KAMEOKA_ACTIVE) for columns in weights.columns()]
        # In order of basis, so that which basis gets which starting phase does not hang on rounding.
        kept = np.sort(np.concatenate(best, axis=1), axis=1)
        active = Weights(
            np.take_along_axis(weights.chosen, kept, axis=1),
            np.take_along_axis(weights.values, kept, axis=1),
            np.cumsum([0, *(part.shape[1] for part in best)], dtype=np.int32),
        )

        def fit(block: slice) -> Complex:
            bases = dictionary.grid.detail.spread(dictionary.spectra[active.chosen[block]])
            steps = self.budget.kameoka_steps
            return kameoka.fit(spectrum[block], bases, active.values[block], active.columns(), steps)

        parts = np.concatenate(self.threads.map(fit, kameoka.blocks(*kept.shape, spectrum.shape[1])), axis=1)
        if self.whole:
            parts += shares(np.abs(parts) ** 2) * (spectrum - parts.sum(axis=0))
        return parts
