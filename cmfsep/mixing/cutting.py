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

FRAME_SECONDS = 0.01  # Speech is detected in frames of this length, so true turns are accurate to it.
QUIET_DB = 34  # A frame this far under the loud frames is never speech.
LOUD_DB = 14  # A frame within this of the loud frames is always speech, however noisy the clip.
PAUSE_SECONDS = 0.12  # A shorter silence may be the closure of a stop consonant.
LONG_PAUSE_SECONDS = 1.0  # A pause of this length always ends a turn.
TURN_SECONDS = (1.0, 6.0)  # A turn's length is drawn from this range, and then moved to the nearest pause.
MAX_TURN_SECONDS = 15.0  # A turn with no pause by then ends at its quietest moment.


class Utterance(NamedTuple):
    """A run of `length` samples of a clip, with speech from `start` to `stop` and pause on either side."""

    length: int
    start: int
    stop: int


def cut(clip: Recording, rate: int, random: np.random.Generator) -> list[Utterance]:
    """Cut the clip, resampled to `rate`, into consecutive utterances that hold every one of its samples."""
    hop, length = max(1, round(FRAME_SECONDS * rate)), length_at(clip, rate)
    blocks = read_at(clip, rate).blocks(length, 100 * hop)
    powers = (np.square(block, dtype=np.float64).sum(axis=1) for block in blocks)
    energy = np.concatenate([np.add.reduceat(power, np.arange(0, len(power), hop)) for power in powers])
    if not energy.any():
        raise CmfsepError(f"{clip.name}: is silent; expected speech")
    speech = np.flatnonzero(energy > _threshold(energy))
    long_pauses = np.flatnonzero(np.diff(speech) > LONG_PAUSE_SECONDS / FRAME_SECONDS)
    spans = [span for run in np.split(speech, long_pauses + 1) for span in _turns(run, energy, random)]
    # Neighbouring utterances meet in the middle of the pause between them.
    edges = [0, *(hop * (stop + start) // 2 for (_, stop), (start, _) in pairwise(spans)), length]
    return [
        Utterance(last - first, hop * start - first, min(hop * stop, last) - first)
        for (first, last), (start, stop) in zip(pairwise(edges), spans, strict=True)
    ]


def _threshold(energy: NDArray[np.float64]) -> float:
    """The energy above which a frame is speech: three times the noise's, within bounds set by loud frames."""
    noise = energy[pauses(energy)].max(initial=0)
    loud = loud_level(energy[energy > 1e-7 * energy.max()])
    return float(np.clip(3 * noise, loud * 10 ** (-QUIET_DB / 10), loud * 10 ** (-LOUD_DB / 10)))


def _turns(
    speech: NDArray[np.intp], energy: NDArray[np.float64], random: np.random.Generator
) -> list[tuple[int, int]]:
    """Group the indices of the frames that hold speech into turns, each as (start, stop)."""
    shortest, longest = round(TURN_SECONDS[0] / FRAME_SECONDS), round(MAX_TURN_SECONDS / FRAME_SECONDS)
    spans = []
    while len(speech):
        near = speech[: np.searchsorted(speech, speech[0] + longest)]
        # A turn may end before any pause that does not come too early, or where the speech runs out.
        ends = np.flatnonzero(np.diff(near) > PAUSE_SECONDS / FRAME_SECONDS)
        ends = ends[near[ends] - near[0] >= shortest // 2]
        if len(near) == len(speech):
            ends = np.append(ends, len(near) - 1)
        if len(ends):
            wanted = near[0] + random.uniform(*TURN_SECONDS) / FRAME_SECONDS
            end = ends[np.abs(near[ends] - wanted).argmin()]
        else:
            end = len(near) // 4 + energy[near[len(near) // 4 :]].argmin()
        spans.append((int(near[0]), int(near[end]) + 1))
        speech = speech[end + 1 :]
    return spans
