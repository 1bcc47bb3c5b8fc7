"""What a user should be told of a result: first what is probably wrong, and then what to do."""

from collections.abc import Iterator

from cmfsep.diarization.counting import needed_distinctness
from cmfsep.diarization.pipeline import Conversation
from cmfsep.separation.analysis import Analysis
from cmfsep.separation.assessment import Assessment

DOUBTFUL = 0.55  # A result that is less likely than this to be right comes with a message.
DOUBTFUL_NAME = 0.75  # So does a name that is less likely than this, as people quote by it.
POSSIBLE = 0.2  # A talker who is a sample's owner with this probability is worth listening to.
NEAR_LOG_ODDS = 1.5  # A count that was decided by less than this, about four to one, is the likely fault.


def doubts(analysis: Analysis, stems: list[str], assessment: Assessment) -> Iterator[str]:
    talk, needs_turns = analysis.conversation, analysis.needs_turns(stems)
    is_alone = len(analysis.talkers) == len(analysis.people(stems)) == 1
    if not talk and not analysis.spoken:
        if needs_turns or analysis.roster.counting:
            yield "is not separated into talkers, as too little speech was found in it"
    elif needs_turns and analysis.trust_in_turns < 1:
        yield "is probably not separated, as its talkers are seldom alone; give a sample of each with -b"
    elif analysis.roster.counting and is_alone and analysis.crowded == 1:
        yield (
            f"{analysis.talkers[0]} may hold two people, as voices are heard at once in most of it; "
            "if so, give a sample of each with -b"
        )
    elif talk and assessment.of_talkers is not None:
        fault = _likeliest_fault(talk, analysis)
        if fault and assessment.of_talkers < DOUBTFUL:
            yield f"is only {max(assessment.of_talkers, 0.01):.0%} likely to be right: {fault}"
    if talk and assessment.confidence is not None:
        yield from _doubts_of_names(analysis, stems, assessment)


def _likeliest_fault(talk: Conversation, analysis: Analysis) -> str | None:
    """With its remedy. None if it lies among strangers in the catch-all, or there is nobody to mix up."""
    stems, distinctness, rest = analysis.talkers, talk.evidence.distinctness, analysis.roster.rest
    first, second = (stems[n] for n in divmod(int(distinctness.argmin()), len(stems)))
    # By how many log-odds the count avoided being one fewer, and one more.
    from_fewer = distinctness.min() - needed_distinctness(len(stems))
    from_more = needed_distinctness(len(stems) + 1) - talk.evidence.rival

    # Labels fix the count unless --talkers is given, so the advice is always to label everyone.
    label = "label a few seconds of every talker"
    if talk.divisible is not None and (from_more < min(from_fewer, NEAR_LOG_ODDS) or len(stems) == 1):
        if stems[talk.divisible] in rest:
            return None
        # Counting is advised only if cmfsep, left to itself, would have found more talkers.
        remedy = "try --talkers auto" if from_more < 0 else f"if you hear two in it, {label}"
        return f"{stems[talk.divisible]} may hold two people; {remedy}"
    if first == second:
        return None
    if from_fewer >= NEAR_LOG_ODDS:
        return f"some speech may be in the wrong stem; listen, and if it is, {label}"
    if {first, second} <= {turn.name for turn in analysis.labels}:
        return f"{first} and {second} may be mixed up, as they sound alike; check their labels"
    if analysis.roster.most:
        label += ", or if they are one person give --talkers one fewer"
    return f"{first} and {second} may be mixed up, as they sound alike; {label}"


def _doubts_of_names(analysis: Analysis, stems: list[str], assessment: Assessment) -> Iterator[str]:
    empty = [name for name in analysis.people(stems) if name not in analysis.talkers]
    for name, (stem, probability) in assessment.matches.items():
        if stem == name and probability < DOUBTFUL_NAME:
            remedy = "rename it" if analysis.roster.counting else "try --talkers auto"
            yield (
                f"{name} may be someone else, as the voice is only {max(probability, 0.01):.0%} likely to be "
                f"its sample's; listen, and if it is not, {remedy}"
            )
        elif stem != name and probability > POSSIBLE and stem not in analysis.roster.rest:
            empty.remove(name)
            yield (
                f"{name} is empty, but {stem} is {probability:.0%} likely to hold that voice; "
                "listen, and if it does, rename it"
            )
    if empty:
        yield (
            f"{', '.join(empty)} {'is' if len(empty) == 1 else 'are'} empty, as no such voice was heard; "
            "if they do speak, label a few seconds of each"
        )
