"""How likely each talker is to be speaking, through a whole recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Flags, Real, shares
from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.diarization.powerset import PowersetHmm
from cmfsep.dsp.smoothing import blur, dilate, erode, nearby, runs

REACH = 32  # frames over which a pause is handed from one talker to the next
PAUSE = 14  # frames on either side of speech that stay with it, for its breaths and its echo
BREATH = 5  # half of the longest pause, in frames, that does not end a turn


@dataclass(frozen=True)
class Activity:
    """Probabilities, each (talkers, frames).

    alone: that the talker speaks and nobody else does. shared: that they speak and another does too.
    idle: that nobody speaks, shared among those who just did or are about to. So a faint consonant at the
        edge of a turn stays with it.
    """

    alone: NDArray[np.float16]
    shared: NDArray[np.float16]
    idle: NDArray[np.float16]

    @classmethod
    def of(cls, states: PowersetHmm, posteriors: Real) -> "Activity":
        """From each state's probability, (frames, states)."""
        alone, shared = ((posteriors * (states.voices == voices)) @ states.speaking for voices in (1, 2))
        fade = np.exp(-np.abs(np.arange(-REACH, REACH + 1, dtype=np.float32)) / 4)
        near = nearby((alone + shared).T ** 2, REACH) @ fade + 1e-5 * alone.mean(axis=0)[:, None]
        return cls(
            *(array.astype(np.float16) for array in (alone.T, shared.T, posteriors[:, 0] * shares(near)))
        )

    @classmethod
    def of_speech(cls, voices: NDArray[np.float16]) -> "Activity":
        """Of one talker, from `Scan.voices`."""
        speech = blur(1 - voices[:, :1].astype(np.float32), 2).T.astype(np.float16)
        return cls(speech, 0 * speech, 1 - speech)

    @classmethod
    def join(cls, parts: "Sequence[Activity]") -> "Activity":
        return cls(*(np.hstack(arrays) for arrays in zip(*(part._arrays for part in parts), strict=True)))

    @property
    def _arrays(self) -> tuple[NDArray[np.float16], ...]:
        return self.alone, self.shared, self.idle

    def part(self, frames: slice) -> "Activity":
        return Activity(*(array[:, frames] for array in self._arrays))

    def merged(self, groups: Sequence[Sequence[int]]) -> "Activity":
        """With one talker for each group of these."""
        return Activity(
            *(np.stack([array[list(group)].sum(axis=0) for group in groups]) for array in self._arrays)
        )

    @cached_property
    def _nobody(self) -> Real:
        return blur(~dilate(self.idle.sum(axis=0) < 0.75, PAUSE) * np.float32(1), PAUSE / 3)

    def nobody(self, seconds: NDArray[np.float64]) -> Real:
        """At these times, from 0 to 1: how far they lie outside anyone's speech and the pauses within it."""
        first = int(min(max(seconds[0] * FRAME_RATE, 0), len(self._nobody) - 1))
        near = self._nobody[first : int(seconds[-1] * FRAME_RATE) + 2 + len(seconds)]
        return np.interp(seconds * FRAME_RATE - first, np.arange(len(near)), near).astype(np.float32)

    def at(self, seconds: NDArray[np.float64]) -> tuple[Real, Real]:
        """Each (talkers, times): that the sound is all the talker's, and that they share it with another."""
        places = (seconds * FRAME_RATE).clip(0, self.alone.shape[1] - 1)
        before, weight = places.astype(np.intp), (places % 1).astype(np.float32)
        after = np.ceil(places).astype(np.intp)
        alone, shared, idle = (
            (1 - weight) * array[:, before] + weight * array[:, after] for array in self._arrays
        )
        return alone + idle, shared

    @cached_property
    def turns(self) -> list[list[tuple[float, float]]]:
        """Each talker's, as (start, end) in seconds."""
        return [spans(speaking) for speaking in self.alone + self.shared > 0.5]


def spans(speaking: Flags) -> list[tuple[float, float]]:
    """One talker's frames as turns, each (start, end) in seconds."""
    closed = erode(dilate(np.pad(speaking, BREATH + 1), BREATH), BREATH)[BREATH + 1 : -BREATH - 1]
    return [(max(start - 0.5, 0) / FRAME_RATE, (stop - 0.5) / FRAME_RATE) for start, stop in runs(closed)]
