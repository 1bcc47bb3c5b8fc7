"""The three models, each as a way to split one channel's spectrum among the sources."""

import numpy as np

from cmfsep.core import kameoka
from cmfsep.core.arrays import Complex, Real, largest, shares
from cmfsep.core.catch_all import TRAINED_PENALTY, CatchAll
from cmfsep.core.dictionary import Dictionary, Grid, Source
from cmfsep.core.effort import Budget
from cmfsep.core.kernels import Threads
from cmfsep.core.magnitudes import fit_weights, refit_weights, source_models
from cmfsep.core.phase import LearnedPhase
from cmfsep.core.weights import Weights

KAMEOKA_ACTIVE = 24  # bases of each source that a frame keeps phases for
PENALTY = 2.5  # on a unit of weight, beside the 5 to 15 that its basis costs in the KL divergence


class Solver:
    """Splits spectra on one grid among these sources.

    whole: share out what the model misses, so that the parts sum to the spectrum.
    catch_all: add a last source, learned from each spectrum.
    """

    def __init__(
        self,
        grid: Grid,
        sources: list[list[Source]],
        budget: Budget,
        threads: Threads,
        *,
        model: str,
        euclidean: bool,
        whole: bool,
        catch_all: bool,
    ) -> None:
        self.grid, self.budget, self.threads, self.model, self.whole = grid, budget, threads, model, whole
        penalty = TRAINED_PENALTY if catch_all else PENALTY
        self.dictionary = Dictionary(grid, sources, penalty=penalty, euclidean=euclidean)
        self.catch_all = CatchAll(self.dictionary, budget, threads) if catch_all else None
        self.sources = len(sources) + catch_all

    def split(self, spectrum: Complex) -> Complex:
        """(frames, bins) -> (sources, frames, bins)."""
        target = self.grid.detail.pool(np.abs(spectrum))
        dictionary = self.catch_all.extend(target) if self.catch_all else self.dictionary
        weights = fit_weights(dictionary, target, self.budget, self.threads)
        if self.model == "kameoka":
            return self._free_phase(dictionary, weights, spectrum)
        models = source_models(dictionary, weights, target, self.threads)
        if self.model == "cmf" and any(links.size for links in dictionary.links):
            return self._learned_phase(dictionary, weights, models, target, spectrum)
        return self._mixture_phase(models, spectrum)

    def _mixture_phase(self, models: Real, spectrum: Complex) -> Complex:
        detail = self.grid.detail
        if self.whole:
            return detail.repeat(shares(models**2)) * spectrum
        parts: Complex = detail.spread(models) * np.exp(1j * np.angle(spectrum))
        return parts

    def _learned_phase(
        self, dictionary: Dictionary, weights: Weights, models: Real, target: Real, spectrum: Complex
    ) -> Complex:
        low = self.grid.low
        phase = LearnedPhase(
            dictionary, spectrum[:, :low], weights, models[:, :, :low], self.budget, self.threads
        )
        if phase.hopeless:
            return self._mixture_phase(models, spectrum)
        for index, rounds in enumerate(self.budget.rounds):
            if index:
                # Cancelling the other sources has uncovered each one's own magnitudes.
                targets = shares(models**2) * target
                targets[:, :, :low] = np.abs(phase.estimates)
                weights = refit_weights(dictionary, targets, self.budget, self.threads)
                models = source_models(dictionary, weights, target, self.threads)
                phase.adopt(weights, models[:, :, :low])
            for _ in range(rounds):
                phase.improve()
        parts = self._mixture_phase(models, spectrum)
        if self.whole:
            parts[:, :, :low] = phase.estimates
        else:
            parts[phase.sources, :, :low] = phase.waveforms[phase.sources]
        return parts

    def _free_phase(self, dictionary: Dictionary, weights: Weights, spectrum: Complex) -> Complex:
        best = [
            columns.start + largest(weights.values[:, columns], KAMEOKA_ACTIVE)
            for columns in weights.columns()
        ]
        # In order of place, so that which basis gets which starting phase does not hang on rounding.
        kept = np.sort(np.concatenate(best, axis=1), axis=1)
        active = Weights(
            np.take_along_axis(weights.chosen, kept, axis=1),
            np.take_along_axis(weights.values, kept, axis=1),
            np.cumsum([0, *(part.shape[1] for part in best)], dtype=np.int32),
        )

        def fit(block: slice) -> Complex:
            bases = self.grid.detail.spread(dictionary.spectra[active.chosen[block]])
            steps = self.budget.kameoka_steps
            return kameoka.fit(spectrum[block], bases, active.values[block], active.columns(), steps)

        parts = np.concatenate(
            self.threads.map(fit, kameoka.blocks(len(kept), kept.shape[1], self.grid.bins)), axis=1
        )
        if self.whole:
            parts += shares(np.abs(parts) ** 2) * (spectrum - parts.sum(axis=0))
        return parts
