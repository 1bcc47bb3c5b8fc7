"""The engine of a plan's stage, which splits a recording's spectra once it has been fitted to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Real, power, scale_frames, shares
from cmfsep.core.fit import Fit
from cmfsep.core.rendering import Render
from cmfsep.core.solver import Solver
from cmfsep.diarization.activity import Activity
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import ramp
from cmfsep.enhancement.denoiser import Denoiser
from cmfsep.separation.corrector import corrections
from cmfsep.separation.gating import split_by_turns

# A fit is guided by this share of the correction, as all of it would also lock in the corrector's mistakes.
GUIDING_STRENGTH = 0.5
# That fit has fewer errors than the corrector learned from, so it gets this share of the last correction.
GUIDED_STRENGTH = 0.75
# The corrector learned from voices that are well above their noise, and can do harm in a loud one. So it
# comes in between these shares of the power that are the voices'.
CLEAR_SHARES = 0.6, 0.9


class Contribution(NamedTuple):
    stem: int
    spectrum: Complex


@dataclass(frozen=True)
class Engine:
    """rows: the stem of each of the model's sources, or None. activity: of those, if they take turns.

    corrected: the sources that the corrector works on, which it does by `corrections`.
    background, pauses: as in `Stage`.
    """

    model: Solver | Denoiser | None
    rows: list[int | None]
    weight: float
    corrected: list[int] = field(default_factory=list)
    activity: Activity | None = None
    background: "Engine | None" = None
    pauses: int | None = None
    corrections: Callable[[Complex, Grid], Complex] = corrections

    @property
    def bins(self) -> int:
        """The lowest so many are all that it looks at."""
        if self.background:
            return self.background.bins
        if isinstance(self.model, Denoiser):
            return self.model.stft.bins
        return self.model.dictionary.grid.bins if self.model else 2

    def split(
        self, spectrum: Complex, scale: float, seconds: NDArray[np.float64], render: Render
    ) -> list[Contribution]:
        """What it gives each stem of (frames, bins).

        scale: what the recording's samples were divided by. seconds: when each frame is in it.
        """
        contributions, noise = [], None
        if self.background:
            contributions = self.background.split(spectrum, scale, seconds, render)
            noise = reduce(np.add, (each.spectrum for each in contributions))
        if self.activity and isinstance(self.model, Solver):
            parts = self._by_turns(self.model, spectrum, noise, self.activity.at(seconds), render)
        else:
            parts = self._at_once(spectrum if noise is None else spectrum - noise, scale, render)
        if self.activity and self.pauses is not None:
            nobody = self.activity.nobody(seconds)
            contributions.append(Contribution(self.pauses, scale_frames(parts.sum(axis=0), nobody)))
            parts = scale_frames(parts, 1 - nobody)
        pairs = zip(self.rows, parts, strict=True)
        contributions += [Contribution(row, part) for row, part in pairs if row is not None]
        if self.weight < 1:
            return [Contribution(stem, np.float32(self.weight) * part) for stem, part in contributions]
        return contributions

    def _at_once(self, spectrum: Complex, scale: float, render: Render) -> Complex:
        """(sources, frames, bins), for sources that may all sound in any frame."""
        model, everyone = self.model, list(range(len(self.rows)))
        if model is None:
            return np.repeat(spectrum[None] / len(self.rows), len(self.rows), axis=0)
        if isinstance(model, Denoiser):
            parts = model.split(spectrum, scale, render)
            if not self.corrected:
                return parts
            energies = shares(power(parts[:, :, : model.grid.bins]).sum(axis=(1, 2)))
            clear = float(ramp(energies[self.corrected].sum(), *CLEAR_SHARES))
            return self._correct(parts, everyone, model.grid, clear)

        def corrected(fit: Fit, strength: float = 1) -> Complex:
            return self._correct(render(fit, spectrum), everyone, fit.grid, strength)

        if model.budget.guided_rounds and self.corrected:
            guide = partial(corrected, strength=GUIDING_STRENGTH)
            return corrected(model.fit(spectrum, everyone, guide), GUIDED_STRENGTH)
        return corrected(model.fit(spectrum, everyone))

    def _by_turns(
        self, solver: Solver, spectrum: Complex, noise: Complex | None, who: tuple[Real, Real], render: Render
    ) -> Complex:
        """(talkers, frames, bins), without the noise. who: as `Activity.at` gives it."""
        grid = solver.dictionary.grid

        def split_overlap(frames: list[int], among: list[int]) -> Complex:
            # The fit is not guided, as in such brief overlaps that costs about 0.7 dB.
            overlap = spectrum[frames]
            parts = self._correct(render(solver.fit(overlap, among), overlap), among, grid)
            if noise is not None:
                # Bases that are copied from the recording have the background in them, so it comes off last.
                parts -= shares(power(parts)) * noise[frames]
            return parts

        voices = spectrum if noise is None else spectrum - noise
        return split_by_turns(voices, *who, grid.overlap - 1, split_overlap)

    def _correct(self, parts: Complex, sources: list[int], grid: Grid, strength: float = 1) -> Complex:
        voices = [n for n, source in enumerate(sources) if source in self.corrected]
        if len(voices) > 1:
            changes = self.corrections(parts[voices, :, : grid.bins], grid)
            for voice, change in zip(voices, changes, strict=True):
                parts[voice, :, : change.shape[1]] += strength * change
        return parts


def into_stems(contributions: Sequence[Contribution], count: int, like: Complex) -> list[Complex]:
    """The spectrum of each of so many stems. One that was given nothing is silent, in the shape of `like`."""
    by_stem = [[each.spectrum for each in contributions if each.stem == stem] for stem in range(count)]
    return [reduce(np.add, spectra) if spectra else np.zeros_like(like) for spectra in by_stem]
