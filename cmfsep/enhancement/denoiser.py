"""The denoiser: decompose a spectrum into speech and noise, then split it by an estimated mask."""

from dataclasses import dataclass, replace

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, shares
from cmfsep.core.fit import Fit
from cmfsep.core.magnitude.models import fit_envelopes, refit_weights
from cmfsep.core.magnitude.weights import combine
from cmfsep.core.phase.free import fit_free_phase
from cmfsep.core.phase.learned import LearnedPhase
from cmfsep.core.solver import Solver
from cmfsep.dsp.noise_floor import track_floor
from cmfsep.dsp.smoothing import smooth
from cmfsep.enhancement.decomposition import Decomposer
from cmfsep.enhancement.scene import Scene

UNEXPLAINED = 0.18  # of a voice's power, by its waveforms, if they clearly repeat


@dataclass(frozen=True)
class Denoiser:
    """solver: whose model, budget and threads it uses."""

    solver: Solver
    decomposer: Decomposer

    def adapted(self, spectra: list[Complex], scale: float, *, adapt: bool) -> "Denoiser":
        """For the recording of which these spectra, divided by `scale`, are an excerpt.

        adapt: whether the trained sources may change too, and not only the catch-all.
        """
        grid = self.solver.dictionary.grid
        observed = np.concatenate([grid.detail.pool(np.abs(spectrum)) for spectrum in spectra])
        # Frames that share no samples are enough to learn from, and silent ones teach nothing.
        if not len(kept := np.flatnonzero(observed.any(axis=1))[:: grid.overlap]):
            return self
        floor, threads = track_floor(observed, grid)[kept], self.solver.threads
        return replace(
            self, decomposer=self.decomposer.adapted(observed[kept], floor, scale, threads, adapt=adapt)
        )

    def fit(self, spectrum: Complex, scale: float) -> Fit:
        """scale: what the recording's samples were divided by, so that levels compare with the whole's."""
        solver, grid = self.solver, self.solver.dictionary.grid
        spectrum, budget, threads = spectrum[:, : grid.bins], solver.budget, solver.threads
        observed = grid.detail.pool(np.abs(spectrum))
        scene = self.decomposer.decompose(observed, scale, budget, threads)
        dictionary, weights, models = scene.dictionary, scene.weights, scene.models
        if solver.model == "kameoka":
            fit = fit_free_phase(dictionary, weights, spectrum, budget, solver.sparsity, threads)
            return fit.merged(scene.ownership)
        voices = [
            j for j, voice in enumerate(self.decomposer.voices) if voice > 0 and dictionary.links[j].size
        ]
        if solver.model == "cmf" and voices:
            phase = LearnedPhase(dictionary, spectrum, weights, models, budget, threads, voices)
            if not phase.hopeless:
                return self._with_phase(scene, phase, observed)
        return Fit(grid, weights, scene.powers(models))

    def _with_phase(self, scene: Scene, phase: LearnedPhase, observed: Real) -> Fit:
        """The waveforms first correct the voices' models, and then refine the masked split."""
        weights, models, budget, threads = scene.weights, scene.models, phase.budget, phase.threads
        for rounds in budget.rounds[:-1]:
            phase.improve(rounds)
            magnitudes = phase.magnitudes(models, observed)
            for j in phase.sources:
                own = refit_weights(scene.dictionary.only([j]), magnitudes[[j]], budget, threads)
                columns = weights.columns()[j]
                weights.chosen[:, columns], weights.values[:, columns] = own.chosen, own.values
                models[j] = smooth(combine(own, scene.dictionary.spectra, threads)[0])
                models[j] *= (magnitudes[j].sum(axis=1) / (models[j].sum(axis=1) + TINY))[:, None]
            phase.adopt(weights, fit_envelopes(models, observed))
        powers, grid = scene.powers(models), scene.dictionary.grid
        phase.adopt(weights, np.sqrt(powers))
        model = phase.improve(budget.rounds[-1])
        # The voices keep their claims on the residual against each other; the mask sets the background's.
        unsure = np.ones_like(phase.incoherence)
        unsure[phase.sources] = UNEXPLAINED + (1 - UNEXPLAINED) * phase.incoherence[phase.sources]
        claims = shares(unsure * shares(powers[:, :, : grid.low]))
        claims[phase.sources] = claims[phase.sources].sum(axis=0) * shares(model.claims[phase.sources])
        return Fit(grid, weights, powers, replace(model, claims=claims))
