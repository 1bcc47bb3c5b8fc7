"""Analysis: the facts about a recording and its hints that the plan is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from cmfsep.audio.recording import Recording
from cmfsep.bases.stored import Bases
from cmfsep.diarization.frames import RATE
from cmfsep.diarization.pipeline import Conversation, Known, diarize, labelled_audio
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.statistics import Statistics, measure
from cmfsep.progress import Progress, part_of
from cmfsep.separation.enrolment import from_audio
from cmfsep.separation.samples import Samples
from cmfsep.settings import MAX_TALKERS, Settings, stem_names
from cmfsep.turns import Turn

BRIEF, AMPLE = 10, 20  # seconds. A brief recording has less to teach than samples know already.


@dataclass(frozen=True)
class Analysis:
    """names: of the stems. people: those less the catch-all, though bases may be a noise's.

    gating: from 0 to 1, how far turns are to be trusted over the samples alone.
    learned: by name, bases that were copied from the recording.
    """

    statistics: Statistics
    names: list[str]
    people: list[str]
    labels: Sequence[Turn]
    gating: float
    conversation: Conversation | None
    learned: Mapping[str, Bases]


def analyse(
    mixture: Recording, labels: Sequence[Turn], samples: Samples, settings: Settings, progress: Progress
) -> Analysis:
    names = stem_names(list(samples.bases), settings, [turn.name for turn in labels])
    people = names[: settings.talkers or len({*samples.bases, *(turn.name for turn in labels)})]
    statistics, gating = measure(mixture, part_of(progress, 0, 0.1)), 1.0
    if len(people) == len(samples.bases) and not labels:
        gating = float(ramp(mixture.length / mixture.rate, BRIEF, AMPLE)) * settings.adapt
    # Beside a lone talker's labels, a second voice is sought for the catch-all.
    talkers = names if labels and not settings.other else people
    analysis = Analysis(statistics, names, people, labels, gating, None, {})
    if gating and 1 < len(talkers) <= MAX_TALKERS:
        known = Known(talkers, labels, samples.bases, samples.coarse_fit(len(talkers) > len(samples.bases)))
        found = diarize(
            mixture, statistics, known, settings.effort, samples.threads, part_of(progress, 0.1, 1)
        )
        if found and not (found.doubtful and len(people) == 1):
            solos = zip(found.names, found.solos, strict=True)
            learned = {name: bases for name, x in solos if (bases := from_audio(x, RATE, samples.window))}
            return replace(analysis, conversation=replace(found, solos=[]), learned=learned)
    if len(people) == 1 and labels:
        bases = from_audio(labelled_audio(mixture, statistics, labels), RATE, samples.window)
        return replace(analysis, learned={people[0]: bases} if bases else {})
    return analysis
