"""Fitting one spectrum with the sources' bases, under one of the three models."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from cmfsep.core.dictionary import Dictionary, Grid, Source
from cmfsep.core.effort import Budget
from cmfsep.core.fit import Fit
from cmfsep.core.magnitude.models import (
    fit_envelopes,
    fit_weights,
    refit_weights,
    smooth_in_time,
    source_models,
)
from cmfsep.core.magnitude.weights import Weights, combine
from cmfsep.core.phase.free import fit_free_phase
from cmfsep.core.phase.learned import LearnedPhase
from cmfsep.dsp.arrays import TINY, Complex, Real, shares
from cmfsep.enhancement.denoiser import TRAINED_PENALTY, Denoiser
from cmfsep.enhancement.scene import Scene
from cmfsep.enhancement.universal import universal_dictionary
from cmfsep.system.threads import Threads

PENALTY = 2.5  # on a unit of weight, beside the 5 to 15 that its basis costs in the KL divergence
UNEXPLAINED = 0.18  # of a voice's power, by its waveforms, if they clearly repeat


class Solver:
    """Fits spectra on one grid with these sources.

    catch_all: add a last source, learned from each spectrum. With no sources, the first is any voice.
    sparsity: in place of the model's own penalty on the weights.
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
        catch_all: bool,
        sparsity: float | None = None,
    ) -> None:
        self.grid, self.budget, self.threads = grid, budget, threads
        self.model, self.sparsity = model, sparsity
        self.catch_all, self.sources = catch_all, max(len(sources), 1) + catch_all
        self._generic = not sources
        self.dictionary = Dictionary(
            grid,
            sources or [[universal_dictionary(grid)]],
            penalty=self._penalty(PENALTY),
            euclidean=euclidean,
        )
        self._adapted: Denoiser | None = None

    def has_background(self, *, adapt: bool) -> bool:
        """Whether a recording has a background to learn: the catch-all, or a noise beside a voice."""
        return self.catch_all or (adapt and self.model != "kameoka" and self._denoiser.contrast > 0)

    def adapted(self, observed: Real, floor: Real, scale: float, *, adapt: bool) -> "Solver":
        """A copy for one recording. See `Denoiser.adapted`."""
        denoiser, new = self._denoiser, copy(self)
        new._adapted = denoiser.adapted(observed, floor, scale, self.threads, adapt=adapt)
        return new

    def fit(
        self, spectrum: Complex, among: Sequence[int] | None = None, *, scale: float | None = None
    ) -> Fit:
        """Fit (frames, bins) with all of the sources, or with just the trained ones `among` them.

        scale: what the recording's samples were divided by. With it, levels are judged against the whole's.
        """
        spectrum = spectrum[:, : self.grid.bins]
        observed, dictionary = self.grid.detail.pool(np.abs(spectrum)), self.dictionary
        if among is None and (self._adapted or self.catch_all):
            return self._clean(self._adapted or self._denoiser, spectrum, observed, scale)
        if among is not None:
            dictionary = dictionary.only(among)
        weights = fit_weights(dictionary, observed, self.budget, self.threads)
        if self.model == "kameoka":
            return fit_free_phase(dictionary, weights, spectrum, self.budget, self.sparsity, self.threads)
        if self.budget.plain:
            return Fit(self.grid, weights, combine(weights, dictionary.spectra, self.threads) ** 2)
        models = source_models(dictionary, weights, observed, self.threads)
        if self.model == "cmf" and any(links.size for links in dictionary.links):
            return self._learn_phase(dictionary, weights, models, observed, spectrum)
        return Fit(self.grid, weights, models**2)

    def _penalty(self, usual: float) -> float:
        return usual if self.sparsity is None or self.model == "kameoka" else self.sparsity

    @cached_property
    def _denoiser(self) -> Denoiser:
        if self._generic:
            return Denoiser.of_universal(self.dictionary)
        penalty = np.full_like(self.dictionary.penalty, self._penalty(TRAINED_PENALTY))
        return Denoiser.of_trained(self.dictionary.charged(penalty), catch_all=self.catch_all)

    def _clean(self, denoiser: Denoiser, spectrum: Complex, observed: Real, scale: float | None) -> Fit:
        budget, threads, low = self.budget, self.threads, self.grid.low
        scene = denoiser.decompose(observed, scale, budget, threads)
        dictionary, weights, models = scene.dictionary, scene.weights, scene.models
        if self.model == "kameoka":
            fit = fit_free_phase(dictionary, weights, spectrum, budget, self.sparsity, threads)
            return fit.merged(scene.owners)
        voices = [j for j, voice in enumerate(denoiser.voices) if voice > 0 and dictionary.links[j].size]
        if self.model == "cmf" and voices:
            phase = LearnedPhase(
                dictionary, spectrum[:, :low], weights, models[:, :, :low], budget, threads, voices
            )
            if not phase.hopeless:
                return self._clean_by_phase(scene, phase, observed)
        return Fit(self.grid, weights, scene.powers(models))

    def _clean_by_phase(self, scene: Scene, phase: LearnedPhase, observed: Real) -> Fit:
        """The waveforms first correct the voices' models, and then refine the weighed split."""
        weights, models, low = scene.weights, scene.models, self.grid.low
        *earlier, last = self.budget.rounds
        for rounds in earlier:
            for _ in range(rounds):
                phase.improve()
            targets = shares(models**2) * observed
            targets[:, :, :low] = np.abs(phase.estimates)
            for j in phase.sources:
                own = refit_weights(scene.dictionary.only([j]), targets[[j]], self.budget, self.threads)
                columns = weights.columns()[j]
                weights.chosen[:, columns], weights.values[:, columns] = own.chosen, own.values
                models[j] = smooth_in_time(combine(own, scene.dictionary.spectra, self.threads)[0])
                models[j] *= (targets[j].sum(axis=1) / (models[j].sum(axis=1) + TINY))[:, None]
            phase.adopt(weights, fit_envelopes(models, observed)[:, :, :low])
        powers = scene.powers(models)
        phase.adopt(weights, np.sqrt(powers[:, :, :low]))
        for _ in range(last):
            model = phase.improve()
        # The voices keep their claims against each other, and the weighing sets the background's.
        unsure = np.ones_like(phase.doubts)
        unsure[phase.sources] = UNEXPLAINED + (1 - UNEXPLAINED) * phase.doubts[phase.sources]
        claims = shares(unsure * shares(powers[:, :, :low]))
        claims[phase.sources] = claims[phase.sources].sum(axis=0) * shares(model.claims[phase.sources])
        return Fit(self.grid, weights, powers, replace(model, claims=claims))

    def _learn_phase(
        self, dictionary: Dictionary, weights: Weights, models: Real, observed: Real, spectrum: Complex
    ) -> Fit:
        low = self.grid.low
        phase = LearnedPhase(
            dictionary, spectrum[:, :low], weights, models[:, :, :low], self.budget, self.threads
        )
        if phase.hopeless:
            return Fit(self.grid, weights, models**2)
        for index, rounds in enumerate(self.budget.rounds):
            if index:
                # Cancelling the other sources has uncovered each one's own magnitudes.
                targets = shares(models**2) * observed
                targets[:, :, :low] = np.abs(phase.estimates)
                weights = refit_weights(dictionary, targets, self.budget, self.threads)
                models = source_models(dictionary, weights, observed, self.threads)
                phase.adopt(weights, models[:, :, :low])
            for _ in range(rounds):
                model = phase.improve()
        return Fit(self.grid, weights, models**2, model)
