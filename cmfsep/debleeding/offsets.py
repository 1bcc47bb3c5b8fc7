"""Time-delay tracking between two tracks: the jumps of a recorder that pauses, and the echo of a call.

GCC-PHAT gives the offset of many short probes. Each is the sum of the clocks' offset, their drift, and the
delay of whoever speaks. A jump moves every talker's offset for good; an echo is one talker's, and comes back
with their every turn. Times here are in samples of a fingerprint.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmfsep.debleeding.synchronisation import (
    FINGERPRINT_RATE,
    LEVEL_HOP,
    PIECE_SAMPLES,
    Fingerprint,
    Floats,
    gcc_phat,
    liveliest,
    phrase_offsets,
)
from cmfsep.kernels.library import LANES

MAX_PROBES = 400
# A probe is sought in this much of the other track.
SEARCH_SAMPLES = 4 * PIECE_SAMPLES
# A probe is found if its squared GCC-PHAT is above this many times what chance gives.
MIN_PEAK = 60
# A smaller change of offset than this is only sound crossing a room.
MIN_JUMP_SAMPLES = 0.02 * FINGERPRINT_RATE
MAX_ECHO_SAMPLES = 0.7 * FINGERPRINT_RATE
# The probes are of two talkers only if the tracks' ratio of levels varies among them by more than this.
MIN_TALKER_CONTRAST_NEPERS = 1.0
# Bleed may seem to come this much before its source, through a microphone's filter.
MAX_PRECEDENCE_SAMPLES = 0.002 * FINGERPRINT_RATE
# This quantile of a track's levels stands for its own talker.
LOUD_QUANTILE = 0.98
# Only this share of the probes must fit an explanation, as a few are of two voices at once.
MIN_AGREEING_SHARE = 0.85
# A jump is located with blocks of this length.
LOCATING_SAMPLES = 512


class Gap(NamedTuple):
    """A track lacks `seconds` of sound at `time` on its own clock."""

    time: float
    seconds: float


class Probes(NamedTuple):
    """Short pieces of a track that were found in another.

    places: where each is in the track. offsets: how much later the same sound is in the other.
    theirs: 1 where the other track's talker speaks, and 0 where this track's does.
    delay: how much larger the offsets are while the other's talker speaks. drift: the offsets' slope.
    all_echoes: whether the tracks are `in_step`, so that no change of offset is a jump.
    """

    places: Floats
    offsets: Floats
    theirs: Floats
    delay: float = 0
    drift: float = 0
    all_echoes: bool = False

    @property
    def clock(self) -> Floats:
        """The offsets with neither delay nor drift."""
        return self.offsets - self.delay * (self.theirs - 0.5) - self.drift * self.places


class _Phrases(NamedTuple):
    """Where phrases are in a track, and roughly how much later in the other, by their changes of loudness."""

    places: Floats
    offsets: Floats


def probe(track: Fingerprint, other: Fingerprint, guess: float | None) -> Probes:
    """Seek short pieces of the track in the other. guess: the offset at its start, if there is one."""
    count = int(np.clip(track.length // PIECE_SAMPLES, 1, MAX_PROBES))
    places = liveliest(track, np.linspace(0, track.length, count + 1).astype(int))
    seconds, offset_seconds, _ = phrase_offsets(track.changes, other.changes)
    phrases = _Phrases(seconds * FINGERPRINT_RATE, offset_seconds * FINGERPRINT_RATE)
    if guess is None and not _share_a_phrase(track, other, places, phrases):
        return Probes(*np.zeros((3, 0)))

    found_places, offsets = _follow(track, other, places, phrases, guess)
    level_ratios = [
        other.level(place + offset) - track.level(place)
        for place, offset in zip(found_places, offsets, strict=True)
    ]
    table = np.array([found_places, offsets, level_ratios], float)
    return _explained(*table[:, _in_order(table[0] + table[1])])


def _share_a_phrase(
    track: Fingerprint, other: Fingerprint, places: NDArray[np.intp], phrases: _Phrases
) -> bool:
    """Whether any phrase is found where its loudness puts it. This gives up early on unrelated tracks."""
    nearest = places[np.abs(places[:, None] - phrases.places).argmin(axis=0)]
    return any(offset is not None for offset in _find(track, other, nearest, phrases.offsets))


def _follow(
    track: Fingerprint, other: Fingerprint, places: NDArray[np.intp], phrases: _Phrases, guess: float | None
) -> tuple[list[int], list[int]]:
    """The places that are found in the other track, and their offsets.

    Each is sought at the guess, then at the last offset that was found, then at those of the nearest phrases.
    The guess comes first, or one probe that found a repeat of its sound would lead all the rest there.
    """
    guesses = [] if guess is None else [guess]
    at_guess = _find(track, other, places, np.full(len(places), guess)) if guesses else [None] * len(places)
    found_places: list[int] = []
    offsets: list[int] = []
    for place, offset in zip(places, at_guess, strict=True):
        if offset is None:
            nearest = np.abs(phrases.places - place).argsort()[:3]
            offset = _find_near_any(track, other, place, [*offsets[-1:], *phrases.offsets[nearest]], guesses)
        if offset is not None:
            found_places.append(place)
            offsets.append(offset)
    return found_places, offsets


def _find_near_any(
    track: Fingerprint, other: Fingerprint, place: int, candidates: list[float], tried: list[float]
) -> int | None:
    """The first offset that is found. A candidate that is near one already tried is passed over."""
    for number, candidate in enumerate(candidates):
        if all(abs(candidate - earlier) > PIECE_SAMPLES for earlier in tried + candidates[:number]):
            (offset,) = _find(track, other, np.array([place]), np.array([candidate]))
            if offset is not None:
                return offset
    return None


def _in_order(times: Floats) -> list[int]:
    """The longest chain of probes that runs forward in the other track too. The rest found a repeat."""
    chains: list[list[int]] = []
    for time in times:
        before = (chain for chain in chains if times[chain[-1]] < time + 2 * MAX_ECHO_SAMPLES)
        chains.append([*max(before, key=len, default=[]), len(chains)])
    return max(chains, key=len, default=[])


def _find(
    track: Fingerprint, other: Fingerprint, places: NDArray[np.intp], offsets: Floats
) -> list[int | None]:
    """The exact offset of the piece at each place, if it is found near that one."""
    slack, found = SEARCH_SAMPLES - PIECE_SAMPLES, []
    firsts = np.rint(places + offsets).astype(int) - slack // 2
    # The Fourier kernel takes so many pieces in the time of one.
    for start in range(0, len(places), LANES):
        batch = slice(start, start + LANES)
        ours = np.pad([track.piece(place) for place in places[batch]], ((0, 0), (0, slack)))
        theirs = np.array([other.piece(first, SEARCH_SAMPLES) for first in firsts[batch]])
        for fits, shift in zip(gcc_phat(ours, theirs)[:, :slack], (firsts - places)[batch], strict=True):
            found.append(int(shift + fits.argmax()) if fits.max() > MIN_PEAK else None)
    return found


def _explained(places: Floats, offsets: Floats, ratios: Floats) -> Probes:
    """Estimate the drift and the delay from neighbouring probes, few of which have a jump between them."""
    theirs = np.zeros_like(ratios)
    if len(places) < 3:
        return Probes(places, offsets, theirs)
    low, high = np.quantile(ratios, [0.05, 0.95])
    if high - low > MIN_TALKER_CONTRAST_NEPERS:
        theirs[ratios > (low + high) / 2] = 1
    steps = np.diff(offsets)
    talker_changes = np.diff(theirs)
    intervals = np.diff(places)
    steady = (talker_changes == 0) & (np.abs(steps) < 3 + 3e-4 * intervals)
    drift = float(steps[steady].sum() / (intervals[steady].sum() + 10 * FINGERPRINT_RATE))
    delays = ((steps - drift * intervals) * talker_changes)[talker_changes != 0]
    delay = float(np.median(delays)) if len(delays) else 0
    if not -2 * MAX_ECHO_SAMPLES < delay < MIN_JUMP_SAMPLES:
        delay = 0
    return Probes(places, offsets, theirs, delay, drift)


def find_gaps(track: Fingerprint, other: Fingerprint, probes: Probes) -> tuple[list[Gap], list[Gap]]:
    """The gaps in the track, and those in the other."""
    if probes.all_echoes:
        return [], []
    clock = probes.clock
    starts = [0]
    for n in range(1, len(clock) - 1):
        usual = np.median(clock[starts[-1] : n][:9])
        # The next probes must be off too, since one alone may be a repeated word or two voices at once.
        if (
            abs(clock[n] - usual) > MIN_JUMP_SAMPLES
            and (np.abs(clock[n + 1 : n + 4] - usual) > MIN_JUMP_SAMPLES).all()
        ):
            starts.append(n)
    epochs = [np.arange(a, b) for a, b in pairwise([*starts, len(clock)]) if b - a > 1]
    track_gaps, other_gaps = [], []
    for before, after in pairwise(epochs):
        old = float(np.median(clock[before[-5:]]))
        new = float(np.median(clock[after[:5]]))
        first = probes.places[before[-1]]
        last = probes.places[after[0]] + PIECE_SAMPLES
        # The rows are the offsets before and after the jump, and the columns are the two talkers.
        offsets = np.add.outer([old, new], probes.drift * first + probes.delay * np.array([-0.5, 0.5]))
        if new - old > MIN_JUMP_SAMPLES:
            place = _locate(track, other, first, last, offsets)
            track_gaps.append(Gap(place / FINGERPRINT_RATE, (new - old) / FINGERPRINT_RATE))
        elif old - new > MIN_JUMP_SAMPLES:
            place = _locate(other, track, first + offsets[0].min(), last + offsets[1].max(), -offsets)
            other_gaps.append(Gap(place / FINGERPRINT_RATE, (old - new) / FINGERPRINT_RATE))
    return track_gaps, other_gaps


def _locate(track: Fingerprint, other: Fingerprint, first: float, last: float, offsets: Floats) -> float:
    """The place up to which the first row of offsets fits best, and the second from there on."""
    stop = max(last - LOCATING_SAMPLES / 2, first + 1)
    step = max(LOCATING_SAMPLES // 4, (last - first) // 2000)
    places = np.arange(int(first), stop, step).astype(int)
    ours = np.array([track.piece(place, LOCATING_SAMPLES) for place in places])

    def fits(offset: float) -> Floats:
        theirs = np.array([other.piece(place + round(offset) - 8, LOCATING_SAMPLES) for place in places])
        return np.asarray(np.sqrt(np.maximum(gcc_phat(ours, theirs)[:, :17].max(axis=1) - 10, 0)))

    old, new = (np.maximum(*map(fits, row)) for row in offsets)
    # Where the sound leaves the place open, the quietest moment is preferred.
    levels = track.levels[np.minimum((places + LOCATING_SAMPLES // 2) // LEVEL_HOP, len(track.levels) - 1)]
    return float(places[(np.cumsum(old - new) - 0.05 * levels).argmax()] + LOCATING_SAMPLES / 2)


def in_step(track: Fingerprint, other: Fingerprint, probes: Probes) -> bool:
    """Whether the delays between two tracks are only a room's or a call's, and no offset of their clocks.

    That is so if they have one length, as one program's tracks do, and each shared sound comes first in the
    track that has it louder. If they were out of step, one talker would be heard before they spoke.
    """
    if track.length != other.length or not len(probes.places):
        return False
    pairs = zip(probes.places, probes.offsets, strict=True)
    louder_there = np.array([other.level(place + offset) - track.level(place) for place, offset in pairs])
    louder_there -= np.quantile(other.levels, LOUD_QUANTILE) - np.quantile(track.levels, LOUD_QUANTILE)
    lags = np.where(louder_there > 0, -probes.offsets, probes.offsets)
    return bool(np.mean((lags > -MAX_PRECEDENCE_SAMPLES) & (lags < MAX_ECHO_SAMPLES)) > MIN_AGREEING_SHARE)


def echoes(probes: Probes, start: float, speed: float) -> tuple[float, float]:
    """The delay in seconds of the track's talker on the other track, and that of the other's on this one."""
    lags = probes.offsets - start * FINGERPRINT_RATE - (speed - 1) * probes.places
    return _echo_seconds(lags), _echo_seconds(-lags)


def _echo_seconds(lags: Floats) -> float:
    """The median of the lags that could be an echo, or 0 if no more than one in twenty could."""
    late = lags[(lags > MIN_JUMP_SAMPLES) & (lags < MAX_ECHO_SAMPLES)]
    if len(late) > max(1, len(lags) / 20):
        return float(np.median(late)) / FINGERPRINT_RATE
    return 0
