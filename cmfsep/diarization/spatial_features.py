"""Spatial features: a complex angular central Gaussian (cACG) for each talker, p(z) ∝ (zᴴ R⁻¹ z)^−M / det R.

z is a cell's M channels at unit norm. People change seats, so R is learned from what is near in time, and
position says who is who only where the voices cannot.
"""

from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, power
from cmfsep.diarization.frames import STFT
from cmfsep.diarization.powerset import PowersetHmm
from cmfsep.spatial.filters import filtered, outer, whitening

# Every second bin up to about 4 kHz is used, since a bin says little that its neighbour does not.
BINS = slice(8, 264, 2)

# The frames of a block are judged by the same shapes, which are the matrices R.
BLOCK_FRAMES = 32
# A block's weight in another block's shapes decays with this time constant.
MEMORY_BLOCKS = 10
# A shape starts from this many cells' worth of sound from every direction.
PRIOR_CELLS = 1.0
# A frame's log-likelihood is scaled by this, since its cells are far from independent.
EVIDENCE_WEIGHT = 0.15
MAX_EVIDENCE_NATS = 4
# The evidence counts half when the talkers' mean cross-spectra are this squared distance apart.
HALF_TRUST_DISTANCE = 0.02


def spatial_spectra(audio: Real) -> Complex:
    """(samples, channels) at the rate of Frames -> (channels, frames, bins)."""
    return STFT.analyse(audio.T, BINS.stop)[..., BINS].copy()


def directions(audio: Real) -> Real:
    """(samples, channels) -> (frames, any): how each side goes with the downmix, in bands of four bins."""
    if audio.shape[1] == 1:
        return np.zeros((STFT.count(len(audio)), 0), np.float32)
    spectra = spatial_spectra(audio)
    crosses = spectra[1:] * spectra[0].conj() / (power(spectra).sum(axis=0) + TINY)
    return np.hstack(crosses.reshape(*crosses.shape[:2], -1, 4).mean(axis=3)).view(np.float32)


@dataclass(frozen=True)
class SpatialFeatures:
    """spectra: (channels, frames, bins), whitened, each cell of unit norm. weights: (frames, bins)."""

    spectra: Complex
    weights: Real

    @classmethod
    def of(cls, spectra: Complex) -> "SpatialFeatures":
        spectra = filtered(whitening(spectra), spectra)
        level = power(spectra).sum(axis=0) + TINY
        spectra /= np.sqrt(level)
        # A cell that is faint is the room's noise, and one that is fading is its echo.
        return cls(spectra, level / (level + np.roll(level, 1, axis=0) + 0.03 * level.mean(axis=0)))

    def _cross_spectra(self) -> Complex:
        """(sides, frames, bins): how each side goes with the downmix. Noise on a side averages to nothing."""
        crosses: Complex = self.spectra[1:] * self.spectra[0].conj() * self.weights
        return crosses

    def _trust(self, alone: Real) -> float:
        """From 0 to 1: how far the talkers' cross-spectra differ, in both the even and the odd blocks."""
        crosses = self._cross_spectra()
        parities = np.arange(len(alone)) // BLOCK_FRAMES % 2
        halves = []
        for parity in (0, 1):
            own = alone.T * (parities == parity)
            sums = own @ crosses
            weights = own @ self.weights + PRIOR_CELLS
            means = sums / weights
            halves.append(means[:, :, None] - means[:, None])
        counts = alone.sum(axis=0)
        pairs = np.minimum(counts[:, None], counts) * (1 - np.eye(len(counts)))
        distances = (halves[0] * halves[1].conj()).real.sum(axis=0).mean(axis=2)
        distance = max(float((pairs * distances).sum() / (pairs.sum() + TINY)), 0)
        return distance**2 / (distance**2 + HALF_TRUST_DISTANCE**2)

    def evidence(self, states: PowersetHmm, posteriors: Real) -> Real:
        """Each state's log-likelihood, (frames, states).

        A talker's shapes are learned from the frames in which `posteriors` has them alone. A frame has no
        say in the shapes that judge it, or a mistake would confirm itself.
        """
        channels, frames, bins = self.spectra.shape
        products = outer(self.spectra)
        starts = np.arange(0, frames, BLOCK_FRAMES)
        alone = posteriors[:, 1 : states.talkers + 1] ** 2
        parts = [slice(start, start + BLOCK_FRAMES) for start in starts]
        moments = np.array([alone[part].T @ (products[:, part] * self.weights[part]) for part in parts])
        gaps = np.abs(starts[:, None] - starts) / np.float32(BLOCK_FRAMES)
        memory = np.exp(-gaps / MEMORY_BLOCKS).astype(np.float32)
        np.fill_diagonal(memory, 0)
        moments = (memory @ moments.reshape(len(parts), -1)).reshape(len(parts), channels, channels, -1, bins)
        evidence = np.zeros(posteriors.shape, np.float32)
        for part, planes in zip(parts, moments, strict=True):
            fits = _densities(planes, products[:, part])
            first, second = fits[states.members[states.voices == 2].T]
            # In an overlap, one talker or the other has three quarters of the cells.
            single, first_leads, second_leads = (
                np.einsum("stf,tf->ts", np.log(x), self.weights[part])
                for x in (fits, first + second / 3, first / 3 + second)
            )
            normaliser = np.log(0.75) * self.weights[part].sum(axis=1, keepdims=True)
            scores = np.hstack([single, np.maximum(first_leads, second_leads) + normaliser])
            evidence[part, 1:] = EVIDENCE_WEIGHT * (scores - scores.max(axis=1, keepdims=True))
        return np.maximum(evidence, -MAX_EVIDENCE_NATS) * np.float32(self._trust(alone))


def _densities(planes: Real, products: Real) -> Real:
    """Each talker's angular Gaussian density in each cell: (talkers, frames, bins).

    planes: (channels, channels, talkers, bins), their moments. products: (channels², frames, bins).
    """
    channels = len(planes)
    matrices = planes.transpose(2, 3, 0, 1)
    lower = np.tril(matrices, -1) + 1j * np.triu(matrices, 1).swapaxes(2, 3)
    shapes = lower + lower.conj().swapaxes(2, 3) + np.eye(channels) * (matrices + PRIOR_CELLS / channels)
    inverses = np.linalg.inv(shapes)
    weights = np.tril(inverses.real) + np.tril(inverses.real, -1) - 2 * np.triu(inverses.imag, 1)
    weights *= np.linalg.det(shapes).real[:, :, None, None] ** (1 / channels)
    flat = weights.reshape(*weights.shape[:2], -1).astype(np.float32)
    result: Real = (np.einsum("jfs,stf->jtf", flat, products) + np.float32(1e-3)) ** -channels
    return result
