"""A file's engine, made to carry its state from each step of a stream to the next.

At each step it is given the latest CONTEXT_FRAMES, of which `step` are new, and splits them all again.
"""

from dataclasses import dataclass, replace

from cmfsep.arrays import Complex
from cmfsep.core.rendering import Render
from cmfsep.core.solver import Solver
from cmfsep.core.streaming import CONTEXT_FRAMES, StreamSolver
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.running import Past, with_earlier
from cmfsep.enhancement.denoiser import Denoiser
from cmfsep.separation.corrector import changes_of
from cmfsep.separation.engines import Engine


def for_stream(engine: Engine, step: int) -> Engine:
    model = engine.model
    if isinstance(model, Solver):
        model = StreamSolver(**vars(model), step=step)
    elif model:
        model = _StreamDenoiser(model.stft, model.grid, decomposer=model.decomposer, past={}, step=step)
    background = engine.background and for_stream(engine.background, step)
    return replace(
        engine, model=model, background=background, corrections=_StreamCorrector(len(engine.corrected), step)
    )


@dataclass(frozen=True)
class _StreamDenoiser(Denoiser):
    """A frame's mask is final, so only the new frames are split."""

    step: int = 1

    def split(self, spectrum: Complex, scale: float, render: Render) -> Complex:
        new = super().split(spectrum[-self.step :], scale, render).swapaxes(0, 1)
        return with_earlier("parts", new, CONTEXT_FRAMES - self.step, 0, self.past).swapaxes(0, 1).copy()


class _StreamCorrector:
    """Each frame is corrected once, as it comes. Doing so again as the solver refines it gains nothing."""

    def __init__(self, voices: int, step: int) -> None:
        self._pasts: list[Past] = [{} for _ in range(voices)]
        self._step = step

    def __call__(self, parts: Complex, grid: Grid) -> Complex:
        new = changes_of(parts[:, -self._step :], self._pasts).swapaxes(0, 1)
        return with_earlier("changes", new, CONTEXT_FRAMES - self._step, 0, self._pasts[0]).swapaxes(0, 1)
