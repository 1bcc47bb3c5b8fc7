"""Recording statistics: one pass gives the downmix, its scale, and the energy over time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real
from cmfsep.audio.keeping import KeptAudio
from cmfsep.audio.recording import Block, BlockReader, Recording, windows
from cmfsep.audio.resampling import resample_blocks
from cmfsep.dsp.downmix import FAINTEST, inclusive_mix, principal_axes
from cmfsep.progress import Progress, no_progress

SIDES = 2  # principal components after the first, which tell where a sound comes from
MOMENTS = 8  # in a second, each with its own covariance of the channels
HELD = 1 << 19  # samples of all channels in one of those, at most
KEPT = 1 << 20  # values of those, spread over the recording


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
        """The root mean square of a fairly loud second, which no door sets, in the recording's own units."""
        scale = np.linalg.norm(self.downmix.astype(np.float64))
        return float(np.sqrt(np.quantile(self.energy, 0.7) / rate) / (scale or 1))


def measure(recording: Recording, progress: Progress = no_progress, *, inclusive: bool = True) -> Statistics:
    """inclusive: whether the downmix must hear every source, and not only the strongest."""
    channels, rate, length = recording.channels, recording.rate, recording.length
    each = max(MOMENTS, rate * channels // HELD)  # moments in a second
    count = -(-length * each // rate)
    spans = ((-(-n * rate // each), -(-(n + 1) * rate // each)) for n in range(count))
    stride = -(-count * channels**2 // KEPT)
    moments, energy = np.zeros((-(-count // stride), channels, channels)), np.zeros(-(-length // rate))
    covariance, total, peak = np.zeros((channels, channels)), np.zeros(channels), 0.0
    for index, block in enumerate(windows(recording, spans)):
        if len(block):
            centred = block.T.astype(np.float64, order="C")
            total += (sums := centred.sum(axis=1))
            centred -= sums[:, None] / len(block)
            covariance += (products := centred @ centred.T)
            moments[index // stride] = products
            energy[index // each] += products.trace()
            peak = max(peak, centred.max(), -centred.min())
        progress((index + 1) / count)
    if peak < 1e-35:
        nothing = np.zeros((1, channels), np.float32)
        return Statistics(
            nothing[0], np.zeros(len(energy), np.float32), np.float32(0), nothing[:0], nothing, np.zeros(1)
        )
    axes, strengths = principal_axes(covariance)
    axis = inclusive_mix(covariance, moments) if inclusive else axes[0]
    scale = 1 / (peak * np.abs(axis).sum())
    offset = np.float32(total @ axis * scale / length)
    powers = (np.einsum("mcc->mc", moments) * scale**2).astype(np.float32)
    times = (np.minimum(np.arange(1, len(moments) + 1) * stride, count) - 0.5) / each
    sides = (axes[strengths > FAINTEST][1 : 1 + SIDES] * scale).astype(np.float32)
    return Statistics(
        (axis * scale).astype(np.float32),
        (energy * scale**2).astype(np.float32),
        offset,
        sides,
        powers,
        times,
    )


class Downmix:
    """A Recording of the downmix at any rate, and after it, if asked for, of the sides.

    kept: where its first pass is kept for the others.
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
        self._kept, self._complete = kept, False
        self.whole, self.statistics, self.name, self.rate = whole, statistics, whole.name, rate or whole.rate
        self.channels = 1 + sides * len(statistics.sides)
        self.length = max(round(whole.length * self.rate / whole.rate), 1)

    def blocks(self) -> Iterator[Block]:
        if self._complete and self._kept and self._kept.whole:
            yield from self._kept.blocks(self.channels)
            return
        kept, self._kept = self._kept, None
        for block in self._mixed():
            if kept:
                kept.add(block)
            yield block
        self._kept, self._complete = kept, True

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
