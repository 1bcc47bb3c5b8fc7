"""Put all tracks on one clock: fill their gaps, and find their starts, their drifts and their echoes."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cmfsep.debleeding.offsets import MIN_JUMP_SAMPLES, Gap, Probes, echoes, find_gaps, in_step, probe
from cmfsep.debleeding.synchronisation import FINGERPRINT_RATE, Clock, Fingerprint, Floats, match

# It takes several passes, as a gap that two tracks share shows only once a third has revealed it in one.
PASSES = 3


class Links(NamedTuple):
    """How the tracks are related in time.

    clocks: each track's clock, with its gaps filled, on that of the first track in its group.
    groups: the tracks that share sound.
    delays: (tracks, talkers), how many seconds late a talker's echo is on a track.
    """

    clocks: list[Clock]
    gaps: list[list[Gap]]
    groups: list[list[int]]
    delays: Floats


def link(originals: Sequence[Fingerprint], *, one_clock: bool = False) -> Links:
    """one_clock: whether the tracks are the channels of one file."""
    fingerprints = list(originals)
    gaps: list[list[Gap]] = [[] for _ in originals]
    for pass_number in range(1, PASSES + 1):
        may_fill = not one_clock and pass_number < PASSES
        clocks = [Clock()] * len(fingerprints)
        groups = []
        unplaced = list(range(len(fingerprints)))
        found_gap = False
        found_echo = False
        while unplaced:
            group = [unplaced.pop(0)]
            groups.append(group)
            # The group grows during this loop, so that a track may be tied in through a neighbour.
            for placed in group:
                for track in list(unplaced):
                    clock, probes = _relate(fingerprints[track], fingerprints[placed])
                    new_gaps = (
                        find_gaps(fingerprints[track], fingerprints[placed], probes) if may_fill else ([], [])
                    )
                    for n, own in zip((track, placed), new_gaps, strict=True):
                        if own:
                            gaps[n] = sorted([*gaps[n], *(_unfilled(gap, gaps[n]) for gap in own)])
                            fingerprints[n] = originals[n].filled(gaps[n])
                            found_gap = True
                    if clock is None and not any(new_gaps):
                        continue
                    if clock is None or one_clock:
                        clock = Clock()
                    clocks[track] = clock.within(clocks[placed])
                    found_echo = found_echo or any(echoes(probes, *clock))
                    unplaced.remove(track)
                    group.append(track)
        if not found_gap:
            break
    delays = np.zeros((len(fingerprints), len(fingerprints)))
    if found_echo:
        for group in groups:
            for a, b in combinations(group, 2):
                clock = clocks[a].within(clocks[b].inverse)
                probes = probe(fingerprints[a], fingerprints[b], clock.start * FINGERPRINT_RATE)
                delays[b, a], delays[a, b] = echoes(probes, *clock)
    return Links(clocks, gaps, [sorted(group) for group in groups], delays)


def _relate(track: Fingerprint, other: Fingerprint) -> tuple[Clock | None, Probes]:
    if not (track.changes.any() and other.changes.any()):
        return None, Probes(*np.zeros((3, 0)))
    clock = match(track, other)
    probes = probe(track, other, None if clock is None else clock.start * FINGERPRINT_RATE)
    if clock and clock.speed == 1 and in_step(track, other, probes):
        return Clock(), probes._replace(all_echoes=True)
    if clock and -probes.delay > 2 * MIN_JUMP_SAMPLES:
        # An echo is as late each way, so the start lies midway between the two talkers' offsets.
        lags = probes.clock + (probes.drift + 1 - clock.speed) * probes.places
        clock = Clock(float(np.median(lags)) / FINGERPRINT_RATE, clock.speed)
    return clock, probes


def _unfilled(gap: Gap, filled: list[Gap]) -> Gap:
    """The gap, at the time that it had in the track before the earlier gaps were filled."""
    time = gap.time
    for earlier in filled:
        time -= min(max(time - earlier.time, 0), earlier.seconds)
    return Gap(time, gap.seconds)
