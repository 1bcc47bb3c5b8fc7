"""What a user should be told of a result: first what is probably wrong, and then what to do."""

from collections.abc import Iterator
from itertools import combinations

from cmfsep.separation.analysis import Analysis

ALIKE = -1.0  # log-odds of two people, under which their stems are often mixed up
# Log-odds that a voice is its sample's, under which that is doubted: for a lone sample, and among several.
STRANGER = -0.5, -3.0


def doubts(analysis: Analysis, stems: list[str]) -> Iterator[str]:
    roster, talk, talkers = analysis.roster, analysis.conversation, analysis.talkers
    people = [name for name in stems if name not in roster.rest and analysis.voices.get(name, 1) > 0.5]
    unsampled = len(people) > 1 and (roster.most or analysis.labels)
    if analysis.lone < 1 and unsampled:
        yield "is probably not separated, as its talkers are seldom alone; give a sample of each with -b"
    elif not talk and analysis.speech and (unsampled or roster.counting):
        yield "is not separated into talkers, as no speech was found in it"
    if not talk:
        return
    if roster.counting and len(people) == len(talkers) == 1 and analysis.crowded == 1:
        yield (
            f"{talkers[0]} may hold two people, as voices are heard at once in most of it; "
            "if so, give a sample of each with -b"
        )
    pairs = [
        (talk.distinctness[a, b], talkers[a], talkers[b]) for a, b in combinations(range(len(talkers)), 2)
    ]
    for score, first, second in pairs:
        if score < ALIKE and first != second:
            remedy = (
                "check their labels" if {first, second} <= {turn.name for turn in analysis.labels} else None
            )
            yield (
                f"{first} and {second} may be mixed up, as they sound alike; "
                + (remedy or "label a few seconds of each, or if they are one person count one talker fewer")
            )
    if talk.surplus:
        count = len({*talkers}) + talk.surplus
        yield f"a stem may hold two people, as there seem to be {count} voices; try --talkers {count}"
    for name, match in zip(talkers, talk.matches, strict=True):
        if match < STRANGER[len(roster.named) > 1]:
            yield f"{name} may be someone else, as the voice is unlike its sample; try --talkers auto"
    silent = [name for name in people if name not in talkers]
    if silent and (unsampled or analysis.ample * analysis.lone > 0.5):  # or else the samples fill their stems
        yield (
            f"{', '.join(silent)} {'is' if len(silent) == 1 else 'are'} empty, as no such voice was heard; "
            "if they do speak, label a few seconds of each"
        )
