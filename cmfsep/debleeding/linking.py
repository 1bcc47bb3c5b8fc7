"""Put all tracks on one clock: fill their gaps, and find their starts, their drifts and their echoes."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cmfsep.debleeding.offsets import JUMP, Gap, Probes, echoes, find_gaps, in_step, probe
from cmfsep.debleeding.synchronisation import RATE, Clock, Fingerprint, Floats, match

PASSES = 3  # a gap that two tracks share shows only once a third has shown it in one of them


class Links(NamedTuple):
    """clocks: each track's, with its gaps filled, on that of the first in its group.

    groups: of tracks that share sound. delays: (tracks, talkers), in seconds, of an echo.
    """

    clocks: list[Clock]
    gaps: list[list[Gap]]
    groups: list[list[int]]
    delays: Floats


def link(originals: Sequence[Fingerprint], *, one_clock: bool = False) -> Links:
    """one_clock: whether they are the channels of one file."""
    prints, gaps = list(originals), [list[Gap]() for _ in originals]
    for passes in range(1, PASSES + 1):
        clocks, groups, left = [Clock()] * len(prints), [], list(range(len(prints)))
        found = echo = False
        while left:
            groups.append(group := [left.pop(0)])
            for placed in group:  # grows as it goes, so that a track may be tied in through a neighbour
                for track in list(left):
                    clock, probes = _relate(prints[track], prints[placed])
                    new = ([], []) if one_clock else find_gaps(prints[track], prints[placed], probes)
                    for n, own in zip((track, placed), new, strict=True):
                        if own and passes < PASSES:
                            gaps[n] = sorted([*gaps[n], *(_unfilled(gap, gaps[n]) for gap in own)])
                            prints[n], found = originals[n].filled(gaps[n]), True
                    if clock or (any(new) and passes < PASSES):
                        clock = Clock() if one_clock or not clock else clock
                        clocks[track] = clock.within(clocks[placed])
                        echo = echo or any(echoes(probes, *clock))
                        left.remove(track)
                        group.append(track)
        if not found:
            break
    delays = np.zeros((len(prints),) * 2)
    for a, b in (pair for group in groups if echo for pair in combinations(group, 2)):
        clock = clocks[a].within(clocks[b].inverse)
        delays[b, a], delays[a, b] = echoes(probe(prints[a], prints[b], clock.start * RATE), *clock)
    return Links(clocks, gaps, [sorted(group) for group in groups], delays)


def _relate(track: Fingerprint, other: Fingerprint) -> tuple[Clock | None, Probes]:
    if not (track.changes.any() and other.changes.any()):
        return None, Probes(*np.zeros((3, 0)))
    clock = match(track, other)
    probes = probe(track, other, clock and clock.start * RATE)
    if clock and clock.speed == 1 and in_step(track, other, probes):
        return Clock(), probes
    if clock and -probes.delay > 2 * JUMP:
        # An echo is as late each way, so the start lies midway between the two talkers' offsets.
        lags = probes.clock + (probes.drift + 1 - clock.speed) * probes.places
        clock = Clock(float(np.median(lags)) / RATE, clock.speed)
    return clock, probes


def _unfilled(gap: Gap, filled: list[Gap]) -> Gap:
    """At its time in a track without those."""
    time = gap.time
    for earlier in filled:
        time -= min(max(time - earlier.time, 0), earlier.seconds)
    return Gap(time, gap.seconds)
