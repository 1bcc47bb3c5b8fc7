"""Each engine is given the latest CONTEXT frames, of which `step` are new, and splits them all again."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from cmfsep.arrays import TINY, Complex, Indices, Real, norms, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import BUDGETS
from cmfsep.core.fit import Fit
from cmfsep.core.magnitude.models import fit_weights, refit_weights, source_models
from cmfsep.core.magnitude.weights import Weights
from cmfsep.core.phase.alignment import CLEAR_CONTRAST, Coherence
from cmfsep.core.phase.learned import LearnedPhase
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import usual_level
from cmfsep.enhancement import fusion
from cmfsep.enhancement.estimator import CausalEstimator, speech_share
from cmfsep.enhancement.faint_noise import Noise
from cmfsep.system.threads import Threads

CONTEXT = 4  # frames
HISTORY, REFRESH = 750, 16  # frames from which levels are judged, and after which they are judged again
MEMORY = 0.995  # of the sources' coherence, from one context to the next
BUDGET = replace(BUDGETS["normal"], together=1, steps=15)
THREADS = Threads(1)

Rows = TypeVar("Rows", Real, Complex, Indices)


def slide(rows: Rows, new: Rows) -> Rows:
    return np.concatenate([rows[len(new) :], new])


class _Weights:
    """The context's. Only the new frames are fitted, against the level of the last seconds.

    That is the louder source's for all: by its own, one that has been silent could hardly start again.
    """

    def __init__(self, dictionary: Dictionary) -> None:
        self.dictionary, self._count = dictionary, 0
        self.usual: np.float32 | None = None
        self._levels: deque[Real] = deque(maxlen=HISTORY)
        self.now = fit_weights(
            dictionary,
            np.zeros_like(dictionary.spectra, shape=(CONTEXT, dictionary.spectra.shape[1])),
            BUDGET,
            THREADS,
        )

    def add(self, observed: Real) -> Weights:
        new, old = fit_weights(self.dictionary, observed, BUDGET, THREADS, self.usual), self.now
        self.now = Weights(slide(old.chosen, new.chosen), slide(old.values, new.values), new.places)
        self._levels.extend(np.add.reduceat(new.values, new.places[:-1], axis=1))
        self._count += len(observed)
        if self._count % REFRESH == 0:
            self.usual = max(map(usual_level, np.array(self._levels, np.float32).T + TINY))
        return self.now


class Factoriser:
    """The papers' separator. A frame gets more rounds of learned phase while it is in the context."""

    def __init__(self, dictionary: Dictionary, step: int) -> None:
        self.step = step
        self.grid, self._dictionary, self._weights = dictionary.grid, dictionary, _Weights(dictionary)
        self._phase: LearnedPhase | None = None
        self._cosines = np.full(len(dictionary.spans), CLEAR_CONTRAST, complex)
        self._evidence = np.zeros(len(dictionary.spans))
        self._count = 0

    def fit(self, spectrum: Complex) -> Fit:
        dictionary, observed = self._dictionary, self.grid.detail.pool(np.abs(spectrum[:, : self.grid.bins]))
        new = np.s_[-self.step :]
        weights = self._weights.add(observed[new])
        models = source_models(dictionary, weights, observed, THREADS)
        if not any(links.size for links in dictionary.links):
            return Fit(self.grid, models**2)
        if phase := self._phase:
            phase.advance(self.step, spectrum, weights, models)
        else:
            phase = self._phase = LearnedPhase(
                dictionary, spectrum, weights, models, BUDGET, THREADS, live=True
            )
        if self._count % CONTEXT == 0:
            coherences, loudness = phase.probe()
            self._evidence = MEMORY * self._evidence + loudness + 1e-12
            self._cosines += (
                loudness / self._evidence * ([each.cosine for each in coherences] - self._cosines)
            )
            phase.expect([*map(Coherence, self._cosines)])
        self._count += self.step
        phase.improve()
        magnitudes = phase.magnitudes(models, observed)[:, new]
        refitted = refit_weights(dictionary, magnitudes, BUDGET, THREADS, self._weights.usual)
        weights.chosen[new], weights.values[new] = refitted.chosen, refitted.values
        models = source_models(dictionary, weights, observed, THREADS)
        phase.adopt(weights, models)
        model = phase.improve()
        return Fit(self.grid, models**2, None if phase.hopeless else model)


class Cleaner:
    """The mask estimator in its causal form, and with samples their fusion with it.

    Its sources are the dictionary's, and then any speech or noise that has none. voices: which of those are.
    """

    step = 1

    def __init__(
        self, grid: Grid, dictionary: Dictionary | None, voices: Sequence[bool], samples: int
    ) -> None:
        self.grid, self._estimator, self._voices = grid, CausalEstimator(grid), np.array(voices)
        self._weights, self._samples = dictionary and _Weights(dictionary), samples
        self._odds = np.zeros((CONTEXT, len(grid.detail.edges)), np.float32)
        self._heard: deque[Real] = deque(maxlen=HISTORY)
        self._noise: Noise | None = None
        self._count = 0

    def fit(self, spectrum: Complex) -> Fit:
        observed = self.grid.detail.pool(np.abs(spectrum[:, : self.grid.bins]))
        if self._count < CONTEXT:  # frames that reach back before the start would pass for the noise floor
            self._estimator = CausalEstimator(self.grid)
        self._odds = odds = slide(self._odds, self._estimator.odds(spectrum[-1:]))
        models = np.stack([share := speech_share(odds), 1 - share]) * observed + TINY
        voices = self._voices
        if self._weights:
            # With no sample of a noise, the voices are fitted to what the mask takes for speech.
            dictionary = self._weights.dictionary
            whole = len(voices) == len(dictionary.spans)
            target = observed if whole else models[0]
            fitted = source_models(dictionary, self._weights.add(target[-1:]), target, THREADS) + TINY
            models, sampled = (
                fitted if whole else np.concatenate([fitted, models[1:]]),
                np.arange(len(voices)) < self._samples,
            )
            kinds = np.array([voices, ~voices, voices & sampled, ~voices & sampled], np.float32)
            odds = fusion.fuse(odds, observed, np.tensordot(kinds, models, 1), self.grid)
        left = self._noise_left(speech_share(odds), observed / self.grid.detail.roots)
        share, powers = speech_share(odds, left), models**2
        powers[voices], powers[~voices] = (
            share * shares(powers[voices]),
            (1 - share) * shares(powers[~voices]),
        )
        return Fit(self.grid, powers * observed**2)

    def _noise_left(self, share: Real, magnitudes: Real) -> Real:
        self._heard.append(np.stack([share[-1], magnitudes[-1]]))
        if self._noise is None or self._count % REFRESH == 0 or self._count < 2 * REFRESH:
            masks, heard = np.stack(self._heard, axis=1)
            self._noise = Noise.of(masks, heard, float(usual_level(norms(heard))) + 1e-12, self.grid)
        self._count += 1
        return self._noise.left(share, magnitudes, causal=True)
