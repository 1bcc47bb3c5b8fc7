"""Time-delay tracking between two tracks: the jumps of a recorder that pauses, and the echo of a call.

GCC-PHAT gives the offset of many short probes. Each is the sum of the clocks' offset, their drift, and the
delay of whoever speaks. A jump moves every talker's offset for good; an echo is one talker's, and comes back
with their every turn. Times here are in samples of a fingerprint.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cmfsep.debleeding.synchronisation import (
    PIECE,
    RATE,
    STEP,
    Fingerprint,
    Floats,
    gcc_phat,
    liveliest,
    phrase_offsets,
)

PROBES = 400  # at most
WIDE = 4 * PIECE  # of the other track, in which a probe is sought
HEARD = 60  # times chance: the squared GCC-PHAT from which a probe is found
JUMP = 0.02 * RATE  # less is sound crossing a room
LONGEST_ECHO = 0.7 * RATE
SIDES = 1.0  # nepers between the tracks' ratio of levels for one talker and for another
EARLIEST = 0.002 * RATE  # Bleed may seem to come this much before its source, through a microphone's filter.
LOUD = 0.98  # The quantile of a track's levels that is its own talker's.
AGREEING = 0.85  # of the probes must fit an explanation, as a few are of two voices at once.
BLOCK = 512  # in which a jump is located


class Gap(NamedTuple):
    """A track lacks so many seconds at this time of its own."""

    time: float
    seconds: float


class Probes(NamedTuple):
    """places: in the track. offsets: to the same sound in the other. theirs: if it is the other's talker.

    delay: what their talker's offset has more. drift: the offsets' slope.
    """

    places: Floats
    offsets: Floats
    theirs: Floats
    delay: float = 0
    drift: float = 0

    @property
    def clock(self) -> Floats:
        """The offsets with neither delay nor drift."""
        return self.offsets - self.delay * (self.theirs - 0.5) - self.drift * self.places


def probe(track: Fingerprint, other: Fingerprint, guess: float | None) -> Probes:
    """guess: the offset at the track's start, if there is one."""
    count = int(np.clip(track.length // PIECE, 1, PROBES))
    places = liveliest(track, np.linspace(0, track.length, count + 1).astype(int))
    times, anchors, _ = phrase_offsets(track.changes, other.changes)
    spread = places[np.abs(places[:, None] - times * RATE).argmin(axis=0)]
    if guess is None and not any(
        _find(track, other, a, b * RATE) for a, b in zip(spread, anchors, strict=True)
    ):
        places = places[:0]
    rows: list[tuple[int, int, float]] = []
    for place in places:
        # The guess first, or one probe that found a repeat of its sound would lead all the rest there.
        tried: list[float] = []
        known = ([] if guess is None else [guess]) + [row[1] for row in rows[-1:]]
        for offset in [*known, *anchors[np.abs(times * RATE - place).argsort()[:3]] * RATE]:
            fresh = all(abs(offset - old) > PIECE for old in tried)
            if fresh and (found := _find(track, other, place, offset)):
                rows.append((place, found[0], other.level(place + found[0]) - track.level(place)))
                break
            tried.append(offset)
    table = np.array(rows, float).reshape(-1, 3)
    return _explained(*table[_in_order(table[:, 0] + table[:, 1])].T)


def _in_order(times: Floats) -> list[int]:
    """The most probes whose times run forward in the other track too. The rest found a sound's repeat."""
    chains: list[list[int]] = []
    for time in times:
        before = (chain for chain in chains if times[chain[-1]] < time + 2 * LONGEST_ECHO)
        chains.append([*max(before, key=len, default=[]), len(chains)])
    return max(chains, key=len, default=[])


def _find(track: Fingerprint, other: Fingerprint, place: int, offset: float) -> tuple[int] | None:
    first = round(place + offset) - (WIDE - PIECE) // 2
    ours, theirs = np.pad(track.piece(place), (0, WIDE - PIECE)), other.piece(first, WIDE)
    fits = gcc_phat(ours, theirs)[: WIDE - PIECE]
    return (first + int(fits.argmax()) - place,) if fits.max() > HEARD else None


def _explained(places: Floats, offsets: Floats, ratios: Floats) -> Probes:
    """By medians over neighbouring probes, few of which have a jump between them."""
    if len(places) < 3:
        return Probes(places, offsets, 0 * ratios)
    low, high = np.quantile(ratios, [0.05, 0.95])
    theirs = 1.0 * (ratios > (low + high) / 2) * (high - low > SIDES)
    steps, sides, lapses = np.diff(offsets), np.diff(theirs), np.diff(places)
    level = (sides == 0) & (np.abs(steps) < 3 + 3e-4 * lapses)
    drift = float(steps[level].sum() / (lapses[level].sum() + 10 * RATE))
    delays = ((steps - drift * lapses) * sides)[sides != 0]
    delay = float(np.median(delays)) if len(delays) else 0
    return Probes(places, offsets, theirs, delay if -2 * LONGEST_ECHO < delay < JUMP else 0, drift)


def find_gaps(track: Fingerprint, other: Fingerprint, probes: Probes) -> tuple[list[Gap], list[Gap]]:
    """What the track lacks, and what the other does."""
    clock, starts = probes.clock, [0]
    for n in range(1, len(clock) - 1):
        usual = np.median(clock[starts[-1] : n][:9])
        # The next must agree, or have jumped again: one probe alone may be a repeated word, or two at once.
        if abs(clock[n] - usual) > JUMP and (np.abs(clock[n + 1 : n + 4] - usual) > JUMP).all():
            starts.append(n)
    epochs = [np.arange(a, b) for a, b in pairwise([*starts, len(clock)]) if b - a > 1]
    gaps: tuple[list[Gap], list[Gap]] = [], []
    for before, after in pairwise(epochs):
        old, new = float(np.median(clock[before[-5:]])), float(np.median(clock[after[:5]]))
        first, last = probes.places[before[-1]], probes.places[after[0]] + PIECE
        offsets = np.add.outer([old, new], probes.drift * first + probes.delay * np.array([-0.5, 0.5]))
        if new - old > JUMP:
            gaps[0].append(Gap(_locate(track, other, first, last, offsets) / RATE, (new - old) / RATE))
        elif old - new > JUMP:
            ends = first + offsets[0].min(), last + offsets[1].max()
            gaps[1].append(Gap(_locate(other, track, ends[0], ends[1], -offsets) / RATE, (old - new) / RATE))
    return gaps


def _locate(track: Fingerprint, other: Fingerprint, first: float, last: float, offsets: Floats) -> float:
    """The place up to which the first row of offsets fits best, and the second from there on."""
    places = np.arange(
        int(first), max(last - BLOCK / 2, first + 1), max(BLOCK // 4, (last - first) // 2000)
    ).astype(int)
    ours = np.array([track.piece(place, BLOCK) for place in places])

    def fits(offset: float) -> Floats:
        theirs = np.array([other.piece(place + round(offset) - 8, BLOCK) for place in places])
        return np.asarray(np.sqrt(np.maximum(gcc_phat(ours, theirs)[:, :17].max(axis=1) - 10, 0)))

    old, new = (np.maximum(*map(fits, row)) for row in offsets)
    # Where the sound leaves it open, in the quietest moment.
    levels = track.levels[np.minimum((places + BLOCK // 2) // STEP, len(track.levels) - 1)]
    return float(places[(np.cumsum(old - new) - 0.05 * levels).argmax()] + BLOCK / 2)


def in_step(track: Fingerprint, other: Fingerprint, probes: Probes) -> bool:
    """Whether the delays between two tracks are only a room's or a call's, and no offset of their clocks.

    That is so if they have one length, as one program's tracks do, and each shared sound comes first in the
    track that has it louder. If they were out of step, one talker would be heard before they spoke.
    """
    if track.length != other.length or not len(probes.places):
        return False
    pairs = zip(probes.places, probes.offsets, strict=True)
    louder_there = np.array([other.level(place + offset) - track.level(place) for place, offset in pairs])
    louder_there -= np.quantile(other.levels, LOUD) - np.quantile(track.levels, LOUD)
    lags = np.where(louder_there > 0, -probes.offsets, probes.offsets)
    return bool(np.mean((lags > -EARLIEST) & (lags < LONGEST_ECHO)) > AGREEING)


def echoes(probes: Probes, start: float, speed: float) -> tuple[float, float]:
    """In seconds: how late the other has the track's talker, and the track the other's."""
    lags = (probes.offsets - start * RATE - (speed - 1) * probes.places) * np.array([[1], [-1]])
    late = [own[(own > JUMP) & (own < LONGEST_ECHO)] for own in lags]
    first, second = (float(np.median(own)) / RATE if len(own) > max(1, lags.size / 40) else 0 for own in late)
    return first, second
