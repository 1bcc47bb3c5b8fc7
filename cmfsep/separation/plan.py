"""The plan: which engine makes each stem, from which bases, and why. Nothing after it chooses a route."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from cmfsep.bases.limits import WINDOW
from cmfsep.errors import CmfsepError
from cmfsep.separation.analysis import Analysis
from cmfsep.separation.assessment import Assessment, assess
from cmfsep.separation.doubts import doubts
from cmfsep.separation.samples import Samples
from cmfsep.settings import Settings

Kind = Literal["factorisation", "denoiser", "diarization", "no-train", "even"]
# The user's sample; the recording's solos or labelled stretches; the universal speech dictionary; free bases
Origin = Literal["sample", "recording", "universal", "free"]

ROOM_WINDOW = 0.088  # seconds. More of a room's echo fits into it than into the usual one.


class Part(NamedTuple):
    """One source of a stage. stem: None for one that is modelled only to keep it out of the others.

    voice: how surely it is one.
    """

    stem: str | None
    bases: tuple[Origin, ...]
    voice: float = 1.0

    @property
    def speaks(self) -> bool:
        return self.voice > 0.5


@dataclass(frozen=True)
class Stage:
    """weight: of this stage's stems in their sum with the other stage's.

    background: a stage whose stems are taken off this one's. pauses: the stem of what is nobody's speech.
    """

    engine: Kind
    parts: tuple[Part, ...]
    reason: str
    weight: float = 1.0
    background: "Stage | None" = None
    pauses: str | None = None


@dataclass(frozen=True)
class Plan:
    """window: of the STFT, in seconds. talkers: how many were found, if they were to be counted."""

    stems: tuple[str, ...]
    stages: tuple[Stage, ...]
    window: float
    talkers: int | None = None
    notes: tuple[str, ...] = ()
    assessment: Assessment = field(default_factory=Assessment)

    @property
    def voices(self) -> list[str]:
        """The stems that are meant to hold speech."""
        return [
            name
            for name in self.stems
            if any(x.stem == name and x.speaks for y in self.stages for x in y.parts)
        ]

    def report(self) -> list[dict[str, Any]]:
        """A row for each stem of each stage, as --json prints them."""
        rows = []
        for stage in self.stages:
            for each in filter(None, (stage.background, stage)):
                rows += [
                    (stem, each.engine, list(bases), stage, each.reason) for stem, bases, _ in each.parts
                ]
            rows.append(
                (stage.pauses, stage.engine, [], stage, "it takes the stretches that are nobody's speech")
            )
        return [
            {"stem": stem, "engine": engine, "bases": bases, "weight": round(stage.weight, 3), "why": why}
            for stem, engine, bases, stage, why in rows
            if stem is not None
        ]


def make_plan(analysis: Analysis, samples: Samples, settings: Settings) -> Plan:
    roster, talk, talkers = analysis.roster, analysis.conversation, analysis.talkers
    found = len({*talkers} - {*roster.named, *roster.rest})
    if not talk and roster.counting and analysis.spoken and analysis.lone < 1:
        found = min(max(2 - len(roster.named), 0), roster.most)  # they overlap, so there are two at least
    stems = roster.stems(max(found, roster.least))
    # One talker who has all of the speech needs no turns.
    alone = len(talkers) == 1 and [*talkers] == analysis.people(stems)
    turns = analysis.ample * analysis.lone if talk and (roster.counting or not alone) else 0
    stages, window = [], samples.window
    if turns < 1:
        stages.append(replace(_without_turns(stems, analysis, samples, settings), weight=1 - turns))
    if talk and turns:
        stages.append(replace(_by_turns(analysis, samples, settings, alone), weight=turns))
        copied = all(bases.method == "copy" for bases in samples.bases.values())
        plain = all(stage.engine != "denoiser" and not stage.background for stage in stages)
        if talk.reverberant and copied and plain and window == WINDOW and not settings.hop:
            window += turns * (ROOM_WINDOW - window)
    copies = (len(talkers) > 1 and turns) or any("recording" in part.bases for part in stages[0].parts)
    copies = copies or any(bases.method == "copy" for bases in samples.bases.values())
    if (
        settings.talkers == 1
        and not (samples.bases or analysis.labels)
        and (idle := settings.of_factorisation)
    ):
        raise CmfsepError(f"{idle[0]} is about the factorisation, and one talker with no sample needs none")
    if settings.literal and not copies and roster.most < 2:
        raise CmfsepError("literal is about copied bases, and there are none or all factorised; leave it out")
    count = None
    if roster.counting:
        count = len({*talkers}) if talk else 2 if analysis.spoken and analysis.lone < 1 else 0
    assessment = assess(analysis, stems, samples)
    notes = tuple(doubts(analysis, stems, assessment))
    return Plan(tuple(stems), tuple(stages), window, count, notes, assessment)


def _without_turns(stems: list[str], analysis: Analysis, samples: Samples, settings: Settings) -> Stage:
    rest = tuple(Part(name, ("free",), 0) for name in analysis.roster.rest)
    people, sampled = stems[: -len(rest) or None], _sampled(samples)
    if settings.components:
        return Stage("no-train", rest, "nothing is known of the sources")
    if analysis.roster.counting and not (analysis.spoken or analysis.roster.named):
        return Stage("even", (Part(rest[0].stem, (), 0),), "no speech was found, so all of it is left whole")
    if len(people) == 1:
        (name,), voice = people, analysis.voices.get(people[0], 1.0)
        # A voice's labelled stretches have the noise in them, so only a noise is learned from its labels.
        part = Part(name, _origins(bool(sampled), voice <= 0.5 and any(analysis.learned)), voice)
        # The catch-all has the speech beside a noise's sample, and a talker who overlaps a voice's.
        speech = 1.0 if voice <= 0.5 else analysis.crowded * bool(sampled)
        rest = (Part(rest[0].stem, ("universal", "free"), speech),) if speech else rest
        return Stage("denoiser", (part, *rest), "one source is wanted, against all else")
    if len(people) == len(sampled):
        why = "no turns were found" if analysis.ample == 1 else "it is brief"
        why = why if settings.adapt else "adaptation is off"
        return _throughout(sampled, rest, f"the samples are fitted to all of it, as {why}", settings)
    if len(people) == len(sampled) + 1:
        parts = (*sampled, Part(people[-1], ("universal",)))
        return _throughout(parts, rest, "the talker with no sample takes the speech that is left", settings)
    unknown = (Part(name, ()) for name in people if analysis.voices.get(name, 1) > 0.5)
    return Stage("even", tuple(unknown), "its talkers cannot be told apart, and a guess would make it worse")


def _by_turns(analysis: Analysis, samples: Samples, settings: Settings, alone: bool) -> Stage:
    roster, parts, contested = analysis.roster, [], len(analysis.talkers) > 1
    for name, learned in zip(analysis.talkers, analysis.learned, strict=True):
        parts.append(Part(name, _origins(contested and name in samples.bases, contested and bool(learned))))
    noises = [part for part in _sampled(samples) if not part.speaks]
    # As with a count: a lone source's stem is cleaned, and several are only if that was asked for.
    cleaned = settings.other or (alone and not noises) or (len(roster.named) == 1 and not roster.most)
    background = None
    if cleaned or noises:
        rest = tuple(Part(name, ("free",), 0) for name in roster.rest * cleaned)
        background = Stage(
            "denoiser", (*noises, Part(None, ("universal",)), *rest), "it goes on under the talkers"
        )
    reason = "the talkers take turns, so only their overlaps are factorised"
    return Stage(
        "diarization", tuple(parts), reason, 1, background, roster.rest[0] if roster.counting else None
    )


def _origins(sample: bool, recording: bool) -> tuple[Origin, ...]:
    have: dict[Origin, bool] = {
        "sample": sample,
        "recording": recording,
        "universal": not (sample or recording),
    }
    return tuple(origin for origin in have if have[origin])


def _sampled(samples: Samples) -> tuple[Part, ...]:
    return tuple(Part(name, ("sample",), voice) for name, voice in samples.voices.items())


def _throughout(parts: tuple[Part, ...], rest: tuple[Part, ...], reason: str, settings: Settings) -> Stage:
    """The denoiser is for a voice against a background. Like sources need only the factorisation."""
    contrast = len({part.speaks for part in parts}) > 1 and settings.adapt and settings.model != "kameoka"
    if rest and all(not part.speaks for part in parts):
        rest = (Part(rest[0].stem, ("universal", "free")),)
    return Stage("denoiser" if rest or contrast else "factorisation", (*parts, *rest), reason)
