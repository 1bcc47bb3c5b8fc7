"""The user's samples, and what is made of them once for any number of mixtures."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property

import numpy as np

from cmfsep.arrays import Complex, Real
from cmfsep.bases.limits import WINDOW
from cmfsep.bases.stored import Bases
from cmfsep.core.dictionary import Dictionary
from cmfsep.core.effort import BUDGETS
from cmfsep.core.solver import PENALTY, Solver
from cmfsep.diarization.frames import RATE, STFT
from cmfsep.dsp.stft import OVERLAP, Stft
from cmfsep.enhancement.universal import universal_dictionary
from cmfsep.errors import CmfsepError
from cmfsep.separation.enrolment import common_grid, prepare, voice_likeness
from cmfsep.system.threads import Threads

KEPT = 3  # dictionaries, the latest


class Samples:
    def __init__(self, bases: Mapping[str, Bases], hop: float | None, threads: Threads) -> None:
        self.bases, self.threads, self.window = bases, threads, _common_window(bases)
        self.overlap = _overlap(self.window, hop)
        self._kept: dict[Hashable, Dictionary] = {}

    @cached_property
    def voices(self) -> dict[str, float]:
        """How surely each is one voice."""
        return {name: voice_likeness(bases) for name, bases in self.bases.items()}

    def keep(self, key: Hashable, make: Callable[[], Dictionary]) -> Dictionary:
        """An lru_cache would refer back to this object, which could then linger with all of its arrays."""
        dictionary = self._kept.get(key) or make()
        others = [item for item in self._kept.items() if item[0] != key]
        self._kept = dict([*others, (key, dictionary)][-KEPT:])
        return dictionary

    def coarse_fit(self, unenrolled: bool) -> Callable[[Complex], Real]:
        """For diarization: each source's power in each frame, and then, if asked for, any other voice's."""
        grid, budget = common_grid([*self.bases.values()], Stft(STFT.size), RATE), BUDGETS["fast"]

        def make() -> Dictionary:
            sources = [
                prepare(bases, grid, budget, self.threads, voice=self.voices[name] > 0.5)
                for name, bases in self.bases.items()
            ]
            return Dictionary(grid, sources + [[universal_dictionary(grid)]] * unenrolled, penalty=PENALTY)

        def fit(spectrum: Complex) -> Real:
            solver = Solver(self.keep(unenrolled, make), budget, self.threads, "nmf")
            return np.asarray(solver.fit(spectrum).power @ grid.detail.roots**-2)

        return fit


def _common_window(bases: Mapping[str, Bases]) -> float:
    if len({source.window for source in bases.values()}) > 1:
        found = ", ".join(f"{name} {1000 * source.window:g} ms" for name, source in bases.items())
        raise CmfsepError(f"the bases have different windows ({found}); train them with the same --window")
    return next((source.window for source in bases.values()), WINDOW)


def _overlap(window: float, hop: float | None) -> int:
    if hop is None:
        return OVERLAP
    for overlap in (2, 4, 8):
        if abs(hop * overlap / window - 1) < 0.02:
            return overlap
    hops = ", ".join(f"{1000 * window / overlap:g}" for overlap in (2, 4, 8))
    raise CmfsepError(f"the hop is {1000 * hop:g} ms; with this window, expected one of {hops} ms")
