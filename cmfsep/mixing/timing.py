"""Who speaks next in a conversation, and when, so that a chosen share of the speech overlaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmfsep.errors import CmfsepError
from cmfsep.mixing.cutting import Utterance

DEFAULT_OVERLAP = 0.2  # This share of the speech overlaps, or half of the most that can if that is less.
GAP_SECONDS = (0.1, 0.5)  # Without haste, the gap before a turn is drawn from this range.
MAX_HASTE = 1e4  # At this haste, no talker waits for another.
OVERLAP_TOLERANCE = 0.002  # An overlap that exceeds the most possible by only this share is not refused.


class PendingTurn(NamedTuple):
    """A turn that has no time yet. It will start `gap` − haste × `lead` samples after the earlier speech."""

    talker: int
    utterance: Utterance
    gap: float
    lead: float


class Placed(NamedTuple):
    talker: int
    utterance: Utterance
    first: int  # The utterance begins at this sample of the conversation.

    @property
    def speech(self) -> tuple[int, int]:
        return self.first + self.utterance.start, self.first + self.utterance.stop


def arrange(
    utterances: Sequence[Sequence[Utterance]], rate: int, overlap: float | None, random: np.random.Generator
) -> list[Placed]:
    """Place each talker's utterances, in their order. One number, the haste, sets how early all come in."""
    pending = [
        PendingTurn(
            talker, utterance, rate * random.uniform(*GAP_SECONDS), rate * random.uniform(0.2, 1) ** 3
        )
        for talker, utterance in _order(utterances, random)
    ]
    most = overlap_share(_place(pending, MAX_HASTE))
    if overlap is None:
        overlap = min(DEFAULT_OVERLAP, most / 2)
    if overlap > most + OVERLAP_TOLERANCE:
        raise CmfsepError(
            f"the overlap is {overlap:g}, but these talkers' speech allows only {int(100 * most) / 100:g}; "
            "ask for less, or give the talkers more equal amounts of speech"
        )
    if overlap == 0:
        return _place(pending, 0)
    # Bisection finds the least haste that gives this overlap.
    low, high = 0.0, MAX_HASTE
    while high - low > 1e-5:
        middle = (low + high) / 2
        if overlap_share(_place(pending, middle)) < overlap:
            low = middle
        else:
            high = middle
    return _place(pending, high)


def overlap_share(turns: Sequence[Placed]) -> float:
    """The time in which two or more speak, over the time in which anyone does."""
    times = np.ravel([turn.speech for turn in turns])
    order = np.argsort(times, kind="stable")
    changes = np.tile([1, -1], len(turns))  # Each start adds a talker, and each stop takes one away.
    speaking, lengths = np.cumsum(changes[order])[:-1], np.diff(times[order])
    return float(lengths[speaking > 1].sum() / lengths[speaking > 0].sum())


def _order(
    utterances: Sequence[Sequence[Utterance]], random: np.random.Generator
) -> list[tuple[int, Utterance]]:
    """Whoever has said the least of their part goes next, so that all are heard until the end.

    First each speaks once, in the order given. Then chance plays a part, and the last talker holds back.
    """
    counts = np.array([len(own) for own in utterances])
    order, said = list(range(len(utterances))), np.ones(len(utterances))
    while (said < counts).any():
        due = said + random.uniform(-0.4, 0.4, len(said))
        due[order[-1]] += 1
        order.append(int(np.where(said < counts, due / counts, np.inf).argmin()))
        said[order[-1]] += 1
    remaining = [iter(own) for own in utterances]
    return [(talker, next(remaining[talker])) for talker in order]


def _place(pending: Sequence[PendingTurn], haste: float) -> list[Placed]:
    placed = []
    talker_ends: dict[int, int] = {}  # No talker may start before their own last utterance has ended.
    speech_end = 0
    for talker, utterance, gap, lead in pending:
        wanted = round(speech_end + gap - haste * lead) - utterance.start
        first = max(wanted, talker_ends.get(talker, 0))
        placed.append(Placed(talker, utterance, first))
        talker_ends[talker] = first + utterance.length
        speech_end = max(speech_end, first + utterance.stop)
    return placed
