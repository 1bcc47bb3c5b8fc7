"""The user's samples, and what is made of them once for any number of mixtures."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property

import numpy as np

from cmfsep.arguments import check_type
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
from cmfsep.separation.enrolment import Embedded, common_grid, embed_sample, prepare
from cmfsep.system.threads import Threads

# The latest so many dictionaries are kept, as a batch may alternate between a few rates or windows.
KEPT_DICTIONARIES = 3


class Samples:
    def __init__(self, bases: Mapping[str, Bases], hop: float | None, threads: Threads) -> None:
        self.bases, self.threads, self.window = bases, threads, _common_window(bases)
        self.overlap = _overlap(self.window, hop)
        self._kept: dict[Hashable, Dictionary] = {}

    @cached_property
    def embedded(self) -> dict[str, Embedded]:
        found = self.threads.map(embed_sample, list(self.bases.values()))
        return dict(zip(self.bases, found, strict=True))

    @cached_property
    def voices(self) -> dict[str, float]:
        return {name: sample.voice for name, sample in self.embedded.items()}

    @cached_property
    def reverberant(self) -> bool:
        """Whether all are of voices in a room with an echo."""
        speeches = [sample.speech if sample.voice > 0.5 else None for sample in self.embedded.values()]
        return bool(speeches) and all(speech and speech.reverberant for speech in speeches)

    def keep(self, key: Hashable, make: Callable[[], Dictionary]) -> Dictionary:
        """An lru_cache would refer back to this object, which could then linger with all of its arrays."""
        dictionary = self._kept.get(key) or make()
        others = [item for item in self._kept.items() if item[0] != key]
        self._kept = dict([*others, (key, dictionary)][-KEPT_DICTIONARIES:])
        return dictionary

    def coarse_fit(self, names: Sequence[str], spectrum: Complex) -> Real:
        """For diarization: these voices' power in each frame, and then any other voice's."""
        bases, budget = [self.bases[name] for name in names], BUDGETS["fast"]
        grid = common_grid(bases, Stft(STFT.size), RATE)

        def make() -> Dictionary:
            sources = [prepare(each, grid, budget, self.threads, voice=True) for each in bases]
            if len(names) == 1:
                sources.append([universal_dictionary(grid)])
            return Dictionary(grid, sources, penalty=PENALTY)

        solver = Solver(self.keep(tuple(names), make), budget, self.threads, "nmf")
        return np.asarray(solver.fit(spectrum).power @ grid.detail.roots**-2)


def checked_bases(bases: Mapping[str, Bases] | None) -> dict[str, Bases]:
    if bases is None:
        return {}
    check_type("bases", bases, Mapping, "a dict of Bases by name")
    for name, source in bases.items():
        check_type("a source's name", name, str, "text")
        check_type(f"bases[{name!r}]", source, Bases, "Bases, from cmfsep.train or Bases.load")
    return dict(bases)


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
