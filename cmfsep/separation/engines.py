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
from cmfsep.dsp.excerpts import choose_pieces, excerpt_spectra, labelled_pieces
from cmfsep.dsp.statistics import Downmix
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.decomposition import Decomposer
from cmfsep.enhancement.denoiser import Denoiser
from cmfsep.enhancement.universal import universal_dictionary
from cmfsep.progress import Progress
from cmfsep.separation.analysis import Analysis
from cmfsep.separation.components import learn_components
from cmfsep.separation.enrolment import common_grid, match_spectrum, prepare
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
    """rows: the stem of each of the model's sources, or None. activity: of those, if they take turns."""

    model: Solver | Denoiser
    rows: list[int | None]
    weight: float
    activity: Activity | None = None

    def split(
        self, stems: Complex, spectrum: Complex, scale: float, seconds: NDArray[np.float64], render: Render
    ) -> None:
        """Put its parts of the spectrum into stems, (stems, frames, bins), which earlier stages began.

        scale: what the recording's samples were divided by. seconds: when each frame is in it.
        """
        model = self.model
        if isinstance(model, Denoiser):
            parts = render(model.fit(spectrum, scale), spectrum)
        elif self.activity:
            context = model.dictionary.grid.overlap - 1
            parts = split_by_turns(
                spectrum, *self.activity.at(seconds), context, lambda x, among: render(model.fit(x, among), x)
            )
            # The talkers' bases have the background in them, so it is taken off only afterwards.
            if background := [stem for row, stem in enumerate(stems) if row not in self.rows]:
                parts -= shares(power(parts)) * sum(background)
        else:
            parts = render(model.fit(spectrum), spectrum)
        for row, part in zip(self.rows, parts, strict=True):
            if row is not None:
                stems[row] = part if self.weight == 1 else stems[row] + self.weight * (part - stems[row])


def fit_engine(
    stage: Stage,
    plan: Plan,
    mixture: Recording,
    analysis: Analysis,
    samples: Samples,
    settings: Settings,
    progress: Progress,
) -> Engine:
    stft, statistics = Stft.lasting(plan.window, mixture.rate, samples.overlap), analysis.statistics
    parts, budget = [part for part in stage.parts if part.bases != ("free",)], _budget(settings)
    bases = [_bases(part, analysis, samples) for part in parts]
    grid = common_grid([each for own in bases for each in own], stft, mixture.rate)
    penalty = PENALTY if settings.sparsity is None or settings.model == "kameoka" else settings.sparsity

    def excerpt(seconds: float) -> list[Complex]:
        pieces = labelled_pieces(analysis.labels, seconds) if stage.adapt_to == "labels" else None
        pieces = pieces or choose_pieces(statistics, seconds)
        return excerpt_spectra(Downmix(mixture, statistics), pieces, stft, grid.bins, progress)

    def make() -> Dictionary:
        sources = [
            _enrol(own, p.voice, grid, budget, samples.threads) for p, own in zip(parts, bases, strict=True)
        ]
        if stage.engine == "no-train":
            sources = learn_components(excerpt(COMPONENT_SECONDS), grid, len(stage.parts), settings)
        return Dictionary(grid, sources, penalty=penalty, euclidean=settings.euclidean)

    lasting = parts and not any("recording" in part.bases for part in parts)
    dictionary = samples.keep((*parts, stft, mixture.rate), make) if lasting else make()
    model: Solver | Denoiser
    model = solver = Solver(dictionary, budget, samples.threads, settings.model, settings.sparsity)
    if stage.engine == "denoiser":
        voices, universal = np.array([p.voice for p in parts], np.float32), [not own for own in bases]
        sparsity, catch_all = (
            None if settings.model == "kameoka" else settings.sparsity,
            parts != [*stage.parts],
        )
        model = Denoiser(solver, Decomposer.of(dictionary, voices, universal, sparsity, catch_all))
        scale = 1 / float(np.linalg.norm(statistics.downmix.astype(np.float64)) or 1)
        model = model.adapted(excerpt(ADAPTATION_SECONDS), scale, adapt=settings.adapt)
    rows = [None if part.stem is None else plan.stems.index(part.stem) for part in stage.parts]
    talk = analysis.conversation if stage.engine == "diarization" else None
    return Engine(model, rows, stage.weight, talk.activity if talk else None)


def _bases(part: Part, analysis: Analysis, samples: Samples) -> list[Bases]:
    have = {"sample": samples.bases, "recording": analysis.learned}
    return [have[origin][str(part.stem)] for origin in part.bases if origin in have]


def _enrol(bases: list[Bases], voice: float, grid: Grid, budget: Budget, threads: Threads) -> list[Source]:
    """bases: a sample, or a part of the recording, or both in that order, or neither."""
    sets = [prepare(each, grid, budget, threads, voice=voice > 0.5) for each in bases]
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
