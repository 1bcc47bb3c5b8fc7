"""The plan: which engine makes each stem, from which bases, and why. Nothing after it chooses a route."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from cmfsep.bases.limits import WINDOW
from cmfsep.diarization.pipeline import Conversation
from cmfsep.errors import CmfsepError
from cmfsep.separation.analysis import Analysis
from cmfsep.separation.enrolment import voice_likeness
from cmfsep.separation.samples import Samples
from cmfsep.settings import Settings

Engine = Literal["factorisation", "denoiser", "diarization", "no-train"]
# The user's sample; the recording's solos or labelled stretches; the universal speech dictionary; free bases
Origin = Literal["sample", "recording", "universal", "free"]

ROOM_WINDOW = 0.088  # seconds. More of a room's echo fits into it than into the usual one.
CROWDED = 0.5  # of the speech in overlap, from which too little is alone to learn from


class Part(NamedTuple):
    """One source of a stage. stem: None for speech that is modelled only to keep it out of the background.

    voice: how surely it is one.
    """

    stem: str | None
    bases: tuple[Origin, ...]
    voice: float = 1.0


@dataclass(frozen=True)
class Stage:
    """weight: of this stage's stems against those that the stage before made of the same sources.

    adapt_to: the part of the recording in which the denoiser measures the talker and the channel.
    """

    engine: Engine
    parts: tuple[Part, ...]
    reason: str
    weight: float = 1.0
    adapt_to: Literal["all", "labels"] = "all"


@dataclass(frozen=True)
class Plan:
    """window: of the STFT, in seconds. notes: what the user should be told."""

    stems: tuple[str, ...]
    stages: tuple[Stage, ...]
    window: float
    notes: tuple[str, ...] = ()

    def report(self) -> list[dict[str, Any]]:
        """A row for each stem of each stage, as --json prints them."""
        return [
            {
                "stem": stem,
                "engine": s.engine,
                "bases": list(bases),
                "weight": round(s.weight, 3),
                "why": s.reason,
            }
            for s in self.stages
            for stem, bases, _ in s.parts
            if stem is not None
        ]


def make_plan(analysis: Analysis, samples: Samples, settings: Settings) -> Plan:
    names, people, talk = analysis.names, analysis.people, analysis.conversation
    catch_all = tuple(Part(name, ("free",), 0) for name in names[len(people) :])

    def part(name: str, *origins: Origin, voice: float | None = None) -> Part:
        have = {"sample": samples.bases, "recording": analysis.learned}
        found = tuple(origin for origin in origins if name in have[origin]) or ("universal",)
        return Part(name, found, samples.voices.get(name, 1.0) if voice is None else voice)

    def throughout(parts: list[Part], reason: str, rest: tuple[Part, ...] = catch_all) -> Stage:
        """The denoiser is for a voice against a background. Like sources need only the factorisation."""
        contrast = len({part.voice for part in parts}) > 1 and settings.adapt and settings.model != "kameoka"
        return Stage("denoiser" if rest or contrast else "factorisation", (*parts, *rest), reason)

    stages, notes, window = [], [], samples.window
    sampled = [part(name, "sample") for name in samples.bases]
    if settings.components:
        stages = [Stage("no-train", catch_all, "nothing is known of the sources")]
    elif talk:
        rest = catch_all if settings.other else ()
        if set(talk.names) <= samples.bases.keys() and (talk.steady or rest or analysis.gating < 1):
            stages = [throughout(sampled, "the samples are fitted to all of it", rest)]
        elif talk.steady or rest:
            parts = [*(part(name, "sample") for name in talk.steady), Part(None, ("universal",))]
            stages = [throughout(parts, "it goes on under the talkers", rest or (Part(None, ("free",), 0),))]
        copied = all(bases.method == "copy" for bases in samples.bases.values())
        if talk.reverberant and copied and window == WINDOW and not (settings.hop or talk.steady or rest):
            window += analysis.gating * (ROOM_WINDOW - window) * all(s.engine != "denoiser" for s in stages)
        talkers = tuple(part(name, "sample", "recording", voice=1) for name in talk.names)
        reason = "the talkers take turns, so only their overlaps are factorised"
        stages.append(Stage("diarization", talkers, reason, analysis.gating))
        notes = _doubts(talk, len(people), set(talk.names) <= samples.bases.keys())
    elif len(people) == 1:
        (name,), reason = people, "one source is wanted, against all else"
        if settings.talkers or samples.voices.get(name, 0) > 0.5:
            # Bases from its labelled stretches would have the noise in them.
            voice = (part(name, "sample"), *catch_all)
            stages = [Stage("denoiser", voice, reason, adapt_to="labels" if analysis.labels else "all")]
        else:
            kind = [voice_likeness(bases) for bases in analysis.learned.values() if not samples.bases]
            stages = [throughout([part(name, "sample", "recording", voice=max(kind, default=None))], reason)]
            if not (samples.bases or analysis.learned):
                notes = ["its labels cover too little sound to learn from, so they are taken for a voice"]
    elif len(people) == len(samples.bases):
        why = (
            "no turns were found" if analysis.gating else "it is brief" if settings.adapt else "of --no-adapt"
        )
        stages = [throughout(sampled, f"the samples are fitted to all of it, because {why}")]
    else:
        reason = "holds too little speech to tell its talkers apart"
        stages, notes = (
            [Stage("factorisation", (*sampled, part(people[len(sampled)])), f"it {reason}")],
            [reason],
        )
    plan = Plan(tuple(names), tuple(stages), window, tuple(notes))
    if settings.literal and (samples.bases or len(people) < 2) and not _copies(plan, samples):
        raise CmfsepError("literal is about copied bases, and there are none or all factorised; leave it out")
    return plan


def _copies(plan: Plan, samples: Samples) -> bool:
    learned = any("recording" in part.bases for stage in plan.stages for part in stage.parts)
    return learned or any(bases.method == "copy" for bases in samples.bases.values())


def _doubts(talk: Conversation, people: int, sampled: bool) -> list[str]:
    notes = [
        f"{' and '.join(sorted(pair))} sound alike, and may be one voice that was split; "
        "if so count one talker fewer, and if not label a few seconds of each"
        for pair in talk.alike
    ]
    if talk.silent:
        count = people - len(talk.steady)
        notes.append(
            f"found {count - len(talk.silent)} of {count} voices, and none for {', '.join(talk.silent)}; "
            "if more people speak, label a few seconds of each"
        )
    if talk.overlap > CROWDED and not sampled:
        notes.append("its talkers are seldom alone, so they were learned poorly; give a clean sample of each")
    return notes
