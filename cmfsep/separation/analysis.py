"""Analysis: the facts about a recording and its hints that the plan is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cmfsep.audio.recording import Recording
from cmfsep.bases.stored import Bases
from cmfsep.diarization.counting import DISTINCT
from cmfsep.diarization.frames import RATE
from cmfsep.diarization.pipeline import Conversation, Hints, diarize, labelled_audio
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.statistics import Statistics
from cmfsep.progress import Progress
from cmfsep.roster import Roster, make_roster
from cmfsep.separation.enrolment import from_audio, hear_sample
from cmfsep.separation.samples import Samples
from cmfsep.settings import MAX_TALKERS, Settings
from cmfsep.turns import Turn

BRIEF, AMPLE = 10, 20  # seconds. A brief recording has less to teach than samples know already.
# Shares of the speech in which someone is alone. Between these:
LONE = 0.2, 0.45  # there comes to be enough to learn from
SAMPLED = 0.35, 0.55  # the turns come to do better than a sample of everyone does without them
ABSENT = 0.85, 0.97  # one whom no turn was found for is away, and not always talking under the other
OVERLAID = 0.42, 0.25  # a second talker comes to be heard over the first


@dataclass(frozen=True)
class Analysis:
    """voices: how surely each named source is one.

    long_enough: from 0 to 1, whether the recording has more to teach than its samples know already.
    trust_in_turns: from 0 to 1, whether its talkers are alone often enough to find their turns.
    crowded: from 0 to 1, whether a second voice is often over the first.
    spoken: whether there is speech enough for a talker.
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
    roster = make_roster(list(samples.bases), settings, [turn.name for turn in labels])
    analysis = Analysis(roster, labels, dict.fromkeys(roster.named, 1.0) | samples.voices)
    if labels and len(roster.named) == 1 and not roster.most:
        sample = from_audio(labelled_audio(mixture, statistics, labels), RATE, samples.window)
        analysis = replace(analysis, learned=[sample])
        if sample and not (samples.bases or settings.talkers):  # it may mark a noise
            analysis = replace(analysis, voices={roster.named[0]: hear_sample(sample, samples.threads)[1]})
    named = [name for name, voice in analysis.voices.items() if voice > 0.5]
    if not (labels or roster.most):
        analysis = replace(analysis, long_enough=float(ramp(mixture.length / mixture.rate, BRIEF, AMPLE)))
    # However brief it is, a lone sample's recording is scanned for a second voice.
    wanted = settings.adapt and (analysis.long_enough or len(roster.named) == 1)
    if not (wanted and 0 < len(named) + roster.most <= MAX_TALKERS):
        return analysis

    # Beside named talkers, strangers can go to the catch-all.
    room = roster.most or (MAX_TALKERS - len(named)) * bool(named and roster.rest and analysis.long_enough)
    sampled = [name for name in named if name in samples.bases]
    enrolled = len(sampled) > 1 and not (roster.most or labels)
    hints = Hints(
        [turn for turn in labels if turn.name in named],
        {name: samples.heard(name)[0] for name in sampled},
        least=len(named) + roster.least if roster.least or not roster.counting else 1,
        most=len(named) + room,
        room=room,
        expected=not roster.counting,
        least_solo_fraction=SAMPLED[0] if enrolled else LONE[0] if roster.most < 2 else 0,
        fit=partial(samples.coarse_fit, sampled),
    )
    solo_fraction, spoken, talk = diarize(
        mixture, statistics, hints, settings.effort, samples.threads, progress
    )
    trust = 1.0 if labels else _trust_in_turns(solo_fraction, talk, enrolled=enrolled)
    analysis = replace(
        analysis, trust_in_turns=trust, spoken=spoken, crowded=float(ramp(solo_fraction, *OVERLAID))
    )
    if not (talk and trust):
        return analysis
    numbered = iter(roster.numbered(roster.most))
    talkers = [name or next(numbered, None) or roster.rest[0] for name in talk.names]
    learned = [from_audio(audio, RATE, samples.window) for audio in talk.solos]
    return replace(analysis, conversation=replace(talk, solos=[]), talkers=talkers, learned=learned)


def _trust_in_turns(solo_fraction: float, talk: Conversation | None, *, enrolled: bool) -> float:
    """enrolled: whether everyone has a sample."""
    if enrolled:
        return float(ramp(solo_fraction, *(ABSENT if talk and len(talk.names) == 1 else SAMPLED)))
    trust = float(ramp(solo_fraction, *LONE))
    if talk and len(talk.names) > 1:
        # A few voices close behind the talkers count as overlaps. Two who really talk at once give clusters
        # that are alike, since each has both in it, so distinct clusters show that turns are taken.
        trust = max(trust, float(ramp(talk.evidence.distinctness.min(), 0, DISTINCT)))
    return trust
