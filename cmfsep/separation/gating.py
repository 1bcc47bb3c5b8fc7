"""Gating by activity: S_j = (1 − w) P(j | alone) X + w Ŝ_j, with Ŝ_j the solver's part for talker j.

Where one person speaks the mixture is the answer, so the solver works only on overlaps. The weight w of its
parts is the probability of an overlap, with the odds raised by the cost of missing one.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from cmfsep.arrays import Complex, Real, scale_frames, shares
from cmfsep.diarization.activity import POSSIBLE_OVERLAP
from cmfsep.dsp.smoothing import dilate, running_maximum, runs

# Leaving an overlap whole leaves this many times the error of splitting a solo, which is about 10 dB down.
MISS_COST = 10
# A talker is in an overlap if their peak probability is at least this share of the second likeliest's.
MIN_PARTICIPANT_SHARE = 0.2

# A Split takes some frames' indices and the talkers who are in them, and returns their parts of those frames.
Split = Callable[[list[int], list[int]], Complex]


def split_by_turns(spectrum: Complex, alone: Real, shared: Real, context: int, split: Split) -> Complex:
    """(frames, bins) -> (talkers, frames, bins): each talker's expected part, given `Activity.at`.

    context: frames on either side of an overlap that the solver is given too. They must fill a window.
    """
    # The faint start and end of a second voice go unnoticed, so an overlap is widened by a window.
    overlap = running_maximum(shared.sum(axis=0) / 2, context + 1)
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    solved = dilate(overlap > POSSIBLE_OVERLAP, context)
    for start, stop in runs(solved):
        peaks = shared[:, start:stop].max(axis=1)
        participants = np.flatnonzero(peaks >= MIN_PARTICIPANT_SHARE * np.sort(peaks)[-2])
        groups[tuple(participants.tolist())] += range(start, stop)
    chance = np.where(solved, overlap.clip(0, 1), 0)
    weight = MISS_COST * chance / (MISS_COST * chance + 1 - chance)
    parts = scale_frames(spectrum, (1 - weight) * shares(alone + 1e-6 * shared))
    for talkers, frames in groups.items():
        among = list(talkers)
        found = split(frames, among)
        if len(among) > 2:
            # Only two talkers overlap at a time, so what the solver gave an absent one goes to those present.
            present = shared[among][:, frames] + np.float32(1e-9)
            present = (present / np.sort(present, axis=0)[-2]).clip(0, 1)[:, :, None]
            spare = ((1 - present) * found).sum(axis=0)
            found = present * found + shares(present * np.abs(found) ** 2) * spare
        for talker, part in zip(among, scale_frames(found, weight[frames]), strict=True):
            parts[talker, frames] += part
    return parts
