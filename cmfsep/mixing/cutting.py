"""Cut a clip of one talker into turns, at its pauses."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmfsep.audio.recording import Recording
from cmfsep.dsp.levels import loud_level
from cmfsep.dsp.noise_floor import pauses
from cmfsep.errors import CmfsepError
from cmfsep.mixing.streams import length_at, read_at

FRAME = 0.01  # seconds
QUIET_DB = 34  # a frame this far under the loud ones is not speech
NOISY_DB = 14  # in a noisy clip, nor is one that is this far under them and near the noise
PAUSE = 0.12  # seconds; a shorter silence may be the closure of a consonant
LONG_PAUSE = 1.0  # always ends a turn
TURN_SECONDS = (1.0, 6.0)  # the range that lengths are drawn from; the nearest pause then decides
LONGEST_TURN = 15.0  # with no pause by then, the quietest moment serves


class Piece(NamedTuple):
    """So many samples of a clip. The speech is from `start` to `stop` of them, and the rest is pause."""

    length: int
    start: int
    stop: int


def cut(clip: Recording, rate: int, random: np.random.Generator) -> list[Piece]:
    """Consecutive pieces that hold every sample of the clip, as it is at this rate."""
    hop, length = max(1, round(FRAME * rate)), length_at(clip, rate)
    energy = np.concatenate(
        [
            np.add.reduceat(np.square(block, dtype=np.float64).sum(axis=1), np.arange(0, len(block), hop))
            for block in read_at(clip, rate).blocks(length, 100 * hop)
        ]
    )
    if not energy.any():
        raise CmfsepError(f"{clip.name}: is silent; expected speech")
    speech = np.flatnonzero(energy > _threshold(energy))
    spans = [
        span
        for run in np.split(speech, 1 + np.flatnonzero(np.diff(speech) > LONG_PAUSE / FRAME))
        for span in _turns(run, energy, random)
    ]
    edges = [0, *(hop * (before[1] + after[0]) // 2 for before, after in pairwise(spans)), length]
    return [
        Piece(last - first, hop * start - first, min(hop * stop, last) - first)
        for (first, last), (start, stop) in zip(pairwise(edges), spans, strict=True)
    ]


def _threshold(energy: NDArray[np.float64]) -> float:
    noise, loud = energy[pauses(energy)].max(initial=0), loud_level(energy[energy > 1e-7 * energy.max()])
    return float(np.clip(3 * noise, loud * 10 ** (-QUIET_DB / 10), loud * 10 ** (-NOISY_DB / 10)))


def _turns(
    speech: NDArray[np.intp], energy: NDArray[np.float64], random: np.random.Generator
) -> list[tuple[int, int]]:
    """Group the numbers of the frames that hold speech into (start, stop)."""
    spans, shortest, longest = [], round(TURN_SECONDS[0] / FRAME), round(LONGEST_TURN / FRAME)
    while len(speech):
        near = speech[: np.searchsorted(speech, speech[0] + longest)]
        # A turn may end after any of these frames.
        ends = np.flatnonzero(np.diff(near) > PAUSE / FRAME)
        ends = ends[near[ends] - near[0] >= shortest // 2]
        if len(near) == len(speech):
            ends = np.append(ends, len(near) - 1)
        if len(ends):
            wanted = near[0] + random.uniform(*TURN_SECONDS) / FRAME
            end = ends[np.abs(near[ends] - wanted).argmin()]
        else:
            end = len(near) // 4 + energy[near[len(near) // 4 :]].argmin()
        spans.append((int(near[0]), int(near[end]) + 1))
        speech = speech[end + 1 :]
    return spans
