"""One segment's channels."""

from collections.abc import Iterator

import numpy as np

from cmfsep.arrays import Real
from cmfsep.dsp.downmix import principal_axes

# The audio is copied this many values at a time, to bound memory.
CHUNK_VALUES = 1 << 18


class Channels:
    """Audio of (samples, channels) without its offset and at a peak of one, made only as it is needed.

    No source owns a DC offset, and it would swamp the low bins.
    """

    def __init__(self, audio: Real) -> None:
        self._audio = audio
        totals, highs, lows = [], [], []
        for part in self._parts():
            totals.append(part.sum(axis=1, dtype=np.float64))
            highs.append(part.max(axis=1))
            lows.append(part.min(axis=1))
        self.offset: Real = (np.sum(totals, axis=0) / len(audio)).astype(np.float32)
        self.peak = np.float32(np.abs(np.array([*highs, *lows]) - self.offset).max())
        self.covariance = np.zeros((audio.shape[1],) * 2)
        for part in self._parts():
            wide = self._scaled(part, self.offset[:, None]).astype(np.float64)
            self.covariance += wide @ wide.T

    def axes(self) -> tuple[Real, Real]:
        return principal_axes(self.covariance)

    def one(self, channel: int) -> Real:
        return self._scaled(self._audio[:, channel], self.offset[channel])

    def mixed(self, weights: Real) -> Real:
        """(..., channels) -> (..., samples)."""
        return np.hstack(
            [np.dot(weights, self._scaled(part, self.offset[:, None])) for part in self._parts()]
        )

    def _parts(self) -> Iterator[Real]:
        step = CHUNK_VALUES // self._audio.shape[1]
        for first in range(0, len(self._audio), step):
            yield np.ascontiguousarray(self._audio[first : first + step].T)

    def _scaled(self, samples: Real, offset: Real) -> Real:
        return (samples - offset) / (self.peak or np.float32(1))
