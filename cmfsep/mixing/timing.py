"""Who speaks next in a conversation, and when, so that a chosen share of the speech overlaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cmfsep.errors import CmfsepError
from cmfsep.mixing.cutting import Piece

OVERLAP = 0.2  # by default, or half of what the talkers' speech allows if that is less
GAP_SECONDS = (0.1, 0.5)  # between two turns when nobody is in a hurry
MOST_HASTE = 1e4  # at which nobody waits for anyone
TOLERANCE = 0.002


class Cue(NamedTuple):
    """A turn before it has a time. It waits `gap` samples for the others, less haste × `lead`."""

    talker: int
    piece: Piece
    gap: float
    lead: float


class Placed(NamedTuple):
    talker: int
    piece: Piece
    first: int  # the sample of the conversation at which the piece begins

    @property
    def speech(self) -> tuple[int, int]:
        return self.first + self.piece.start, self.first + self.piece.stop


def arrange(
    pieces: Sequence[Sequence[Piece]], rate: int, overlap: float | None, random: np.random.Generator
) -> list[Placed]:
    """Place each talker's pieces, in their order. One number, the haste, sets how early all come in."""
    cues = [
        Cue(talker, piece, rate * random.uniform(*GAP_SECONDS), rate * random.uniform(0.2, 1) ** 3)
        for talker, piece in _order(pieces, random)
    ]
    most = overlap_share(_place(cues, MOST_HASTE))
    if overlap is None:
        overlap = min(OVERLAP, most / 2)
    if overlap > most + TOLERANCE:
        raise CmfsepError(
            f"the overlap is {overlap:g}, but these talkers' speech allows only {int(100 * most) / 100:g}; "
            "ask for less, or give the talkers more equal amounts of speech"
        )
    low, high = 0.0, MOST_HASTE if overlap else 0.0
    while high - low > 1e-5:
        middle = (low + high) / 2
        low, high = (middle, high) if overlap_share(_place(cues, middle)) < overlap else (low, middle)
    return _place(cues, high)


def overlap_share(turns: Sequence[Placed]) -> float:
    """The time in which two or more speak, over the time in which anyone does."""
    times = np.ravel([turn.speech for turn in turns])
    order = np.argsort(times, kind="stable")
    speaking, lengths = np.cumsum(np.tile([1, -1], len(turns))[order])[:-1], np.diff(times[order])
    return float(lengths[speaking > 1].sum() / lengths[speaking > 0].sum())


def _order(pieces: Sequence[Sequence[Piece]], random: np.random.Generator) -> list[tuple[int, Piece]]:
    """Whoever has said the least of their part goes next, so that all are heard until the end.

    Everyone opens once, in the order given. After that chance counts too, and who has just spoken holds back.
    """
    counts = np.array([len(own) for own in pieces])
    order, said = list(range(len(pieces))), np.ones(len(pieces))
    while (said < counts).any():
        due = said + random.uniform(-0.4, 0.4, len(said))
        due[order[-1]] += 1
        order.append(int(np.where(said < counts, due / counts, np.inf).argmin()))
        said[order[-1]] += 1
    remaining = [iter(own) for own in pieces]
    return [(talker, next(remaining[talker])) for talker in order]


def _place(cues: Sequence[Cue], haste: float) -> list[Placed]:
    placed: list[Placed] = []
    free: dict[int, int] = {}  # where each talker's last piece ends
    quiet = 0  # where all speech so far has ended
    for talker, piece, gap, lead in cues:
        wanted = round(quiet + gap - haste * lead) - piece.start
        placed.append(Placed(talker, piece, max(wanted, free.get(talker, 0))))
        free[talker] = placed[-1].first + piece.length
        quiet = max(quiet, placed[-1].speech[1])
    return placed
