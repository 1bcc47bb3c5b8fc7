"""All that is learned of a whole recording before any of it is separated: analyse, plan, fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Flags, Real
from cmfsep.audio.recording import Recording
from cmfsep.core.rendering import Render
from cmfsep.diarization.confidence import alone_confidence
from cmfsep.dsp.statistics import Downmix, measure
from cmfsep.dsp.stft import Stft
from cmfsep.progress import Progress, part_of
from cmfsep.separation.analysis import Analysis, analyse
from cmfsep.separation.assessment import DIGITS, SampleMatch, rated_turns
from cmfsep.separation.engines import Engine, into_stems
from cmfsep.separation.fitter import Fitter, budget_of
from cmfsep.separation.plan import Plan
from cmfsep.separation.planning import make_plan
from cmfsep.separation.samples import Samples
from cmfsep.settings import Settings
from cmfsep.spatial.channel_gating import active_channels
from cmfsep.turns import Turn


@dataclass(frozen=True)
class Survey:
    """names: of the stems, in order. turns: who speaks when, by start. notes: what a user should be told.

    turn_confidences: the probability that each of `turns` is right; empty if they come from stems' levels.
    downmix: (channels,), the weights of the mix that the engines know.
    within: (stems, channels), whether each may be in each.
    """

    names: list[str]
    turns: list[Turn]
    notes: list[str]
    plan: Plan
    turn_confidences: list[float]
    analysis: Analysis = field(repr=False)
    stft: Stft = field(repr=False)
    engines: list[Engine] = field(repr=False)
    downmix: Real = field(repr=False)
    within: Flags | None = field(repr=False)

    @property
    def confidence(self) -> float | None:
        """The probability that the talkers are right, or None if the stems do not rest on turns."""
        return self.plan.assessment.confidence

    @property
    def matches(self) -> dict[str, SampleMatch]:
        """For each sample, the talker who is most like it."""
        return self.plan.assessment.matches

    def alone(self, turn: Turn) -> float:
        """The probability that this stretch is that talker's, with nobody else speaking in it.

        If the turns come from the stems' levels, it is only the share of it that lies in no other's turn.
        """
        if (talk := self.analysis.conversation) and turn.name in self.analysis.talkers:
            talker = self.analysis.talkers.index(turn.name)
            return round(alone_confidence(talk.evidence, talker, turn.start, turn.end), DIGITS)
        others = (other for other in self.turns if other.name != turn.name)
        shared = sum(max(min(other.end, turn.end) - max(other.start, turn.start), 0) for other in others)
        return round(max(1 - shared / (turn.end - turn.start), 0), DIGITS)

    def split(
        self, spectrum: Complex, scale: float, seconds: NDArray[np.float64], render: Render
    ) -> list[Complex]:
        """Each stem's part of (frames, bins). See `Engine.split`."""
        contributions = []
        for engine in self.engines:
            contributions += engine.split(spectrum, scale, seconds, render)
        return into_stems(contributions, len(self.names), spectrum)


def make_survey(
    mixture: Recording, labels: Sequence[Turn], samples: Samples, settings: Settings, progress: Progress
) -> Survey:
    statistics = measure(mixture, part_of(progress, 0, 0.07))
    analysis = analyse(mixture, statistics, labels, samples, settings, part_of(progress, 0.07, 0.7))
    plan, downmix = make_plan(analysis, samples, settings), Downmix(mixture, statistics)
    fitter = Fitter(
        plan,
        analysis,
        samples,
        settings,
        budget_of(settings),
        mixture.rate,
        downmix,
        part_of(progress, 0.7, 1),
    )
    engines = [fitter.engine(stage) for stage in plan.stages]
    names, talk, channels = list(plan.stems), analysis.conversation, None
    turns = rated_turns(analysis, mixture.length / mixture.rate)
    if talk and plan.stages[-1].engine == "diarization":
        channels, alone = np.ones((len(names), mixture.channels), bool), talk.activity.at(statistics.times)[0]
        for name, own in zip(analysis.talkers, active_channels(statistics.powers, alone > 0.9), strict=True):
            channels[names.index(name)] = own | (name in analysis.roster.rest)
    notes = [f"{mixture.name}: {note}" for note in plan.notes]
    return Survey(
        names=names,
        turns=[turn for turn, _ in turns],
        notes=notes,
        plan=plan,
        turn_confidences=[confidence for _, confidence in turns],
        analysis=replace(analysis, learned=()),
        stft=fitter.stft,
        engines=engines,
        downmix=statistics.axis,
        within=channels,
    )
