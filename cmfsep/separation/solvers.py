"""The solvers that one set of bases and settings needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from cmfsep.bases.limits import WINDOW
from cmfsep.bases.stored import Bases
from cmfsep.core.dictionary import Grid, Source
from cmfsep.core.effort import BUDGETS, Budget
from cmfsep.core.solver import Solver
from cmfsep.diarization.frames import RATE, STFT
from cmfsep.dsp.stft import OVERLAP, Stft
from cmfsep.enhancement.universal import universal_dictionary
from cmfsep.errors import CmfsepError
from cmfsep.separation.enrolment import common_grid, match_spectrum, prepare
from cmfsep.settings import Settings
from cmfsep.system.threads import Threads

KEPT = 3  # solvers, the latest
COLOUR_SECONDS = 4  # of a talker alone, from which their mean spectrum is known


class Solvers:
    """Laying bases out takes time, so what does not depend on the mixture is kept for the next one."""

    def __init__(self, bases: Mapping[str, Bases], settings: Settings, threads: Threads) -> None:
        self.bases, self.settings, self.threads = bases, settings, threads
        self.budget = _budget(settings)
        self.window = _common_window(bases)
        self._overlap = _overlap(self.window, settings.hop)
        self._kept: dict[object, Solver] = {}

    @property
    def takes_any_window(self) -> bool:
        """Whether the user chose neither window nor hop, and all bases can be copied again at another."""
        copied = all(source.method == "copy" for source in self.bases.values())
        return copied and self.window == WINDOW and not self.settings.hop

    def stft(self, rate: int, window: float | None = None) -> Stft:
        return Stft.lasting(window or self.window, rate, self._overlap)

    def of_sources(self, grid: Grid, sources: list[list[Source]], *, catch_all: bool = False) -> Solver:
        settings = self.settings
        return Solver(
            *(grid, sources, self.budget, self.threads),
            model=settings.model,
            euclidean=settings.euclidean,
            catch_all=catch_all,
            sparsity=settings.sparsity,
        )

    def of_bases(self, bases: Sequence[Bases | None], rate: int, *, catch_all: bool = False) -> Solver:
        """None stands for any voice."""
        known = [source for source in bases if source]
        grid = common_grid(known, self.stft(rate), rate)
        prepared = iter(prepare(known, grid, self.budget, self.threads))
        sources = [next(prepared) if source else [universal_dictionary(grid)] for source in bases]
        return self.of_sources(grid, sources, catch_all=catch_all)

    def of_talkers(
        self, talkers: Sequence[tuple[Bases | None, Bases | None]], stft: Stft, rate: int
    ) -> Solver:
        """Each has bases that were trained elsewhere, or learned from the recording, or both, or neither."""
        grid = common_grid([bases for both in talkers for bases in both if bases], stft, rate)
        sources = []
        for trained, learned in talkers:
            old, new = (
                prepare([one], grid, self.budget, self.threads, talkers=True)[0] if one else []
                for one in (trained, learned)
            )
            if learned and learned.seconds > COLOUR_SECONDS:
                match_spectrum(old, new[len(new) // 2], grid)  # as this room and this microphone would have
            sources.append(old + new or [universal_dictionary(grid)])
        return self.of_sources(grid, sources)

    def trained(self, names: tuple[str, ...], rate: int, catch_all: bool) -> Solver:
        bases = [self.bases[name] for name in names]
        return self._keep((names, rate, catch_all), lambda: self.of_bases(bases, rate, catch_all=catch_all))

    def coarse(self, strangers: bool) -> Solver:
        """A quick one, for the frames in which turns are found. Any voice stands for the strangers."""
        return self._keep(strangers, lambda: self._coarse(strangers))

    def _keep(self, key: object, make: Callable[[], Solver]) -> Solver:
        """An lru_cache would refer back to this object, which could then linger with all of its arrays."""
        solver = self._kept.get(key) or make()
        others = [item for item in self._kept.items() if item[0] != key]
        self._kept = dict([*others, (key, solver)][-KEPT:])
        return solver

    def _coarse(self, strangers: bool) -> Solver:
        bases, budget = list(self.bases.values()), BUDGETS["fast"]
        grid = common_grid(bases, Stft(STFT.size), RATE)
        sources = prepare(bases, grid, budget, self.threads) + [
            [universal_dictionary(grid)] for _ in range(strangers)
        ]
        return Solver(grid, sources, budget, self.threads, model="nmf", euclidean=False, catch_all=False)


def _budget(settings: Settings) -> Budget:
    plain = settings.model == "nmf" and settings.resynthesis == "model"
    budget = replace(BUDGETS[settings.effort], literal=settings.literal, plain=plain)
    if settings.steps is None:
        return budget
    if settings.model == "kameoka":
        return replace(budget, kameoka_steps=int(settings.steps))
    return replace(budget, steps=int(settings.steps))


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
