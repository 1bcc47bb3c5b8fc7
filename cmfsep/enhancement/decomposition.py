"""Semi-supervised NMF of speech and noise: V ≈ B_samples W + B_universal W + B_free W + B_floor W.

The models correct the mask estimator's split of speech from noise. Then the speech is shared among the voices
by their models' powers, and the noise among the noises.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cmfsep.arrays import Complex, Real, norms, shares
from cmfsep.core.fit import Fit
from cmfsep.core.magnitude.models import fit_weights, refit_weights, source_models
from cmfsep.core.phase.free import fit_free_phase
from cmfsep.core.phase.learned import LearnedPhase
from cmfsep.core.solver import PENALTY, Solver
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.noise_floor import floor_bases, track_floor
from cmfsep.enhancement import fusion
from cmfsep.enhancement.channel import learn_channels
from cmfsep.enhancement.estimator import speech_share
from cmfsep.enhancement.noise_bases import learn_noise_bases
from cmfsep.enhancement.universal import universal_dictionary

# Sparsity penalties, against a sample's. Of two bases that explain a sound alike, the cheaper takes it.
SAMPLE, UNIVERSAL, RIVAL, FREE, FLOOR = 1.7, 0.0, -0.35, -0.3, -1.4
HISS = 0.1  # more, for each unit of a universal basis's sum above a vowel's 8: noise hisses too
SPOKEN = 0.05, 0.2  # of the frames: between these shares of speech, a recording becomes one of speech
UNEXPLAINED = 0.18  # of a voice's power, by its waveforms, if they clearly repeat
SOFT = 0.5  # the exponent on powers, when a voice with a sample is told from one with none


@dataclass(frozen=True)
class Decomposer:
    """The solver's sources are the samples, then any universal dictionary, and then the free bases.

    voices: which of the samples are. untrained: the stem of the universal dictionary, and its share of that.
    rest: the stem of the noise that has no sample, if there is one.
    spoken: from 0 to 1, whether the recording holds speech. If not, the mask estimator has no say.
    """

    solver: Solver
    voices: tuple[bool, ...]
    untrained: tuple[int, float] | None
    rest: int | None
    spoken: float = 1.0

    @classmethod
    def of(
        cls, solver: Solver, voices: Sequence[bool], untrained: tuple[int, float] | None, rest: int | None
    ) -> "Decomposer":
        """From a solver of the samples alone."""
        more = 0 if solver.sparsity is not None and solver.model != "kameoka" else SAMPLE - PENALTY
        dictionary = solver.dictionary.charged(solver.dictionary.penalty + np.float32(more))
        if untrained:
            voice = universal_dictionary(dictionary.grid)
            more, hiss = (RIVAL, 0) if any(voices) else (UNIVERSAL, HISS)
            penalty = dictionary.penalty[0] + more + hiss * np.maximum(voice.spectra.sum(axis=1) - 8, 0)
            dictionary = dictionary.extended([voice.spectra], penalty, voice.loudness)
        return cls(replace(solver, dictionary=dictionary), tuple(voices), untrained, rest)

    @property
    def noises(self) -> list[int]:
        return [j for j, voice in enumerate(self.voices) if not voice]

    @property
    def foreground(self) -> int:
        return self.untrained[0] if self.untrained and not any(self.voices) else int(np.argmax(self.voices))

    @property
    def background(self) -> int:
        shared = self.untrained and self.untrained[0] == self.rest and self.noises
        return self.noises[0] if shared or self.rest is None else self.rest

    def adapted(self, observed: Real, odds: Real, *, channels: bool) -> "Decomposer":
        dictionary, threads, samples = self.solver.dictionary, self.solver.threads, len(self.voices)
        grid, floor = dictionary.grid, track_floor(observed, dictionary.grid)
        # Frames that share no samples are enough to learn from, and silent ones teach nothing.
        kept = np.flatnonzero(observed.any(axis=1))[:: grid.overlap]
        observed, share, floor = (
            x[kept] if len(kept) else x + 1 for x in (observed, speech_share(odds), floor)
        )
        if channels:
            gains = learn_channels(dictionary, observed, floor, threads)
            gains[samples:] = 1  # with a channel of its own, the universal dictionary would become any sound
            dictionary = dictionary.through(gains)
        spoken = float(ramp(np.mean(norms(share * observed) > norms(observed) / 2), *SPOKEN))
        known = dictionary.only(self.noises) if self.noises else None
        free = learn_noise_bases((1 - spoken * share) * observed, known, threads)
        free /= norms(free / grid.detail.roots)[:, None]
        dictionary = dictionary.extended([free], self._penalty(FREE * spoken, len(free)))
        return replace(self, solver=replace(self.solver, dictionary=dictionary), spoken=spoken)

    def fit(self, spectrum: Complex, odds: Real, left: Callable[[Real], Real]) -> Fit:
        """left: from speech's share of each cell to that of the noise which stays with it."""
        solver, grid = self.solver, self.solver.dictionary.grid
        observed, budget, threads = grid.detail.pool(np.abs(spectrum)), solver.budget, solver.threads
        floor = floor_bases(track_floor(observed, grid), grid)
        dictionary = solver.dictionary.extended([floor], self._penalty(FLOOR, len(floor)))
        weights = fit_weights(dictionary, observed, budget, threads)
        if solver.model == "kameoka":
            fit = fit_free_phase(dictionary, weights, spectrum, budget, solver.sparsity, threads)
            return fit.merged(np.add(*self._ownership()))
        models = source_models(dictionary, weights, observed, threads)
        powers = self._powers(models, observed, share := self._share(models, observed, odds, left))
        voices = [j for j, voice in enumerate(self.voices) if voice and dictionary.links[j].size]
        if solver.model == "nmf" or not voices:
            return Fit(grid, powers)
        phase = LearnedPhase(dictionary, spectrum, weights, np.sqrt(powers), budget, threads, voices)
        if phase.hopeless:
            return Fit(grid, powers)
        for rounds in budget.rounds[:-1]:
            phase.improve(rounds)
            magnitudes = phase.magnitudes(np.sqrt(powers), observed)[voices]
            refitted = refit_weights(dictionary.only(voices), magnitudes, budget, threads)
            for j, columns in zip(voices, refitted.columns(), strict=True):
                own = weights.columns()[j]
                weights.chosen[:, own], weights.values[:, own] = (
                    refitted.chosen[:, columns],
                    refitted.values[:, columns],
                )
            models = source_models(dictionary, weights, observed, threads)
            phase.adopt(weights, np.sqrt(powers := self._powers(models, observed, share)))
        model = phase.improve(budget.rounds[-1])
        # The voices keep their claims on the residual against each other; the mask sets the background's.
        unsure = np.ones_like(phase.incoherence)
        unsure[voices] = UNEXPLAINED + (1 - UNEXPLAINED) * phase.incoherence[voices]
        claims = shares(unsure * shares(powers[:, :, : grid.low]))
        claims[voices] = claims[voices].sum(axis=0) * shares(model.claims[voices])
        return Fit(grid, powers, replace(model, claims=claims))

    def _penalty(self, change: float, count: int) -> Real:
        return np.full(count, max(self.solver.dictionary.penalty[0] + change, 0), np.float32)

    def _ownership(self) -> tuple[Real, Real]:
        """Each (stems, sources): how much of each source is each stem's, as speech and as noise."""
        samples, voices = len(self.voices), np.array(self.voices, np.float32)
        stems = max(samples, 1 + (self.rest or 0), 1 + (self.untrained or (0,))[0])
        speech, noise = np.zeros((2, stems, samples + bool(self.untrained) + 2), np.float32)
        speech[range(samples), range(samples)], noise[range(samples), range(samples)] = voices, 1 - voices
        if self.untrained:
            stem, share = self.untrained
            speech[stem, samples] += share
            speech[voices.argmax(), samples] += 1 - share
        noise[self.background, -2:] = 1
        if self.rest is not None and self.rest != self.background:
            # Beside a noise's sample, the catch-all is the speech; with no speech, it is all that is new.
            noise[self.rest, -2], noise[self.background, -2] = 1 - self.spoken, self.spoken
        return speech, noise

    def _models(self, models: Real) -> Real:
        """(2, stems, frames, bands): each stem's magnitudes as speech and as noise, from the sources'."""
        return np.asarray(np.tensordot(np.array(self._ownership()), models + np.float32(1e-7), 1))

    def _share(self, models: Real, observed: Real, odds: Real, left: Callable[[Real], Real]) -> Real:
        """Speech's, of each cell."""
        totals = self._models(models).sum(axis=1)
        sampled = [
            models[: len(self.voices)][np.equal(self.voices, kind)].sum(axis=0) for kind in (True, False)
        ]
        odds = fusion.fuse(odds, observed, np.array([*totals, *sampled]), self.solver.dictionary.grid)
        share = speech_share(odds, left(speech_share(odds)))
        if self.noises and self.spoken < 1:
            share += (1 - self.spoken) * (shares(np.square(totals))[0] - share)
        return share

    def _powers(self, models: Real, observed: Real, share: Real) -> Real:
        """Each stem's."""
        speech, noise = self._models(models)
        exponent = 2 * SOFT if self.untrained and any(self.voices) and sum(self.voices) == 1 else 2
        voices, noises = (x / x.sum(axis=0) for x in (speech**exponent, noise**2))
        return np.asarray((share * voices + (1 - share) * noises) * observed**2)
