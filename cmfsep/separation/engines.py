"""The engines of a plan's stages. Each is fitted to a recording once, and then splits its spectra."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, power, shares
from cmfsep.audio.recording import Recording
from cmfsep.bases.stored import Bases
from cmfsep.core.dictionary import Dictionary, Source
from cmfsep.core.effort import BUDGETS, Budget
from cmfsep.core.fit import Fit
from cmfsep.core.solver import PENALTY, Solver
from cmfsep.diarization.activity import Activity
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.excerpts import choose_pieces, excerpt_spectra
from cmfsep.dsp.statistics import Downmix
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.decomposition import Decomposer
from cmfsep.enhancement.denoiser import Denoiser
from cmfsep.enhancement.universal import universal_dictionary
from cmfsep.progress import Progress
from cmfsep.separation.analysis import Analysis
from cmfsep.separation.components import learn_components
from cmfsep.separation.enrolment import affordable, common_grid, match_spectrum, prepare
from cmfsep.separation.gating import split_by_turns
from cmfsep.separation.plan import Part, Plan, Stage
from cmfsep.separation.samples import Samples
from cmfsep.settings import Settings
from cmfsep.system.threads import Threads

ADAPTATION_SECONDS, COMPONENT_SECONDS = 60, 120  # of the excerpts that the denoiser and no-train learn from
COLOUR_SECONDS = 4  # of a talker alone, from which their mean spectrum is known

Render = Callable[[Fit, Complex], Complex]


@dataclass(frozen=True)
class Engine:
    """rows: the stem of each of the model's sources, or None. activity: of those, if they take turns.

    background, pauses: as in `Stage`.
    """

    model: Solver | Denoiser | None
    rows: list[int | None]
    weight: float
    activity: Activity | None = None
    background: "Engine | None" = None
    pauses: int | None = None

    @property
    def bins(self) -> int:
        """The lowest so many are all that it looks at."""
        grid = (
            self.model.dictionary.grid if isinstance(self.model, Solver) else self.model and self.model.grid
        )
        return max(grid.bins if grid else 2, self.background.bins if self.background else 0)

    def split(
        self, stems: Complex, spectrum: Complex, scale: float, seconds: NDArray[np.float64], render: Render
    ) -> Complex:
        """Add its parts of the spectrum to stems, (stems, frames, bins), and return their sum.

        scale: what the recording's samples were divided by. seconds: when each frame is in it.
        """
        model = self.model
        if model is None:
            parts = np.repeat(spectrum[None] / len(self.rows), len(self.rows), axis=0)
        elif isinstance(model, Denoiser):
            parts = model.split(spectrum, scale, render)
        elif self.activity:
            context = model.dictionary.grid.overlap - 1
            parts = split_by_turns(
                spectrum, *self.activity.at(seconds), context, lambda x, among: render(model.fit(x, among), x)
            )
        else:
            parts = render(model.fit(spectrum), spectrum)
        if self.weight < 1:
            parts *= np.float32(self.weight)
        if self.background:
            # The talkers' bases have the background in them, so it is taken off only afterwards.
            parts -= shares(power(parts)) * self.background.split(stems, spectrum, scale, seconds, render)
        if self.activity and self.pauses is not None:
            nobody = self.activity.nobody(seconds)[:, None]
            stems[self.pauses] += nobody * parts.sum(axis=0)
            parts *= 1 - nobody
        for row, part in zip(self.rows, parts, strict=True):
            if row is not None:
                stems[row] += part
        return np.asarray(parts[[row is not None for row in self.rows]].sum(axis=0))


def fit_engine(
    stage: Stage,
    plan: Plan,
    mixture: Recording,
    analysis: Analysis,
    samples: Samples,
    settings: Settings,
    progress: Progress,
) -> Engine:
    rows = [None if part.stem is None else plan.stems.index(part.stem) for part in stage.parts]
    if stage.engine == "even":
        return Engine(None, rows, stage.weight)
    stft, budget = Stft.lasting(plan.window, mixture.rate, samples.overlap), _budget(settings)
    denoising, talk = stage.engine == "denoiser", analysis.conversation
    parts = [part for part in stage.parts if {"sample", "recording"} & {*part.bases} or not denoising]
    bases = [_bases(part, row, analysis, samples) for row, part in enumerate(parts)]
    grid = common_grid(everyone := [each for own in bases for each in own], stft, mixture.rate)
    if stage.engine == "diarization":  # whose bases grow with the recording and its talkers
        budget = affordable(budget, everyone)
    level = analysis.statistics.loud(mixture.rate)
    if not parts:
        return Engine(Denoiser.of_any_voice(stft, mixture.rate, level), rows, stage.weight)

    def excerpt(seconds: float) -> list[Complex]:
        downmix, pieces = Downmix(mixture, analysis.statistics), choose_pieces(analysis.statistics, seconds)
        return excerpt_spectra(downmix, pieces, stft, grid.bins, progress)

    def make() -> Dictionary:
        if stage.engine == "no-train":
            sources = learn_components(excerpt(COMPONENT_SECONDS), grid, len(parts), settings)
        else:
            sources = [
                _enrol(own, p.speaks, grid, budget, samples.threads)
                for p, own in zip(parts, bases, strict=True)
            ]
        penalty = PENALTY if settings.sparsity is None or settings.model == "kameoka" else settings.sparsity
        return Dictionary(grid, sources, penalty=penalty, euclidean=settings.euclidean)

    lasting = all({*part.bases} <= {"sample", "universal"} for part in parts)
    dictionary = samples.keep((*parts, stft, mixture.rate), make) if lasting else make()
    solver = Solver(dictionary, budget, samples.threads, settings.model, settings.sparsity)
    if denoising:
        untrained = next(
            ((n, part.voice) for n, part in enumerate(stage.parts) if "universal" in part.bases), None
        )
        rest = len(rows) - 1 if "free" in stage.parts[-1].bases else None
        denoiser = Denoiser(
            stft, grid, level, Decomposer.of(solver, [p.speaks for p in parts], untrained, rest)
        )
        return Engine(
            denoiser.adapted(excerpt(ADAPTATION_SECONDS), channels=settings.adapt), rows, stage.weight
        )
    under = stage.background and replace(stage.background, weight=stage.weight)
    return Engine(
        *(solver, rows, stage.weight),
        activity=talk.activity if talk and stage.engine == "diarization" else None,
        background=fit_engine(under, plan, mixture, analysis, samples, settings, progress) if under else None,
        pauses=plan.stems.index(stage.pauses) if stage.pauses else None,
    )


def _bases(part: Part, row: int, analysis: Analysis, samples: Samples) -> list[Bases]:
    found = [samples.bases[str(part.stem)]] if "sample" in part.bases else []
    return found + [bases for bases in analysis.learned[row : row + 1] if bases and "recording" in part.bases]


def _enrol(bases: list[Bases], voice: bool, grid: Grid, budget: Budget, threads: Threads) -> list[Source]:
    """bases: a sample, or a part of the recording, or both in that order, or neither."""
    sets = [prepare(each, grid, budget, threads, voice=voice) for each in bases]
    if len(sets) == 2 and bases[1].seconds > COLOUR_SECONDS:
        match_spectrum(sets[0], sets[1][len(sets[1]) // 2], grid)  # as this room and microphone would have
    return [source for own in sets for source in own] or [universal_dictionary(grid)]


def _budget(settings: Settings) -> Budget:
    plain = settings.model == "nmf" and settings.resynthesis == "model"
    budget = replace(BUDGETS[settings.effort], literal=settings.literal, plain=plain)
    if settings.steps is None:
        return budget
    if settings.model == "kameoka":
        return replace(budget, kameoka_steps=int(settings.steps))
    return replace(budget, steps=int(settings.steps))
