"""Channels as their principal components. Unlike a sum, these lose nothing to antiphase or a dead channel."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from cmfsep.dsp.arrays import Real

CHUNK = 1 << 18  # values that are copied at a time

# A channel with a source that a mix does not hear
FAINTEST = 1e-5  # of the mix's level is the least that it has
VARIED = 4  # times its quiet moments is the least that it reaches, or it is hiss or hum
UNRELATED = 0.5  # bounds its likeness to the mix, in waveform and in loudness
RAISED = 0.5  # of the mix's amplitude is what it is then given


class Channels:
    """Audio of (samples, channels) without its offset and at a peak of one, made only as it is needed.

    No source owns a DC offset, and it would swamp the low bins.
    """

    def __init__(self, audio: Real) -> None:
        self._audio = audio
        totals, highs, lows = zip(
            *(
                (part.sum(axis=1, dtype=np.float64), part.max(axis=1), part.min(axis=1))
                for part in self._parts()
            ),
            strict=True,
        )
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
        step = CHUNK // self._audio.shape[1]
        for first in range(0, len(self._audio), step):
            yield np.ascontiguousarray(self._audio[first : first + step].T)

    def _scaled(self, samples: Real, offset: Real) -> Real:
        return (samples - offset) / (self.peak or np.float32(1))


def principal_axes(covariance: NDArray[np.floating]) -> tuple[Real, Real]:
    """Orthonormal mixes, (components, channels), strongest first, and their energies over the first's."""
    energies, columns = np.linalg.eigh(covariance.astype(np.float64))
    axes = columns.T[::-1]
    # Give the strongest channel a positive sign, whatever LAPACK chose. The tilt breaks ties.
    tilted = np.abs(axes) * np.linspace(1.01, 1, len(axes))
    axes *= np.sign(np.take_along_axis(axes, tilted.argmax(axis=1)[:, None], axis=1))
    return axes.astype(np.float32), (energies[::-1] / energies[-1]).astype(np.float32)


def inclusive_mix(total: NDArray[np.float64], moments: NDArray[np.float64]) -> Real:
    """Weights of unit norm with which every source is heard: (channels,).

    That is the strongest component, and any channel with a source to itself, as the far end of a call has.
    total: the covariance of all the audio. moments: (any number, channels, channels), of short pieces of it.
    """
    mix = principal_axes(total)[0][0].astype(np.float64)
    level = _loud(moments @ mix @ mix)
    for channel in np.argsort(-total.diagonal(), kind="stable"):
        shared = total[channel] @ mix / (mix @ total @ mix)
        if shared * (total[channel] @ mix) >= UNRELATED * total[channel, channel]:
            continue
        rest = np.eye(len(mix))[channel] - shared * mix
        heard, own = (np.maximum(moments @ weights @ weights, 0) for weights in (mix, rest))
        if _loud(own) <= FAINTEST * level or _loud(own) < VARIED * np.quantile(own[own > 0], 0.1):
            continue
        ours, theirs = (x - x.mean() for x in (np.log(e + 1e-3 * _loud(e) + 1e-300) for e in (own, heard)))
        if ours @ theirs < UNRELATED * np.linalg.norm(ours) * np.linalg.norm(theirs):
            weight = max(RAISED * np.sqrt(level / _loud(own)), abs(mix[channel]))
            mix[channel] = np.copysign(weight, mix[channel])
    return np.asarray(mix / np.linalg.norm(mix), np.float32)


def _loud(energies: NDArray[np.float64]) -> float:
    """The level above which half of the energy lies. Pauses do not move it."""
    ranked = np.sort(np.maximum(energies, 0))
    return float(ranked[np.searchsorted(ranked.cumsum(), ranked.sum() / 2)])
