"""Semi-supervised NMF of speech and noise: V ≈ B_samples W + B_universal W + B_free W + B_floor W.

The models correct the mask estimator's split of speech from noise. Then the speech is shared among the voices
by their models' powers, and the noise among the noises.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, norms, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import BUDGETS
from cmfsep.core.fit import Fit
from cmfsep.core.magnitude.models import fit_weights, refit_weights, source_models
from cmfsep.core.magnitude.weights import Weights
from cmfsep.core.phase.free import fit_free_phase
from cmfsep.core.phase.learned import LearnedPhase
from cmfsep.core.solver import PENALTY, Solver, alternate
from cmfsep.core.streaming import Loudness
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.noise_floor import floor_bases, track_floor
from cmfsep.dsp.running import Past, with_earlier
from cmfsep.enhancement import fusion
from cmfsep.enhancement.channel import learn_channels
from cmfsep.enhancement.estimator import mask
from cmfsep.enhancement.noise_bases import RANK, learn_noise_bases
from cmfsep.enhancement.universal import universal_dictionary

# Of two bases that explain a sound alike, the one with the lower sparsity penalty takes it.
SAMPLE_PENALTY = 1.7
# The noise floor's penalty is lower by this much, so that a steady sound goes to it and not to a voice.
FLOOR_DISCOUNT = 1.4

SPOKEN_SHARES = 0.05, 0.2  # Between these shares of frames with speech, a recording becomes one of speech.
# The mask loses its say as the share of its speech that sampled noises explain rises over this range.
# That share was under 0.5 for speech down to 8 dB below a noise, and over 0.9 for a sampled song.
MISTAKEN_SHARES = 0.7, 0.9
UNEXPLAINED_SHARE = 0.18  # A voice's waveforms miss this much of its power, even if they clearly repeat.
RECENT_FRAMES = 96  # A stream's noise is modelled by these last 1.5 s.
REFRESH_FRAMES = 32  # That model is made again after so many.


class Unsampled(NamedTuple):
    """The stem that gets speech with no sample, and how surely. The rest goes to the first sampled voice."""

    stem: int
    share: float


@dataclass(frozen=True)
class Decomposer:
    """The solver's sources are the samples, then any universal dictionary, and then the free bases.

    voices: which of the samples are. rest: the stem of the noise that has no sample, if there is one.
    spoken: from 0 to 1, whether the recording holds speech.
    trust: from 0 to 1, whether what the mask keeps as speech is speech, and not a sampled noise or song.
    The mask decides only as far as both hold. Otherwise the factorisation does.
    """

    solver: Solver
    voices: tuple[bool, ...]
    unsampled: Unsampled | None
    rest: int | None
    trust: float = 1.0
    spoken: float = 1.0

    @classmethod
    def of(
        cls, solver: Solver, voices: Sequence[bool], unsampled: Unsampled | None, rest: int | None
    ) -> "Decomposer":
        """From a solver of the samples alone."""
        dictionary = solver.dictionary
        if solver.sparsity is None or solver.model == "kameoka":
            dictionary = dictionary.charged(dictionary.penalty + np.float32(SAMPLE_PENALTY - PENALTY))
        if unsampled:
            universal = universal_dictionary(dictionary.grid)
            penalty = np.full_like(universal.loudness, dictionary.penalty[0])
            dictionary = dictionary.extended([universal.spectra], penalty, universal.loudness)
        return cls(replace(solver, dictionary=dictionary), tuple(voices), unsampled, rest)

    @property
    def noises(self) -> list[int]:
        return [j for j, voice in enumerate(self.voices) if not voice]

    @property
    def foreground(self) -> list[int]:
        """The stems that are meant for speech."""
        sampled = [j for j, voice in enumerate(self.voices) if voice]
        return [self.unsampled.stem] if self.unsampled and not sampled else sampled

    @property
    def background(self) -> int:
        """The stem of the steady noise. It is a sampled noise's if the catch-all has the speech."""
        rest_has_speech = self.unsampled and self.unsampled.stem == self.rest
        return self.noises[0] if self.rest is None or (rest_has_speech and self.noises) else self.rest

    def adapted(self, observed: Real, odds: Real, *, channels: bool) -> "Decomposer":
        dictionary, threads, samples = self.solver.dictionary, self.solver.threads, len(self.voices)
        grid, floor = dictionary.grid, track_floor(observed, dictionary.grid)
        # Frames that share no samples are enough to learn from, and silent ones teach nothing.
        kept = np.flatnonzero(observed.any(axis=1))[:: grid.overlap]
        observed, share, floor = (x[kept] if len(kept) else x + 1 for x in (observed, mask(odds), floor))
        if channels:
            gains = learn_channels(dictionary, observed, floor, threads)
            gains[samples:] = 1  # With a channel of its own, the universal dictionary would become any sound.
            dictionary = dictionary.through(gains)
        spoken = float(ramp(np.mean(norms(share * observed) > norms(observed) / 2), *SPOKEN_SHARES))
        trust = 1.0
        if spoken and self.noises:
            mistaken = self._mistaken_share(dictionary, observed, share, floor)
            trust = 1 - spoken * float(ramp(mistaken, *MISTAKEN_SHARES))
        known = dictionary.only(self.noises) if self.noises else None
        free = learn_noise_bases((1 - spoken * share) * observed, known, threads)
        dictionary = self._with(dictionary, free)
        return replace(self, solver=replace(self.solver, dictionary=dictionary), trust=trust, spoken=spoken)

    def _mistaken_share(self, dictionary: Dictionary, observed: Real, share: Real, floor: Real) -> float:
        """How much of what the mask keeps as speech is explained by the samples of noises.

        A song or an instrument may pass for speech, above all in a narrow band or over a noise.
        """
        dictionary, threads = self._with(dictionary, floor_bases(floor), FLOOR_DISCOUNT), self.solver.threads
        weights = fit_weights(dictionary, observed, BUDGETS["fast"], threads)
        explained = shares(np.square(source_models(dictionary, weights, threads) + np.float32(1e-7)))
        kept = np.square(share * observed)
        return float((explained[self.noises].sum(axis=0) * kept).sum() / (kept.sum() + TINY))

    def fit(self, spectrum: Complex, odds: Real, past: Past | None = None) -> Fit:
        """past: for a stream, which is not `adapted`, and whose sources keep the mixture's phase."""
        solver, grid = self.solver, self.solver.dictionary.grid
        observed, budget, threads = grid.detail.pool(np.abs(spectrum)), solver.budget, solver.threads
        if past is None:
            dictionary = self._with(
                solver.dictionary, floor_bases(track_floor(observed, grid)), FLOOR_DISCOUNT
            )
            weights = fit_weights(dictionary, observed, budget, threads)
        else:
            dictionary = self._for_recent_noise(observed, odds, past)
            loudness = past.setdefault("loudness", Loudness())
            weights = fit_weights(dictionary, observed, budget, threads, loudness.usual)
            loudness.hear(weights)
        if solver.model == "kameoka":
            fit = fit_free_phase(dictionary, weights, spectrum, budget, solver.sparsity, threads)
            return fit.merged(self._ownership.sum(axis=0))
        models = source_models(dictionary, weights, threads)
        share = self._speech_share(models, observed, odds, past)
        powers = self._powers(models, observed, share)
        voices = [j for j, voice in enumerate(self.voices) if voice and dictionary.links[j].size]
        if solver.model == "nmf" or not voices or past is not None:
            return Fit(grid, powers)

        def refit(magnitudes: Real) -> tuple[Weights, Real]:
            weights.overwrite(
                voices, refit_weights(dictionary.only(voices), magnitudes[voices], budget, threads)
            )
            return weights, np.sqrt(
                self._powers(source_models(dictionary, weights, threads), observed, share)
            )

        phase = LearnedPhase(dictionary, spectrum, weights, np.sqrt(powers), budget, threads, voices)
        fit = alternate(phase, np.sqrt(powers), observed, refit)
        if not fit.phase:
            return fit
        # The voices keep their claims on the residual against each other; the mask sets the background's.
        unsure = np.ones_like(phase.incoherence)
        unsure[voices] = UNEXPLAINED_SHARE + (1 - UNEXPLAINED_SHARE) * phase.incoherence[voices]
        claims = shares(unsure * shares(fit.power[:, :, : grid.low]))
        claims[voices] = claims[voices].sum(axis=0) * shares(fit.phase.claims[voices])
        return replace(fit, phase=replace(fit.phase, claims=claims))

    def _with(self, dictionary: Dictionary, spectra: Real, discount: float = 0) -> Dictionary:
        """With one more source, whose sparsity penalty is that of the samples less the discount."""
        penalty = np.full(len(spectra), max(self.solver.dictionary.penalty[0] - discount, 0), np.float32)
        return dictionary.extended(
            [spectra / norms(spectra / dictionary.grid.detail.roots)[:, None]], penalty
        )

    def _for_recent_noise(self, observed: Real, odds: Real, past: Past) -> Dictionary:
        """A stream has no time to factorise its noise, so its free bases are copies of recent frames."""
        noise = with_earlier(
            "recent noise", (1 - mask(odds)) * observed + np.float32(1e-9), RECENT_FRAMES, 1e-9, past
        )
        past["frames"] = past.get("frames", 0) + len(observed)
        if past["frames"] >= REFRESH_FRAMES or "dictionary" not in past:
            copies, floor = noise[:: -RECENT_FRAMES // RANK], np.median(noise, axis=0, keepdims=True)
            dictionary = self._with(self.solver.dictionary, copies)
            past["dictionary"], past["frames"] = self._with(dictionary, floor, FLOOR_DISCOUNT), 0
        recent: Dictionary = past["dictionary"]
        return recent

    @cached_property
    def _ownership(self) -> Real:
        """(2, stems, sources): how much of each source is each stem's, as speech and as noise."""
        samples, voices = len(self.voices), np.array(self.voices, np.float32)
        stems = max(samples, 1 + (self.rest or 0), 1 + self.unsampled.stem if self.unsampled else 0)
        speech, noise = ownership = np.zeros((2, stems, samples + bool(self.unsampled) + 2), np.float32)
        speech[range(samples), range(samples)], noise[range(samples), range(samples)] = voices, 1 - voices
        if self.unsampled:
            speech[self.unsampled.stem, samples] += self.unsampled.share
            speech[voices.argmax(), samples] += 1 - self.unsampled.share
        noise[self.background, -2:] = 1
        if self.rest is not None and self.rest != self.background:
            # Beside a noise's sample the catch-all is the speech, and with no speech it is all that is new.
            # A sample that sounds like speech is no background, so it gets none of the rest either.
            for source, share in (-2, min(self.spoken, self.trust)), (-1, self.trust):
                noise[self.background, source], noise[self.rest, source] = share, 1 - share
        return ownership

    def _by_stem(self, models: Real) -> Real:
        """(2, stems, frames, bands): each stem's magnitudes as speech and as noise, from the sources'."""
        return np.asarray(np.tensordot(self._ownership, models + np.float32(1e-7), 1))

    def _speech_share(self, models: Real, observed: Real, odds: Real, past: Past | None) -> Real:
        totals, samples = self._by_stem(models).sum(axis=1), models[: len(self.voices)]
        sampled = [samples[np.equal(self.voices, is_voice)].sum(axis=0) for is_voice in (True, False)]
        own_past = None if past is None else past.setdefault("fusion", {})
        grid = self.solver.dictionary.grid
        share = mask(fusion.fuse(odds, observed, np.array([*totals, *sampled]), grid, own_past))
        if (say := min(self.trust, self.spoken if self.noises else 1)) < 1:
            share += (1 - say) * (shares(np.square(totals))[0] - share)
        return share

    def _powers(self, models: Real, observed: Real, share: Real) -> Real:
        """Each stem's."""
        speech, noise = self._by_stem(models)
        # A talker with no sample is told from a sampled one less surely, so magnitudes decide and not powers.
        exponent = 1 if self.unsampled and sum(self.voices) == 1 else 2
        voices, noises = (x / x.sum(axis=0) for x in (speech**exponent, noise**2))
        return np.asarray((share * voices + (1 - share) * noises) * observed**2)
