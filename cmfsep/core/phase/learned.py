"""Learned phase: complex matrix factorisation whose bases are the training audio's own waveforms.

A voice repeats the shape of its pitch pulses. So a training frame at the right pitch, delayed until its
pulses line up, predicts the phase of every low harmonic at once. Each frame of the mixture is fitted as a
sum of such atoms with real gains, which tells voices apart even where their harmonics share a bin.

A round aligns atoms with the current estimates, fits them, and shares out what is left. docs/method.md has
the equations. Everything here is the low band: (sources, frames, low bins).
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cmfsep.arrays import Complex, Indices, Real, largest, planes, power, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import Budget
from cmfsep.core.fit import PhaseModel
from cmfsep.core.magnitude.weights import Weights
from cmfsep.core.phase.alignment import Aligner, Coherence
from cmfsep.dsp.stft import Stft
from cmfsep.kernels.phase import project
from cmfsep.system.threads import Threads

# The frames at these offsets each offer the continuations of their best atoms to a frame.
NEIGHBOURS = (-1, 1)
OFFERED_ATOMS = 6
# A frame has at most this many atoms of all sources, since solving for them takes cubic time.
MAX_ATOMS = 128
# This share of the other sources is left in an alignment's target, so that a wrong start can be undone.
LEAK = 0.4
# An atom's variance grows as the exponential of this times its match.
SHARPNESS = 10.0
# The atoms' total variance is this multiple of their source's energy.
PRIOR = 2.0
SOLVES = 2
# Each solve after the first moves this share of the variance to the atoms that the one before it used.
FOCUS = 0.5
# This share of a source's claim on the residual comes from its magnitude model, and the rest from its atoms.
MAGNITUDE_SHARE = 0.2
# A source whose waveforms do not repeat adds this multiple of its power to the noise variance N of the fit.
INCOHERENT_NOISE = 10.0
# It also adds this multiple of its power to its claim on the residual.
INCOHERENT_CLAIM = 0.6
# Where every source's incoherence is above this, the mixture's phase does better.
HOPELESS = 0.97
# The estimates correct the magnitude models by their ratio to this power.
FEEDBACK = 0.4
# The transform has so many bins above the low band, so that its top ones do not fold back.
SPARE_BINS = 8
# Claims are raised to this power. It is under one, since the residual is where the models are wrong.
CLAIM_POWER = 0.6


@dataclass(frozen=True)
class Candidates:
    """Atoms for each frame of one source, and how likely each is: both (frames, a multiple of 4)."""

    rows: Indices
    prior: Real


class LearnedPhase:
    """`estimates` sum to the mixture. `waveforms` are the atoms' model alone, of the `sources` with atoms.

    live: whether the frames are cut from a stream, which goes on before and after them.
    """

    def __init__(
        self,
        dictionary: Dictionary,
        mixture: Complex,
        weights: Weights,
        models: Real,
        budget: Budget,
        threads: Threads,
        among: Collection[int] | None = None,
        *,
        live: bool = False,
    ) -> None:
        mixture = mixture[:, : dictionary.grid.low]
        self.dictionary, self.mixture, self.budget, self.threads = dictionary, mixture, budget, threads
        self.sources = [
            j for j, links in enumerate(dictionary.links) if links.size and (among is None or j in among)
        ]
        self.places = min(budget.atoms, 4 * max(MAX_ATOMS // (4 * len(self.sources)), 1))
        self.aligner = Aligner(dictionary, threads)
        self.stft = Stft.holding(mixture.shape[1] + SPARE_BINS, dictionary.grid.overlap)
        self.consistent = partial(self.stft.make_consistent, cut=live)
        self.adopt(weights, models)
        self.estimates: Complex = shares(self.models**2) * mixture
        self.waveforms = np.zeros_like(self.estimates)
        self.continued: dict[int, list[Candidates]] = {}
        self.expect(self.probe()[0])

    def probe(self) -> tuple[list[Coherence], Real]:
        """Each source's coherence in these frames, and how much of it they hold."""
        (powers, level), coherences = self._powers(), [Coherence()] * len(self.models)
        loudness = level[:, 0] * np.sqrt(powers.sum(axis=2))
        for j, found in self.candidates.items():
            target = self._target(j, powers, level)
            coherences[j] = self.aligner.coherence(*target, found.rows, found.prior, loudness[j])
        return coherences, np.square(loudness).sum(axis=1)

    def expect(self, coherences: Sequence[Coherence]) -> None:
        self.rotations = np.array([each.rotation for each in coherences], np.complex64)
        self.ramps = planes(self.rotations[:, None, None] * self.aligner.ramps).reshape(
            -1, 2, self.mixture.shape[1]
        )
        self.incoherence = np.array([each.incoherence for each in coherences], np.float32)[:, None, None]
        self.hopeless = bool(self.incoherence.min() > HOPELESS)

    def advance(self, frames: int, mixture: Complex, weights: Weights, models: Real) -> None:
        """To frames that begin so many later. The estimates of the others stay, and their atoms go on."""
        self.mixture = mixture[:, : self.mixture.shape[1]]
        self.adopt(weights, models)
        latest = shares(self.models[:, -frames:] ** 2) * self.mixture[-frames:]
        self.estimates = np.concatenate([self.estimates[:, frames:], latest], axis=1)
        order = np.arange(frames, len(mixture) + frames) % len(mixture)
        for offers in self.continued.values():
            offers[:] = [Candidates(offer.rows[order], offer.prior[order]) for offer in offers]

    def adopt(self, weights: Weights, models: Real) -> None:
        """Work from these weights and their magnitude models from now on."""
        self.models = models[:, :, : self.mixture.shape[1]] + np.float32(1e-9)
        self.candidates = {j: self._from_weights(j, weights) for j in self.sources}

    def improve(self, rounds: int = 1) -> PhaseModel:
        for _ in range(rounds - 1):
            self._round()
        return self._round()

    def magnitudes(self, models: Real, observed: Real) -> Real:
        """Each source's own, in all bands. In the low ones, cancelling the others has uncovered them."""
        own = shares(models**2) * observed
        own[:, :, : self.mixture.shape[1]] = np.abs(self.estimates)
        return own

    def _round(self) -> PhaseModel:
        powers, level = self._powers()
        chosen = [self._choose(j, powers, level) for j in self.sources]
        rows, delays, variances = (np.stack(arrays, axis=1) for arrays in zip(*chosen, strict=True))
        incoherent = (self.incoherence * powers).sum(axis=0)
        noise = np.sqrt(powers.sum(axis=0)) + np.float32(INCOHERENT_NOISE) * incoherent
        gains, parts = self._project(self.mixture * (1 / level), noise, rows, delays, variances)
        # Frames were fitted one by one; making them agree with each other averages their errors away.
        self.waveforms[self.sources] = self.consistent(parts * level)
        claims = (MAGNITUDE_SHARE + INCOHERENT_CLAIM * self.incoherence) * powers
        claims += (1 - MAGNITUDE_SHARE) * power(self.waveforms) / level**2
        model = PhaseModel(self.waveforms, shares(claims**CLAIM_POWER), self.sources)
        self.estimates = model.estimates(self.mixture)
        self.continued = {j: self._continue(rows[:, i], gains[:, i]) for i, j in enumerate(self.sources)}
        return model

    def _powers(self) -> tuple[Real, Real]:
        """Each source's expected power relative to its frame's mean, and the root of that mean."""
        magnitudes = self.models
        if self.continued:
            magnitudes = magnitudes * (np.abs(self.estimates) / magnitudes + 0.1) ** FEEDBACK
        powers = magnitudes**2
        mean = powers.sum(axis=0).mean(axis=1, keepdims=True)
        return powers / mean, np.sqrt(mean)

    def _target(self, j: int, powers: Real, level: Real) -> tuple[Complex, Real]:
        """What source j's atoms are aligned with, and how much each bin counts: more where j dominates it."""
        target = (1 - LEAK) * self.estimates[j] + LEAK * self.mixture
        total = powers.sum(axis=0)
        return target * (1 / level), np.sqrt(powers[j]) / total

    def _from_weights(self, j: int, weights: Weights) -> Candidates:
        columns, links = weights.columns()[j], self.dictionary.links[j]
        values, each = weights.values[:, columns], links.shape[1]
        best = largest(values, -(-self.budget.candidates // each))
        bases = np.take_along_axis(weights.chosen[:, columns], best, axis=1) - self.dictionary.spans[j, 0]
        prior = np.repeat(np.take_along_axis(values, best, axis=1), each, axis=1)
        rows = links[bases].reshape(prior.shape)
        if missing := max(self.budget.candidates - prior.shape[1], -prior.shape[1] % 4):
            # The padding points to the first atom, which is silent.
            rows, prior = (np.pad(x, ((0, 0), (0, missing))) for x in (rows, prior))
        return Candidates(rows, shares(prior, axis=1))

    def _continue(self, rows: Indices, gains: Real) -> list[Candidates]:
        """An atom that fitted frame t suggests, for frame t + 1, the atom that followed it in training."""
        best = largest(gains, OFFERED_ATOMS)
        rows = np.take_along_axis(rows, best, axis=1)
        prior = shares(np.maximum(np.take_along_axis(gains, best, axis=1), 0), axis=1) / len(NEIGHBOURS)
        last = len(self.dictionary.atoms) - 1
        origins = {n: (np.arange(len(rows)) - n) % len(rows) for n in NEIGHBOURS}
        return [Candidates((rows[at] + n).clip(0, last), np.asarray(prior[at])) for n, at in origins.items()]

    def _choose(self, j: int, powers: Real, level: Real) -> tuple[Indices, Indices, Real]:
        """Source j's best-aligned atoms, their delays, and the variances of their gains."""
        offers = [self.candidates[j], *self.continued.get(j, [])]
        rows = np.concatenate([offer.rows for offer in offers], axis=1)
        prior = np.concatenate([offer.prior for offer in offers], axis=1)
        target, emphasis = self._target(j, powers, level)
        delays, matches = self.aligner.align(target * self.rotations[j].conj(), emphasis, rows)
        merit = np.sqrt(prior) * np.exp(SHARPNESS * matches)
        best = largest(merit, self.places) + rows.shape[1] * np.arange(len(rows))[:, None]
        merit = shares(merit.take(best), axis=1)
        confidence = (merit * matches.take(best)).sum(axis=1, keepdims=True).clip(1e-3, 1)
        variances = merit * (PRIOR * confidence * powers[j].sum(axis=1, keepdims=True))
        return rows.take(best), delays.take(best) + j * len(self.aligner.ramps), variances

    def _project(
        self, mixture: Complex, noise: Real, rows: Indices, delays: Indices, variances: Real
    ) -> tuple[Real, Complex]:
        """The atoms' most probable gains, and each source's sum of them."""
        gains, parts = project(
            planes(mixture),
            1 / np.sqrt(noise + 1e-4),
            rows,
            delays,
            variances,
            self.dictionary.atoms,
            self.ramps,
            solves=SOLVES,
            focus=FOCUS,
            threads=self.threads,
        )
        return gains, (parts[:, :, 0] + 1j * parts[:, :, 1]).swapaxes(0, 1)
