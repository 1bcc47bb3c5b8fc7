"""Separate a mixture of any length, in overlapping segments."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from cmfsep.bases import Bases
from cmfsep.core.arrays import Real
from cmfsep.core.effort import BUDGETS
from cmfsep.core.kernels import Threads
from cmfsep.core.segment import separate_segment
from cmfsep.core.solver import Solver
from cmfsep.core.stft import Stft
from cmfsep.cores import count_cores
from cmfsep.errors import CmfsepError
from cmfsep.preparation import common_grid, prepare
from cmfsep.recording import (
    ArrayRecording,
    Block,
    Progress,
    Recording,
    check_spectrum_rate,
    no_progress,
    windows,
)
from cmfsep.settings import WINDOW, Settings, stem_names
from cmfsep.training import learn_components

SEGMENT_SECONDS = 12  # long enough to judge each source's level, short enough to follow a changing noise
SEGMENT_BYTES = 1 << 24  # of stems; many channels or sources get shorter segments
OVERLAP_WINDOWS = 4  # that neighbouring segments share, and fade across
AT_ONCE = 2  # segments at most, to keep memory flat on any number of cores


class Separator:
    """Separates any number of mixtures with the same sources, preparing their bases once.

    threads: the most to use; by default, one for each core. The result does not depend on it.
    """

    def __init__(
        self, bases: Mapping[str, Bases], settings: Settings | None = None, *, threads: int | None = None
    ) -> None:
        self.settings = settings or Settings()
        self.names = stem_names(list(bases), self.settings)
        self.threads = Threads(threads or count_cores())
        self._window = _common_window(bases)
        self._segment_threads = Threads(min(self.threads.count, AT_ONCE))
        # Our threads share out the frames. BLAS's own would only spin beside them.
        self._serial_blas = partial(ThreadpoolController().limit, limits=1, user_api="blas")
        self._trained_solver = lru_cache(maxsize=2)(partial(self._solver, list(bases.values())))

    def separate(self, mixture: ArrayLike, rate: int, progress: Progress = no_progress) -> dict[str, Real]:
        """Return each source's stem by name, in the mixture's shape."""
        stems = np.concatenate(
            list(self.stream(ArrayRecording(mixture, rate, "the mixture"), progress)), axis=1
        )
        return {name: stem.reshape(np.shape(mixture)) for name, stem in zip(self.names, stems, strict=True)}

    def stream(self, mixture: Recording, progress: Progress = no_progress) -> Iterator[Real]:
        """Yield the stems in consecutive blocks of (sources, samples, channels)."""
        check_spectrum_rate(mixture)
        stft = Stft.lasting(self._window, mixture.rate)
        overlap = OVERLAP_WINDOWS * stft.size
        spans = self._spans(mixture, overlap)
        with self._serial_blas():
            if count := self.settings.components:
                solver = self._solver(learn_components(mixture, count, self.settings), stft, mixture.rate)
            else:
                solver = self._trained_solver(stft, mixture.rate)
        work = partial(separate_segment, solver, stft)
        fade = np.sin(np.linspace(0, np.pi / 2, overlap, dtype=np.float32))[:, None] ** 2
        tail = None
        for stems, (_, stop) in zip(self._each(work, windows(mixture, spans)), spans, strict=True):
            if tail is not None:
                stems[:, :overlap] = tail + fade * (stems[:, :overlap] - tail)
            if stop < mixture.length:
                stems, tail = stems[:, :-overlap], stems[:, -overlap:].copy()
            yield stems
            progress(stop / mixture.length)

    def _spans(self, mixture: Recording, overlap: int) -> list[tuple[int, int]]:
        """Equal segments, so that the last is never a scrap."""
        affordable = SEGMENT_BYTES // (4 * len(self.names) * mixture.channels)
        longest = max(min(SEGMENT_SECONDS * mixture.rate, affordable), 4 * overlap)
        edges = np.linspace(0, mixture.length, -(-mixture.length // longest) + 1).round().astype(int).tolist()
        return [(max(start - overlap, 0), stop) for start, stop in pairwise(edges)]

    def _each(self, work: Callable[[Block], Real], segments: Iterator[Block]) -> Iterator[Real]:
        while batch := list(islice(segments, self._segment_threads.count)):
            with self._serial_blas():
                done = self._segment_threads.map(work, batch)
            while done:
                yield done.pop(0)

    def _solver(self, bases: list[Bases], stft: Stft, rate: int) -> Solver:
        grid, budget = common_grid(bases, stft, rate), BUDGETS[self.settings.effort]
        return Solver(
            grid,
            prepare(bases, grid, budget, self.threads),
            budget,
            self.threads,
            model=self.settings.model,
            euclidean=self.settings.euclidean,
            whole=self.settings.resynthesis == "mixture",
            catch_all=len(bases) < len(self.names),
        )


def _common_window(bases: Mapping[str, Bases]) -> float:
    if len({source.window for source in bases.values()}) > 1:
        found = ", ".join(f"{name} {1000 * source.window:g} ms" for name, source in bases.items())
        raise CmfsepError(f"the bases have different windows ({found}); train them with the same --window")
    return next((source.window for source in bases.values()), WINDOW)


def separate(
    mixture: ArrayLike,
    rate: int,
    bases: Mapping[str, Bases],
    *,
    progress: Progress = no_progress,
    **settings: Any,
) -> dict[str, Real]:
    """Return each source's stem by name, in the mixture's shape. The keywords are those of `Settings`."""
    return Separator(bases, Settings(**settings)).separate(mixture, rate, progress)
