"""Recording statistics: one pass gives the downmix, its scale, and the energy over time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real
from cmfsep.audio.keeping import KeptAudio
from cmfsep.audio.recording import Block, BlockReader, Recording, windows
from cmfsep.audio.resampling import resample_blocks
from cmfsep.dsp.downmix import MIN_CHANNEL_SHARE, inclusive_mix, principal_axes
from cmfsep.progress import Progress, no_progress

# The sides are the principal components after the first. They tell where a sound comes from.
MAX_SIDES = 2
# A moment is a short piece of the recording that has its own covariance of the channels.
MOMENTS_PER_SECOND = 8
# Moments are shortened if one would hold more samples than this over all channels.
MAX_MOMENT_SAMPLES = 1 << 19
# Only an even spread of the moments' covariances is kept, with about this many values in all.
MAX_COVARIANCE_VALUES = 1 << 20


@dataclass(frozen=True)
class Statistics:
    """downmix: (channels,), a mix in which every source is heard, scaled to a peak of at most one.

    energy: (seconds,), of each second in all channels, on the same scale. offset: the downmix's mean.
    sides: (any number, channels), the next principal components, on the same scale.
    powers: (moments, channels), of moments spread over the recording. times: their middles, in seconds.
    """

    downmix: Real
    energy: Real
    offset: np.float32
    sides: Real
    powers: Real
    times: NDArray[np.float64]

    @property
    def axis(self) -> Real:
        """The downmix with unit norm."""
        wide = self.downmix.astype(np.float64) if self.downmix.any() else np.ones(len(self.downmix))
        return (wide / np.linalg.norm(wide)).astype(np.float32)

    def loud(self, rate: int) -> float:
        """The RMS of a fairly loud second, in the recording's own units. A slammed door does not move it."""
        scale = np.linalg.norm(self.downmix.astype(np.float64))
        return float(np.sqrt(np.quantile(self.energy, 0.7) / rate) / (scale or 1))


def measure(recording: Recording, progress: Progress = no_progress, *, inclusive: bool = True) -> Statistics:
    """inclusive: whether the downmix must hear every source, and not only the strongest."""
    channels = recording.channels
    rate = recording.rate
    length = recording.length
    per_second = max(MOMENTS_PER_SECOND, rate * channels // MAX_MOMENT_SAMPLES)
    count = -(-length * per_second // rate)
    edges = (-(-n * rate // per_second) for n in range(count + 1))
    spans = pairwise(edges)
    stride = -(-count * channels**2 // MAX_COVARIANCE_VALUES)
    moments = np.zeros((-(-count // stride), channels, channels))
    energy = np.zeros(-(-length // rate))
    covariance = np.zeros((channels, channels))
    total = np.zeros(channels)
    peak = 0.0
    for index, block in enumerate(windows(recording, spans)):
        if len(block):
            centred = block.T.astype(np.float64, order="C")
            sums = centred.sum(axis=1)
            total += sums
            centred -= sums[:, None] / len(block)
            products = centred @ centred.T
            covariance += products
            moments[index // stride] = products
            energy[index // per_second] += products.trace()
            peak = max(peak, centred.max(), -centred.min())
        progress((index + 1) / count)
    if peak < 1e-35:
        return Statistics(
            downmix=np.zeros(channels, np.float32),
            energy=np.zeros(len(energy), np.float32),
            offset=np.float32(0),
            sides=np.zeros((0, channels), np.float32),
            powers=np.zeros((1, channels), np.float32),
            times=np.zeros(1),
        )
    axes, strengths = principal_axes(covariance)
    axis = inclusive_mix(covariance, moments) if inclusive else axes[0]
    scale = 1 / (peak * np.abs(axis).sum())
    return Statistics(
        downmix=(axis * scale).astype(np.float32),
        energy=(energy * scale**2).astype(np.float32),
        offset=np.float32(total @ axis * scale / length),
        sides=(axes[strengths > MIN_CHANNEL_SHARE][1 : 1 + MAX_SIDES] * scale).astype(np.float32),
        powers=(np.einsum("mcc->mc", moments) * scale**2).astype(np.float32),
        times=(np.minimum(np.arange(1, len(moments) + 1) * stride, count) - 0.5) / per_second,
    )


class Downmix:
    """A Recording of the downmix at any rate. With `sides`, the sides follow it as further channels.

    kept: a cache that the first pass fills, so that later passes need not read the recording again.
    """

    def __init__(
        self,
        whole: Recording,
        statistics: Statistics,
        rate: int = 0,
        *,
        sides: bool = False,
        kept: KeptAudio | None = None,
    ) -> None:
        self._kept = kept
        self._complete = False
        self.whole = whole
        self.statistics = statistics
        self.name = whole.name
        self.rate = rate or whole.rate
        self.channels = 1 + len(statistics.sides) if sides else 1
        self.length = max(round(whole.length * self.rate / whole.rate), 1)

    def blocks(self) -> Iterator[Block]:
        if self._complete and self._kept and self._kept.whole:
            yield from self._kept.blocks(self.channels)
            return
        # The cache is detached until this pass ends, so that an abandoned pass leaves no partial one in use.
        kept = self._kept
        self._kept = None
        for block in self._mixed():
            if kept:
                kept.add(block)
            yield block
        self._kept = kept
        self._complete = True

    def _mixed(self) -> Iterator[Block]:
        weights = np.vstack([self.statistics.downmix, self.statistics.sides])[: self.channels].T

        def mix(block: Block) -> Block:
            mixed: Block = np.dot(block, weights)
            mixed[:, 0] -= self.statistics.offset
            return mixed

        mixes = map(mix, self.whole.blocks())
        reader = BlockReader(resample_blocks(mixes, self.channels, self.whole.rate, self.rate), self.channels)
        yield from reader.blocks(self.length)
        reader.finish()
