"""Analysis: the facts about a recording and its hints that the plan is made from."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial

from cmfsep.audio.recording import Recording
from cmfsep.bases.stored import Bases
from cmfsep.diarization.counting import DISTINCT
from cmfsep.diarization.frames import RATE
from cmfsep.diarization.pipeline import Conversation, Diarization, Hints, diarize, labelled_audio
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.statistics import Statistics
from cmfsep.progress import Progress
from cmfsep.roster import Roster, make_roster
from cmfsep.separation.enrolment import embed_sample, from_audio
from cmfsep.separation.samples import Samples
from cmfsep.settings import MAX_TALKERS, Settings
from cmfsep.turns import Turn

# Each pair below is the start and the end of a ramp, so that no small change of a recording flips its route.

# Over these lengths, a recording comes to have more to teach than its samples know already.
LONG_ENOUGH_SECONDS = 10, 20
# Over these solo fractions, the talkers come to be alone often enough to learn their voices from.
ENOUGH_SOLOS = 0.2, 0.45
# If everyone has a sample, turns need these solo fractions to do better than the samples alone.
ENOUGH_SOLOS_BESIDE_SAMPLES = 0.35, 0.55
# A sampled talker for whom no turn was found may always talk under another. These solo fractions rule it out.
ENOUGH_SOLOS_FOR_ABSENCE = 0.85, 0.97
# As the solo fraction falls over this range, a second talker comes to be heard over the first.
CROWDED_SOLOS = 0.42, 0.25


@dataclass(frozen=True)
class Analysis:
    """voices: how surely each named source is one.

    long_enough: from 0 to 1, whether the recording has more to teach than its samples know already.
    trust_in_turns: from 0 to 1, whether its talkers are alone often enough to find their turns.
    crowded: from 0 to 1, whether a second voice is often over the first.
    spoken: whether there is speech enough for a talker.
    reverberant: whether the talkers are in a room with an echo, by the recording or else by their samples.
    talkers: the stem of each of the conversation's.
    learned: for each of those, or for a lone label, bases copied from the recording.
    """

    roster: Roster
    labels: Sequence[Turn]
    voices: Mapping[str, float]
    long_enough: float = 1.0
    trust_in_turns: float = 1.0
    crowded: float = 0.0
    spoken: bool = True
    reverberant: bool = False
    conversation: Conversation | None = None
    talkers: Sequence[str] = ()
    learned: Sequence[Bases | None] = ()

    def people(self, stems: Sequence[str]) -> list[str]:
        """Those of the stems that are each meant for one voice."""
        return [
            name for name in stems if not self.roster.is_catch_all(name) and self.voices.get(name, 1) > 0.5
        ]

    def needs_turns(self, stems: Sequence[str]) -> bool:
        """Whether there are several people, some of whom have no sample to be separated by."""
        return len(self.people(stems)) > 1 and bool(self.roster.most or self.labels)


def analyse(
    mixture: Recording,
    statistics: Statistics,
    labels: Sequence[Turn],
    samples: Samples,
    settings: Settings,
    progress: Progress,
) -> Analysis:
    analysis = _from_hints(mixture, statistics, labels, samples, settings)
    roster, named = analysis.roster, [name for name, voice in analysis.voices.items() if voice > 0.5]
    # However brief it is, a lone sample's recording is scanned for a second voice.
    is_worth_scanning = analysis.long_enough > 0 or len(roster.named) == 1
    if not (settings.adapt and is_worth_scanning and 0 < len(named) + roster.most <= MAX_TALKERS):
        return analysis

    hints = _diarization_hints(analysis, named, samples)
    diarization = diarize(mixture, statistics, hints, settings.effort, samples.threads, progress)
    analysis = replace(
        analysis,
        trust_in_turns=_trust_in_turns(diarization, analysis, hints.samples),
        spoken=diarization.spoken,
        crowded=float(ramp(diarization.solo_fraction, *CROWDED_SOLOS)),
    )
    talk = diarization.talk
    if not (talk and analysis.trust_in_turns):
        return analysis
    numbered = iter(roster.numbered(roster.most))
    talkers = [name or next(numbered, None) or roster.rest[0] for name in talk.names]
    learned = [from_audio(audio, RATE, samples.window) for audio in talk.solos]
    return replace(
        analysis,
        reverberant=talk.reverberant,
        conversation=replace(talk, solos=[]),
        talkers=talkers,
        learned=learned,
    )


def _from_hints(
    mixture: Recording, statistics: Statistics, labels: Sequence[Turn], samples: Samples, settings: Settings
) -> Analysis:
    """What is known before any talkers are sought."""
    roster = make_roster(list(samples.bases), settings, [turn.name for turn in labels])
    voices = dict.fromkeys(roster.named, 1.0) | samples.voices
    analysis = Analysis(roster, labels, voices, reverberant=settings.adapt and samples.reverberant)
    if roster.most:
        return analysis
    if not labels:
        return replace(analysis, long_enough=float(ramp(mixture.length / mixture.rate, *LONG_ENOUGH_SECONDS)))
    if len(roster.named) > 1:
        return analysis
    # Labels of a single name serve as a sample, and they may mark a noise as well as a voice.
    sample = from_audio(labelled_audio(mixture, statistics, labels), RATE, samples.window)
    if sample and not (samples.bases or settings.talkers):
        analysis = replace(analysis, voices={roster.named[0]: embed_sample(sample).voice})
    return replace(analysis, learned=[sample])


def _diarization_hints(analysis: Analysis, named: list[str], samples: Samples) -> Hints:
    """named: the sources with a sample or labels that are voices."""
    roster, sampled = analysis.roster, [name for name in named if name in samples.bases]
    strangers = roster.most
    if not strangers and named and roster.rest and analysis.long_enough:
        # Beside named talkers, any number of strangers can go to the catch-all.
        strangers = MAX_TALKERS - len(named)

    if _is_everyone_sampled(analysis, sampled):
        least_solo_fraction = ENOUGH_SOLOS_BESIDE_SAMPLES[0]
    elif roster.most < 2:
        least_solo_fraction = ENOUGH_SOLOS[0]
    else:
        # Several talkers with no sample can be told apart by nothing but their turns.
        least_solo_fraction = 0

    return Hints(
        [turn for turn in analysis.labels if turn.name in named],
        {name: samples.embedded[name].speech for name in sampled},
        least=1 if roster.counting and not roster.least else len(named) + roster.least,
        most=len(named) + strangers,
        strangers=strangers,
        expected=not roster.counting,
        least_solo_fraction=least_solo_fraction,
        fit=partial(samples.coarse_fit, sampled),
    )


def _is_everyone_sampled(analysis: Analysis, sampled: Sized) -> bool:
    return len(sampled) > 1 and not analysis.roster.most and not analysis.labels


def _trust_in_turns(diarization: Diarization, analysis: Analysis, sampled: Sized) -> float:
    solo_fraction, _, talk = diarization
    if analysis.labels:
        return 1
    if _is_everyone_sampled(analysis, sampled):
        needed = ENOUGH_SOLOS_FOR_ABSENCE if talk and len(talk.names) == 1 else ENOUGH_SOLOS_BESIDE_SAMPLES
        return float(ramp(solo_fraction, *needed))
    trust = float(ramp(solo_fraction, *ENOUGH_SOLOS))
    if talk and len(talk.names) > 1:
        # A few voices close behind the talkers count as overlaps. Two who really talk at once give clusters
        # that are alike, since each has both in it, so distinct clusters show that turns are taken.
        trust = max(trust, float(ramp(talk.evidence.distinctness.min(), 0, DISTINCT)))
    return trust
