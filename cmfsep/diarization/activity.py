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

# A frame with this probability of two voices is factorised, and no bases are copied from it.
POSSIBLE_OVERLAP = 0.03
# A pause is shared among the talkers who speak within this many frames of it.
HANDOVER_FRAMES = 32
# This many frames on either side of speech stay with it, for its breaths and its echo.
HANGOVER_FRAMES = 14
# A pause of up to twice this length does not end a turn.
HALF_PAUSE_FRAMES = 5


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
        alone = np.where(states.voices == 1, posteriors, 0) @ states.speaking
        shared = np.where(states.voices == 2, posteriors, 0) @ states.speaking
        fade = np.exp(-np.abs(np.arange(-HANDOVER_FRAMES, HANDOVER_FRAMES + 1, dtype=np.float32)) / 4)
        near = nearby((alone + shared).T ** 2, HANDOVER_FRAMES) @ fade + 1e-5 * alone.mean(axis=0)[:, None]
        idle = posteriors[:, 0] * shares(near)
        return cls(alone.T.astype(np.float16), shared.T.astype(np.float16), idle.astype(np.float16))

    @classmethod
    def of_speech(cls, voices: NDArray[np.float16]) -> "Activity":
        """The activity of a recording with a single talker, from `Scan.voices`."""
        speech = blur(1 - voices[:, :1].astype(np.float32), 2).T.astype(np.float16)
        return cls(speech, np.zeros_like(speech), 1 - speech)

    @classmethod
    def join(cls, parts: "Sequence[Activity]") -> "Activity":
        return cls(*(np.hstack(arrays) for arrays in zip(*(part._arrays for part in parts), strict=True)))

    @property
    def _arrays(self) -> tuple[NDArray[np.float16], ...]:
        return self.alone, self.shared, self.idle

    def part(self, frames: slice) -> "Activity":
        return Activity(*(array[:, frames] for array in self._arrays))

    def merged(self, groups: Sequence[Sequence[int]]) -> "Activity":
        """The activity with each group of talkers merged into one."""
        return Activity(
            *(np.stack([array[list(group)].sum(axis=0) for group in groups]) for array in self._arrays)
        )

    @cached_property
    def _nobody(self) -> Real:
        speech = dilate(self.idle.sum(axis=0) < 0.75, HANGOVER_FRAMES)
        return blur((~speech).astype(np.float32), HANGOVER_FRAMES / 3)

    def nobody(self, seconds: NDArray[np.float64]) -> Real:
        """At these times, from 0 to 1: how far they lie outside anyone's speech and the pauses within it."""
        first = int(min(max(seconds[0] * FRAME_RATE, 0), len(self._nobody) - 1))
        near = self._nobody[first : int(seconds[-1] * FRAME_RATE) + 2 + len(seconds)]
        return np.interp(seconds * FRAME_RATE - first, np.arange(len(near)), near).astype(np.float32)

    def at(self, seconds: NDArray[np.float64]) -> tuple[Real, Real]:
        """The chances, each (talkers, times), that the sound is all a talker's and that they share it."""
        places = (seconds * FRAME_RATE).clip(0, self.alone.shape[1] - 1)
        before = places.astype(np.intp)
        weight = (places % 1).astype(np.float32)
        after = np.ceil(places).astype(np.intp)
        alone, shared, idle = (
            (1 - weight) * array[:, before] + weight * array[:, after] for array in self._arrays
        )
        return alone + idle, shared

    @cached_property
    def turns(self) -> list[list[tuple[float, float]]]:
        """Each talker's turns, as (start, end) in seconds."""
        return [spans(speaking) for speaking in self.alone + self.shared > 0.5]


def spans(speaking: Flags) -> list[tuple[float, float]]:
    """One talker's frames as turns, each (start, end) in seconds."""
    margin = HALF_PAUSE_FRAMES + 1
    closed = erode(dilate(np.pad(speaking, margin), HALF_PAUSE_FRAMES), HALF_PAUSE_FRAMES)[margin:-margin]
    return [(max(start - 0.5, 0) / FRAME_RATE, (stop - 0.5) / FRAME_RATE) for start, stop in runs(closed)]
