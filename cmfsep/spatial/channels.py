"""One segment's channels."""

import numpy as np

from cmfsep.arrays import Real
from cmfsep.dsp.downmix import principal_axes

# So many values at a time are held in double precision, which bounds the memory.
CHUNK_VALUES = 1 << 16


class Channels:
    """samples: (channels, samples), the audio without its `offset` and divided by its `peak`.

    No source owns a DC offset, and it would swamp the low bins.
    """

    def __init__(self, audio: Real) -> None:
        self.samples = samples = np.array(list(audio.T))  # A channel at a time is the fastest way.
        self.offset: Real = samples.mean(axis=1, dtype=np.float64).astype(np.float32)
        samples -= self.offset[:, None]
        self.peak = max(samples.max(), -samples.min())
        samples /= self.peak or np.float32(1)
        self.covariance = np.zeros((len(samples),) * 2)
        step = CHUNK_VALUES // len(samples)
        for first in range(0, len(audio), step):
            wide = samples[:, first : first + step].astype(np.float64)
            self.covariance += wide @ wide.T

    def axes(self) -> tuple[Real, Real]:
        return principal_axes(self.covariance)

    def mixed(self, weights: Real) -> Real:
        """(..., channels) -> (..., samples)."""
        return np.asarray(np.dot(weights, self.samples))
