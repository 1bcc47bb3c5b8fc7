"""Fitting: from a plan's stages to their engines, with the bases that each needs."""

from dataclasses import dataclass, replace

from cmfsep.arrays import Complex
from cmfsep.bases.stored import Bases
from cmfsep.core.dictionary import Dictionary, Source
from cmfsep.core.effort import BUDGETS, Budget
from cmfsep.core.solver import PENALTY, Solver
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.excerpts import choose_pieces, excerpt_spectra
from cmfsep.dsp.statistics import Downmix
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.decomposition import Decomposer, Unsampled
from cmfsep.enhancement.denoiser import Denoiser
from cmfsep.enhancement.universal import universal_dictionary
from cmfsep.progress import Progress, no_progress
from cmfsep.separation.analysis import Analysis
from cmfsep.separation.components import learn_components
from cmfsep.separation.engines import Engine
from cmfsep.separation.enrolment import affordable, common_grid, match_spectrum, prepare
from cmfsep.separation.plan import Part, Plan, Stage
from cmfsep.separation.samples import Samples
from cmfsep.settings import Settings

# The denoiser learns its noise and channel from this much of the recording.
ADAPTATION_SECONDS = 60
# No-train factorises this much of it.
COMPONENT_SECONDS = 120
# A talker's mean spectrum is known once they have been heard alone for this long.
COLOUR_SECONDS = 4


def budget_of(settings: Settings) -> Budget:
    plain = settings.model == "nmf" and settings.resynthesis == "model"
    budget = replace(BUDGETS[settings.effort], literal=settings.literal, plain=plain)
    if settings.steps is None:
        return budget
    if settings.model == "kameoka":
        return replace(budget, kameoka_steps=int(settings.steps))
    return replace(budget, steps=int(settings.steps))


@dataclass(frozen=True)
class Fitter:
    """downmix: of the recording. It is None for a stream, of which nothing can be heard beforehand."""

    plan: Plan
    analysis: Analysis
    samples: Samples
    settings: Settings
    budget: Budget
    rate: int
    downmix: Downmix | None = None
    progress: Progress = no_progress

    @property
    def stft(self) -> Stft:
        return Stft.lasting(self.plan.window, self.rate, self.samples.overlap)

    def engine(self, stage: Stage) -> Engine:
        stems, talk = self.plan.stems, self.analysis.conversation
        model: Solver | Denoiser | None = None
        if stage.engine == "denoiser":
            model = self._denoiser(stage)
        elif stage.engine != "even":
            model = self._solver(stage, list(stage.parts))
        return Engine(
            model,
            rows=[None if part.stem is None else stems.index(part.stem) for part in stage.parts],
            weight=stage.weight,
            corrected=[n for n, part in enumerate(stage.parts) if stage.corrected and part.speaks],
            activity=talk.activity if talk and stage.engine == "diarization" else None,
            background=self.engine(stage.background) if stage.background else None,
            pauses=stems.index(stage.pauses) if stage.pauses else None,
        )

    def _denoiser(self, stage: Stage) -> Denoiser:
        level = self.downmix.statistics.loud(self.rate) if self.downmix else 0
        known = [part for part in stage.parts if {"sample", "recording"} & set(part.bases)]
        if not known:
            return Denoiser.of_any_voice(self.stft, self.rate, level)
        unsampled = (
            Unsampled(n, part.voice) for n, part in enumerate(stage.parts) if "universal" in part.bases
        )
        rest = len(stage.parts) - 1 if "free" in stage.parts[-1].bases else None
        solver = self._solver(stage, known)
        decomposer = Decomposer.of(solver, [part.speaks for part in known], next(unsampled, None), rest)
        denoiser = Denoiser(self.stft, solver.dictionary.grid, level, decomposer)
        if not self.downmix:
            return denoiser
        return denoiser.adapted(
            self._excerpt(ADAPTATION_SECONDS, denoiser.grid), channels=self.settings.adapt
        )

    def _solver(self, stage: Stage, parts: list[Part]) -> Solver:
        settings, budget = self.settings, self.budget
        bases = [self._bases(part, row) for row, part in enumerate(parts)]
        everyone = [each for own in bases for each in own]
        grid = common_grid(everyone, self.stft, self.rate)
        if stage.engine == "diarization":
            budget = affordable(budget, everyone)  # Its bases grow with the recording and its talkers.

        def make() -> Dictionary:
            if stage.engine == "no-train":
                sources = learn_components(self._excerpt(COMPONENT_SECONDS, grid), grid, len(parts), settings)
            else:
                sources = [
                    self._enrol(own, part, grid, budget) for part, own in zip(parts, bases, strict=True)
                ]
            penalty = (
                PENALTY if settings.sparsity is None or settings.model == "kameoka" else settings.sparsity
            )
            return Dictionary(
                grid, sources, penalty=penalty, euclidean=settings.euclidean, threads=self.samples.threads
            )

        # A dictionary that owes nothing to this recording serves the next one too.
        is_lasting = all(set(part.bases) <= {"sample", "universal"} for part in parts)
        dictionary = self.samples.keep((*parts, self.stft, self.rate), make) if is_lasting else make()
        return Solver(dictionary, budget, self.samples.threads, settings.model, settings.sparsity)

    def _bases(self, part: Part, row: int) -> list[Bases]:
        """Its sample, or a part of the recording, or both in that order, or neither."""
        found = [self.samples.bases[str(part.stem)]] if "sample" in part.bases else []
        if "recording" in part.bases and (learned := self.analysis.learned[row]):
            found.append(learned)
        return found

    def _enrol(self, bases: list[Bases], part: Part, grid: Grid, budget: Budget) -> list[Source]:
        sets = [prepare(each, grid, budget, self.samples.threads, voice=part.speaks) for each in bases]
        if len(sets) == 2 and bases[1].seconds > COLOUR_SECONDS:
            # The sample is coloured as this room and microphone would have coloured it.
            match_spectrum(sets[0], sets[1][len(sets[1]) // 2], grid)
        return [source for own in sets for source in own] or [universal_dictionary(grid)]

    def _excerpt(self, seconds: float, grid: Grid) -> list[Complex]:
        assert self.downmix
        pieces = choose_pieces(self.downmix.statistics, seconds)
        return excerpt_spectra(self.downmix, pieces, self.stft, grid.bins, self.progress)
