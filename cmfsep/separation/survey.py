"""All that is learned of a whole recording before any of it is separated: analyse, plan, fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Flags, Real
from cmfsep.audio.recording import Recording
from cmfsep.dsp.stft import Stft
from cmfsep.progress import Progress, part_of
from cmfsep.separation.analysis import analyse
from cmfsep.separation.assessment import SampleMatch, rated_turns
from cmfsep.separation.engines import Engine, Render, fit_engine
from cmfsep.separation.plan import Plan, make_plan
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

    def split(self, spectrum: Complex, scale: float, seconds: NDArray[np.float64], render: Render) -> Complex:
        """(frames, bins) -> (stems, frames, bins). See `Engine.split`."""
        stems = np.zeros((len(self.names), *spectrum.shape), np.complex64)
        for engine in self.engines:
            engine.split(stems, spectrum, scale, seconds, render)
        return stems


def make_survey(
    mixture: Recording, labels: Sequence[Turn], samples: Samples, settings: Settings, progress: Progress
) -> Survey:
    analysis = analyse(mixture, labels, samples, settings, part_of(progress, 0, 0.7))
    plan, fitting = make_plan(analysis, samples, settings), part_of(progress, 0.7, 1)
    engines = [
        fit_engine(stage, plan, mixture, analysis, samples, settings, fitting) for stage in plan.stages
    ]
    names, statistics, talk, channels = list(plan.stems), analysis.statistics, analysis.conversation, None
    turns = rated_turns(analysis, mixture.length / mixture.rate)
    if talk and plan.stages[-1].engine == "diarization":
        channels, alone = np.ones((len(names), mixture.channels), bool), talk.activity.at(statistics.times)[0]
        for name, own in zip(analysis.talkers, active_channels(statistics.powers, alone > 0.9), strict=True):
            channels[names.index(name)] = own | (name in analysis.roster.rest)
    notes = [f"{mixture.name}: {note}" for note in plan.notes]
    stft = Stft.lasting(plan.window, mixture.rate, samples.overlap)
    return Survey(
        names=names,
        turns=[turn for turn, _ in turns],
        notes=notes,
        plan=plan,
        turn_confidences=[confidence for _, confidence in turns],
        stft=stft,
        engines=engines,
        downmix=statistics.axis,
        within=channels,
    )
