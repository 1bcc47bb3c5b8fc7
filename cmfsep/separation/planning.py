"""Making the plan from the analysis. The table in docs/method.md lists the same routes in the same order."""

from dataclasses import replace

from cmfsep.bases.limits import WINDOW
from cmfsep.errors import CmfsepError
from cmfsep.roster import make_roster
from cmfsep.separation.analysis import Analysis
from cmfsep.separation.assessment import assess
from cmfsep.separation.doubts import doubts
from cmfsep.separation.plan import Origin, Part, Plan, Stage
from cmfsep.separation.samples import Samples
from cmfsep.settings import Settings
from cmfsep.stems import VOICE

# More of a room's echo fits into a window of this length than into the usual one.
ROOM_WINDOW_SECONDS = 0.088


def make_plan(analysis: Analysis, samples: Samples, settings: Settings) -> Plan:
    """Where the evidence for taking turns is mixed, both routes run and their stems are blended."""
    stems = analysis.roster.stems(_numbered_talkers(analysis))
    by_turns = _weight_of_turns(analysis, stems)
    stages = []
    if by_turns < 1:
        stages.append(replace(_without_turns(stems, analysis, samples, settings), weight=1 - by_turns))
    if by_turns > 0:
        stages.append(replace(_by_turns(stems, analysis, samples, settings), weight=by_turns))
    stages = [replace(stage, corrected=_is_corrected(stage, settings)) for stage in stages]
    _refuse_idle_settings(stages, analysis, samples, settings)

    window = (
        ROOM_WINDOW_SECONDS if _suits_room_window(stages, analysis, samples, settings) else samples.window
    )
    assessment = assess(analysis, stems, samples)
    return Plan(
        tuple(stems),
        tuple(stages),
        window,
        echo=_stem_of_echo(stages, analysis),
        talkers=_count(analysis) if analysis.roster.counting else None,
        notes=tuple(doubts(analysis, stems, assessment)),
        assessment=assessment,
    )


def plan_for_stream(samples: Samples, settings: Settings) -> tuple[Plan, Analysis]:
    """Nothing is known of a stream beforehand, so it has no turns. With no sample, one voice is cleaned."""
    roster = make_roster(list(samples.bases) or [VOICE], settings)
    analysis = Analysis(roster, labels=(), voices=samples.voices)
    plan = make_plan(analysis, samples, settings)
    (stage,) = plan.stages
    voices = tuple(part for part in stage.parts if part.speaks)
    if stage.engine == "denoiser" and len(voices) > 1:
        # A stream's denoiser learns no phase, which several voices need. So they are factorised after it.
        noises = [part for part in stage.parts if not part.speaks]
        sampled = [part for part in noises if "sample" in part.bases]
        parts = (*sampled, Part(None, ("universal",)), *noises[len(sampled) :])
        background = Stage("denoiser", parts, "it goes on under the talkers")
        plan = replace(
            plan, stages=(replace(stage, engine="factorisation", parts=voices, background=background),)
        )
    return plan, analysis


def _count(analysis: Analysis) -> int:
    """How many talkers were found."""
    if analysis.conversation:
        return len(set(analysis.talkers))
    # If nobody is ever alone there are two at least, though they cannot be told apart.
    return 2 if analysis.spoken and analysis.trust_in_turns < 1 else 0


def _numbered_talkers(analysis: Analysis) -> int:
    """How many stems are called talker-1, talker-2 and so on."""
    roster = analysis.roster
    found = len(set(analysis.talkers) - {*roster.named, *roster.rest})
    if roster.counting and not analysis.conversation:
        found = min(_count(analysis) - len(roster.named), roster.most)
    return max(found, roster.least)


def _is_monologue(analysis: Analysis, stems: list[str]) -> bool:
    return len(analysis.talkers) == 1 and list(analysis.talkers) == analysis.people(stems)


def _weight_of_turns(analysis: Analysis, stems: list[str]) -> float:
    if not analysis.conversation:
        return 0
    # One expected talker who has all of the speech needs no turns.
    if _is_monologue(analysis, stems) and not analysis.roster.counting:
        return 0
    return analysis.long_enough * analysis.trust_in_turns


def _without_turns(stems: list[str], analysis: Analysis, samples: Samples, settings: Settings) -> Stage:
    roster, sampled = analysis.roster, _sampled(samples)
    rest = tuple(Part(name, ("free",), 0) for name in roster.rest)
    sources = [name for name in stems if not roster.is_catch_all(name)]
    if settings.components:
        return Stage("no-train", rest, "nothing is known of the sources")
    if roster.counting and not analysis.spoken and not roster.named:
        return Stage("even", (Part(rest[0].stem, (), 0),), "no speech was found, so all of it is left whole")
    if len(sources) == 1:
        return _one_against_the_rest(sources[0], analysis, samples)
    if len(sources) == len(sampled):
        if not settings.adapt:
            why = "adaptation is off"
        elif analysis.long_enough < 1:
            why = "it is brief"
        else:
            why = "no turns were found"
        return _throughout(sampled, rest, f"the samples are fitted to all of it, as {why}", settings)
    if len(sources) == len(sampled) + 1:
        parts = (*sampled, Part(sources[-1], ("universal",)))
        return _throughout(parts, rest, "the talker with no sample takes the speech that is left", settings)
    unknown = tuple(Part(name, ()) for name in analysis.people(stems))
    return Stage("even", unknown, "its talkers cannot be told apart, and a guess would make it worse")


def _one_against_the_rest(name: str, analysis: Analysis, samples: Samples) -> Stage:
    has_sample, wanted = bool(samples.bases), Part(name, (), analysis.voices.get(name, 1.0))
    # A voice's labelled stretches have the noise in them, so only a noise is learned from its labels.
    from_labels = not wanted.speaks and any(analysis.learned)
    wanted = wanted._replace(bases=_origins(sample=has_sample, recording=from_labels))
    # The catch-all gets the speech beside a noise's sample, and a second talker beside a voice's.
    second_talker = analysis.crowded if has_sample else 0
    speech = second_talker if wanted.speaks else 1.0
    rest = Part(analysis.roster.rest[0], ("universal", "free") if speech else ("free",), speech)
    return Stage("denoiser", (wanted, rest), "one source is wanted, against all else")


def _throughout(parts: tuple[Part, ...], rest: tuple[Part, ...], reason: str, settings: Settings) -> Stage:
    """The denoiser is for a voice against a background. Like sources need only the factorisation."""
    voices = sum(part.speaks for part in parts)
    if rest and not voices:
        rest = (Part(rest[0].stem, ("universal", "free")),)
    voice_and_noise = 0 < voices < len(parts) and settings.adapt and settings.model != "kameoka"
    return Stage("denoiser" if rest or voice_and_noise else "factorisation", (*parts, *rest), reason)


def _by_turns(stems: list[str], analysis: Analysis, samples: Samples, settings: Settings) -> Stage:
    roster, parts = analysis.roster, []
    for name, learned in zip(analysis.talkers, analysis.learned, strict=True):
        if len(analysis.talkers) == 1:
            parts.append(Part(name, ("universal",)))  # With nobody to overlap, no bases are needed.
        else:
            parts.append(Part(name, _origins(sample=name in samples.bases, recording=bool(learned))))
    return Stage(
        "diarization",
        tuple(parts),
        "the talkers take turns, so only their overlaps are factorised",
        background=_under_the_talkers(stems, analysis, samples, settings),
        pauses=roster.rest[0] if roster.counting else None,
    )


def _under_the_talkers(
    stems: list[str], analysis: Analysis, samples: Samples, settings: Settings
) -> Stage | None:
    """One talker's stem is cleaned, as it is with --talkers 1. Several are only if that was asked for."""
    roster = analysis.roster
    noises = [part for part in _sampled(samples) if not part.speaks]
    one_is_wanted = len(roster.named) == 1 and not roster.most
    is_cleaned = settings.other or one_is_wanted or (_is_monologue(analysis, stems) and not noises)
    if not (is_cleaned or noises):
        return None
    rest = [Part(name, ("free",), 0) for name in roster.rest if is_cleaned]
    return Stage("denoiser", (*noises, Part(None, ("universal",)), *rest), "it goes on under the talkers")


def _origins(*, sample: bool, recording: bool) -> tuple[Origin, ...]:
    if sample and recording:
        return "sample", "recording"
    if sample:
        return ("sample",)
    return ("recording",) if recording else ("universal",)


def _sampled(samples: Samples) -> tuple[Part, ...]:
    return tuple(Part(name, ("sample",), voice) for name, voice in samples.voices.items())


def _is_corrected(stage: Stage, settings: Settings) -> bool:
    """The corrector was fitted on voices under the default model. The papers' methods stay their own."""
    is_default = settings.model == "cmf" and settings.resynthesis == "mixture"
    voices = sum(part.speaks and bool(part.bases) for part in stage.parts)
    return settings.correction and is_default and voices > 1


def _stem_of_echo(stages: list[Stage], analysis: Analysis) -> str | None:
    """The catch-all, unless that has the speech beside a noise's sample."""
    echo, parts = analysis.roster.echo, stages[0].parts
    if echo and any(part.stem == echo and part.speaks for part in parts):
        return next((part.stem for part in parts if not part.speaks), echo)
    return echo


def _suits_room_window(stages: list[Stage], analysis: Analysis, samples: Samples, settings: Settings) -> bool:
    """Only copied bases can be laid out for another window, and the denoiser's network has its own."""
    if not analysis.reverberant or samples.window != WINDOW or settings.hop:
        return False
    denoises = any(stage.engine == "denoiser" or stage.background for stage in stages)
    return not denoises and all(bases.method == "copy" for bases in samples.bases.values())


def _refuse_idle_settings(
    stages: list[Stage], analysis: Analysis, samples: Samples, settings: Settings
) -> None:
    if settings.talkers == 1 and not (samples.bases or analysis.labels) and settings.of_factorisation:
        raise CmfsepError(
            f"{settings.of_factorisation[0]} is about the factorisation, "
            "and one talker with no sample needs none"
        )
    copies_sample = any(bases.method == "copy" for bases in samples.bases.values())
    copies_recording = any("recording" in part.bases for stage in stages for part in stage.parts)
    if settings.literal and not (copies_sample or copies_recording) and analysis.roster.most < 2:
        raise CmfsepError("literal is about copied bases, and there are none or all factorised; leave it out")
