"""What is learned of a whole recording before any of it is separated, and how that splits a spectrum."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cmfsep.core.fit import Fit
from cmfsep.core.solver import Solver
from cmfsep.diarization.activity import Activity
from cmfsep.dsp.arrays import Complex, Flags, Real, power, shares
from cmfsep.dsp.stft import Stft
from cmfsep.separation.gating import split_by_turns
from cmfsep.turns import Turn

Render = Callable[[Fit, Complex], Complex]


@dataclass(frozen=True)
class Throughout:
    """Sources that may sound at any time. stems: where each of the solver's goes; None is speech."""

    solver: Solver
    stems: list[int | None]


@dataclass(frozen=True)
class Talkers:
    """Sources that take turns. stems: where each of the solver's goes."""

    solver: Solver
    activity: Activity
    stems: list[int]


@dataclass(frozen=True)
class Survey:
    """names: of the stems, in order. turns: who speaks when, by start. notes: what a user should be told.

    downmix: (channels,), the weights of the mix that the solvers know.
    within: (stems, channels), whether each may be in each.
    """

    names: list[str]
    stft: Stft = field(repr=False)
    throughout: Throughout | None = field(default=None, repr=False)
    talkers: Talkers | None = field(default=None, repr=False)
    turns: list[Turn] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    downmix: Real = field(default_factory=lambda: np.ones(1, np.float32), repr=False)
    within: Flags | None = field(default=None, repr=False)

    def split(self, spectrum: Complex, scale: float, seconds: NDArray[np.float64], render: Render) -> Complex:
        """(frames, bins) -> (stems, frames, bins).

        scale: what the recording's samples were divided by. seconds: when each frame is in it.
        """
        parts = np.zeros((len(self.names), *spectrum.shape), np.complex64)
        if throughout := self.throughout:
            found = render(throughout.solver.fit(spectrum, scale=scale), spectrum)
            for stem, part in zip(throughout.stems, found, strict=True):
                if stem is not None:
                    parts[stem] = part
        if talkers := self.talkers:

            def contest(frames: Complex, among: list[int]) -> Complex:
                return render(talkers.solver.fit(frames, among), frames)

            # Their bases were heard with the background in them, so it is taken off only afterwards.
            voices = split_by_turns(spectrum, *talkers.activity.at(seconds), contest)
            if throughout:
                voices -= shares(power(voices)) * parts.sum(axis=0)
            parts[talkers.stems] = voices
        return parts
