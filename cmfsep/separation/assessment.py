"""The probabilities that a separation reports: of the whole, of each turn, and of each sample's match."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cmfsep.diarization.confidence import result_confidence, turn_confidence
from cmfsep.separation.analysis import Analysis
from cmfsep.separation.samples import Samples
from cmfsep.turns import Turn

DIGITS = 3  # A probability is rounded to so many, which is more than its calibration can vouch for.


class SampleMatch(NamedTuple):
    """stem: that of the talker who is most like the sample. probability: that they are its owner."""

    stem: str
    probability: float


@dataclass(frozen=True)
class Assessment:
    """of_talkers: the probability that the talkers were told apart, whatever they are called.

    confidence: that they were, and that each name is its owner's. Both are None if no talkers were sought.
    """

    of_talkers: float | None = None
    confidence: float | None = None
    matches: dict[str, SampleMatch] = field(default_factory=dict)


def assess(analysis: Analysis, stems: list[str], samples: Samples) -> Assessment:
    talk, needs_turns = analysis.conversation, analysis.needs_turns(stems)
    if not talk:
        # One talker with no sample takes the speech that the samples leave. Two or more are not separated.
        unsampled = [name for name in analysis.people(stems) if name not in samples.bases]
        return Assessment(0.0, 0.0) if len(unsampled) > 1 else Assessment()
    # Factorised bases are only ranked, which gives no probability.
    matches = {
        name: SampleMatch(analysis.talkers[match.talker], round(match.probability, DIGITS))
        for name, match in talk.matches.items()
        if samples.embedded[name].speech
    }
    if not needs_turns and analysis.long_enough * analysis.trust_in_turns <= 0.5:
        return Assessment(matches=matches)  # The samples make most of the stems, and the turns little.
    of_talkers = result_confidence(talk.evidence)
    if needs_turns:
        of_talkers *= analysis.trust_in_turns
    confidence = of_talkers
    for name, match in matches.items():
        confidence *= match.probability if match.stem == name else 1 - match.probability
    return Assessment(round(of_talkers, DIGITS), round(confidence, DIGITS), matches)


def rated_turns(analysis: Analysis, duration: float) -> list[tuple[Turn, float]]:
    """The turns of those with a stem of their own, by start, each with the probability that it is right."""
    if not (talk := analysis.conversation):
        return []
    rated = []
    for talker, (name, spans) in enumerate(zip(analysis.talkers, talk.activity.turns, strict=True)):
        for start, end in spans:
            if name not in analysis.roster.rest and start < duration:
                confidence = turn_confidence(talk.evidence, talker, start, end)
                rated.append((Turn(start, min(end, duration), name), round(confidence, DIGITS)))
    return sorted(rated)
