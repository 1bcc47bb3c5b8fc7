"""The solver on a stream. It is given the latest few frames, of which only the last are new.

Weights are fitted once, as a frame comes. Its phases get more rounds for as long as it is among the latest.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import TINY, Complex, Real
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import BUDGETS, Search
from cmfsep.core.magnitude.models import fit_weights, refit_weights
from cmfsep.core.magnitude.weights import Weights
from cmfsep.core.phase.alignment import CLEAR_CONTRAST, Coherence
from cmfsep.core.phase.learned import LearnedPhase
from cmfsep.core.solver import Solver
from cmfsep.dsp.levels import usual_level

_EACH_FRAME = Search(steps=4, together=1)
BUDGET = replace(
    BUDGETS["fast"], search=_EACH_FRAME, search_again=_EACH_FRAME, candidates=24, atoms=16, rounds=(1, 1)
)
CONTEXT_FRAMES = 4  # The latest so many are fitted together.
LEVEL_FRAMES = 750  # The sources' level is judged from these 12 s.
REFRESH_FRAMES = 16  # It is judged again after so many.
# This share of the evidence of how well the waveforms repeat is kept from one context to the next.
COHERENCE_MEMORY = 0.995


class Loudness:
    """The sources' usual level, which a few frames cannot tell.

    It is the louder source's for all: by its own, one that has been silent could hardly start again.
    """

    def __init__(self) -> None:
        self.usual: np.float32 | None = None
        self._levels: deque[Real] = deque(maxlen=LEVEL_FRAMES)
        self._count = 0

    def hear(self, weights: Weights) -> None:
        self._levels.extend(np.add.reduceat(weights.values, weights.places[:-1], axis=1))
        self._count += len(weights.values)
        if self._count % REFRESH_FRAMES == 0:
            self.usual = max(map(usual_level, np.array(self._levels, np.float32).T + TINY))


@dataclass
class _Memory:
    """cosines: each source's running `Coherence`. evidence: how much sound each rests on."""

    loudness: Loudness = field(default_factory=Loudness)
    weights: Weights | None = None
    phase: LearnedPhase | None = None
    cosines: Any = complex(CLEAR_CONTRAST)
    evidence: Any = 0.0
    frames: int = 0


@dataclass(frozen=True)
class StreamSolver(Solver):
    """step: how many of the CONTEXT_FRAMES are new each time."""

    step: int = 1
    memory: _Memory = field(default_factory=_Memory)

    def weigh(self, dictionary: Dictionary, observed: Real) -> Weights:
        memory = self.memory
        if old := memory.weights:
            new = fit_weights(
                dictionary, observed[-self.step :], self.budget, self.threads, memory.loudness.usual
            )
            memory.loudness.hear(new)
            memory.weights = Weights(slide(old.chosen, new.chosen), slide(old.values, new.values), new.places)
        else:
            memory.weights = super().weigh(dictionary, observed)
        return memory.weights

    def reweigh(self, dictionary: Dictionary, magnitudes: Real) -> Weights:
        weights, usual = self.memory.weights, self.memory.loudness.usual
        assert weights
        new = refit_weights(dictionary, magnitudes[:, -self.step :], self.budget, self.threads, usual)
        weights.chosen[-self.step :], weights.values[-self.step :] = new.chosen, new.values
        return weights

    def start_phase(
        self, dictionary: Dictionary, spectrum: Complex, weights: Weights, models: Real
    ) -> LearnedPhase:
        memory = self.memory
        if memory.phase:
            memory.phase.advance(self.step, spectrum, weights, models)
        else:
            memory.phase = LearnedPhase(
                dictionary, spectrum, weights, models, self.budget, self.threads, live=True
            )
        if memory.frames % CONTEXT_FRAMES == 0:
            coherences, sound = memory.phase.probe()
            memory.evidence = COHERENCE_MEMORY * memory.evidence + sound + 1e-12
            found = np.array([each.cosine for each in coherences])
            memory.cosines = memory.cosines + sound / memory.evidence * (found - memory.cosines)
            memory.phase.expect([Coherence(cosine) for cosine in memory.cosines])
        memory.frames += self.step
        return memory.phase


def slide(rows: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    """Drop the first frames, to make room for the new ones."""
    return np.concatenate([rows[len(new) :], new])
