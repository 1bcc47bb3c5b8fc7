"""A first hearing of a whole recording, which keeps a bounded sample of it to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cmfsep.audio.recording import Recording, even_blocks, windows
from cmfsep.core.dictionary import Grid
from cmfsep.diarization.spatial_features import MAX_CHANNELS
from cmfsep.dsp.arrays import Complex, Real
from cmfsep.dsp.downmix import FAINTEST, inclusive_mix, principal_axes
from cmfsep.dsp.stft import Stft
from cmfsep.progress import Progress

PIECE_SECONDS = 4  # the sample is made of such pieces
MOMENTS = 8  # in a second, each with its own covariance of the channels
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


def measure(recording: Recording, progress: Progress) -> Statistics:
    channels, rate, length = recording.channels, recording.rate, recording.length
    count = -(-length * MOMENTS // rate)
    spans = ((-(-n * rate // MOMENTS), -(-(n + 1) * rate // MOMENTS)) for n in range(count))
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
            energy[index // MOMENTS] += products.trace()
            peak = max(peak, centred.max(), -centred.min())
        progress((index + 1) / count)
    if peak < 1e-35:
        nothing = np.zeros((1, channels), np.float32)
        return Statistics(
            nothing[0], np.zeros(len(energy), np.float32), np.float32(0), nothing[:0], nothing, np.zeros(1)
        )
    axis = inclusive_mix(covariance, moments)
    scale = 1 / (peak * np.abs(axis).sum())
    offset = np.float32(total @ axis * scale / length)
    powers = (np.einsum("mcc->mc", moments) * scale**2).astype(np.float32)
    times = (np.minimum(np.arange(1, len(moments) + 1) * stride, count) - 0.5) / MOMENTS
    axes, strengths = principal_axes(covariance)
    sides = (axes[strengths > FAINTEST][1:MAX_CHANNELS] * scale).astype(np.float32)
    return Statistics(
        (axis * scale).astype(np.float32),
        (energy * scale**2).astype(np.float32),
        offset,
        sides,
        powers,
        times,
    )


def choose_pieces(levels: Statistics, seconds: float, wanted: Sequence[int] = ()) -> set[int]:
    """Pieces of about so many seconds in all: those of the `wanted` seconds, and an even spread of others."""
    length = len(levels.energy)
    if length <= seconds:
        return set(range(-(-length // PIECE_SECONDS)))
    pieces = np.add.reduceat(levels.energy, np.arange(0, length, PIECE_SECONDS))
    chosen = set(np.array(wanted, int) // PIECE_SECONDS)
    # A long silence, such as a break in a meeting, would use up the sample and teach nothing.
    loud = np.percentile(pieces[pieces > 0], 90) if pieces.any() else 0
    rest = np.setdiff1d(np.flatnonzero(pieces >= 1e-3 * loud), list(chosen))
    room = min(max(int(seconds // PIECE_SECONDS) - len(chosen), 0), len(rest))
    chosen.update(rest[np.linspace(0, len(rest) - 1, room).round().astype(int)])
    return chosen


def sample_spectra(
    recording: Recording, levels: Statistics, stft: Stft, grid: Grid, seconds: float, progress: Progress
) -> list[Complex]:
    """The downmix's spectra, each (frames, grid.bins), over pieces that last about so many seconds in all."""
    pieces = choose_pieces(levels, seconds)
    return [
        stft.analyse(audio - audio.mean())[:, : grid.bins].copy()
        for audio in _pieces(recording, levels, pieces, progress)
    ]


def _pieces(recording: Recording, levels: Statistics, wanted: set[int], progress: Progress) -> Iterator[Real]:
    held = []
    for second, block in enumerate(even_blocks(recording, recording.rate)):
        if second // PIECE_SECONDS in wanted:
            held.append(block @ levels.downmix)
        if held and (len(held) == PIECE_SECONDS or second == len(levels.energy) - 1):
            yield np.concatenate(held)
            held = []
        progress((second + 1) / len(levels.energy))
