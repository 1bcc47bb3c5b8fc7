"""The short-time Fourier transform, in float32."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Real
from cmfsep.kernels import fourier

# This many frames cover each sample, unless a hop is asked for.
OVERLAP = 4
# The window is a sine to this power. A power of 1 gives the square root of Hann's window, and 2 gives Hann's.
TAPER = 1.3
FAST_SIZES = np.array(
    sorted(
        OVERLAP * 2**a * 3**b * 5**c * 7**d
        for a in range(18)
        for b in range(4)
        for c in (0, 1, 2)
        for d in (0, 1)
    )
)

FrameIndex = slice | NDArray[np.intp]


@dataclass(frozen=True)
class Stft:
    """Frame t covers samples (t + 1 - overlap) * hop up to (t + 1) * hop, with zeros outside the audio."""

    size: int
    overlap: int = OVERLAP

    @classmethod
    def lasting(cls, seconds: float, rate: float, overlap: int = OVERLAP) -> "Stft":
        """The transform of the fast size that is nearest to this duration."""
        sizes = FAST_SIZES[FAST_SIZES % overlap == 0]
        return cls(int(sizes[np.abs(sizes - seconds * rate).argmin()]), overlap)

    @classmethod
    def holding(cls, bins: int, overlap: int = OVERLAP) -> "Stft":
        """The transform of the smallest fast size that has this many bins."""
        sizes = FAST_SIZES[FAST_SIZES % overlap == 0]
        return cls(int(sizes[np.searchsorted(sizes, 2 * (bins - 1))]), overlap)

    @property
    def hop(self) -> int:
        return self.size // self.overlap

    @property
    def bins(self) -> int:
        return self.size // 2 + 1

    @cached_property
    def window(self) -> Real:
        return (np.sin(np.pi * np.arange(self.size) / self.size) ** TAPER).astype(np.float32)

    @cached_property
    def dual_window(self) -> Real:
        hops = self.window.reshape(self.overlap, self.hop)
        dual: Real = (hops / np.square(hops).sum(axis=0)).ravel()
        return dual

    def count(self, length: int) -> int:
        """The number of frames in audio of this length."""
        return -(-length // self.hop) + self.overlap - 1

    def length(self, count: int) -> int:
        """The most samples that so many frames cover in full."""
        return (count - self.overlap + 1) * self.hop

    def centres(self, length: int) -> NDArray[np.intp]:
        """The sample at the middle of each frame, of audio of this length."""
        return np.arange(1, self.count(length) + 1) * self.hop - self.size // 2

    def analyse(self, audio: Real, bins: int | None = None, frames: FrameIndex = slice(None)) -> Complex:
        """(..., samples) -> (..., frames, bins), of only so many bins and these frames if they are given."""
        if isinstance(frames, slice):
            frames = np.array(range(self.count(audio.shape[-1]))[frames])
        starts = (np.array(frames) + 1) * self.hop - self.size
        spectra = np.empty((*audio.shape[:-1], len(starts), min(bins or self.bins, self.bins)), np.complex64)
        for row in np.ndindex(audio.shape[:-1]):
            fourier.analyse(np.ascontiguousarray(audio[row], np.float32), starts, self.window, spectra[row])
        return spectra

    def synthesise(self, spectrum: Complex, length: int) -> Real:
        """(..., frames, bins) -> (..., length). Missing high bins count as zeros."""
        start = self.size - self.hop
        length = min(length, self.length(spectrum.shape[-2]))
        return self._summed(spectrum)[..., start:][..., :length]

    def overlap_add(self, spectrum: Complex) -> Real:
        """All the samples that frames cut from a stream touch. Fewer frames cover the first and the last."""
        return self._summed(spectrum) * _inverse_coverage(self, spectrum.shape[-2])

    def _summed(self, spectrum: Complex) -> Real:
        *batch, count, _ = spectrum.shape
        audio = np.zeros((*batch, (count - 1) * self.hop + self.size), np.float32)
        for row in np.ndindex(*batch):
            own = np.ascontiguousarray(spectrum[row], np.complex64)
            fourier.synthesise(own, self.dual_window, self.hop, audio[row])
        return audio

    def energies(self, audio: Real) -> Real:
        """(samples,) -> (frames,), of each frame under the window."""
        hops = np.square(np.pad(audio, (0, -len(audio) % self.hop))).reshape(-1, self.hop)
        parts = np.square(self.window).reshape(self.overlap, self.hop) @ hops.T
        return np.asarray(sum(np.pad(x, (self.overlap - 1 - n, n)) for n, x in enumerate(parts)))

    def envelope(self, gains: Real, length: int) -> Real:
        """(frames,) -> (length,): the gain on each sample that equals these gains on the frames."""
        overlaps = (self.window * self.dual_window).reshape(self.overlap, self.hop)[::-1]
        nearby = np.ascontiguousarray(sliding_window_view(gains, self.overlap))
        return np.asarray(nearby @ overlaps.copy(), np.float32).ravel()[:length]

    def make_consistent(self, spectrum: Complex, *, cut: bool = False) -> Complex:
        """The nearest spectrum that a signal really has. cut: whether the signal outlasts these frames."""
        count, bins = spectrum.shape[-2:]
        if cut:
            return self.analyse(self.overlap_add(spectrum), bins, slice(self.overlap - 1, 1 - self.overlap))
        return self.analyse(self.synthesise(spectrum, self.length(count)), bins)


@lru_cache(maxsize=8)
def _inverse_coverage(stft: Stft, count: int) -> Real:
    """One over the share of each sample that so many frames hold."""
    held = np.pad(np.ones(count, np.float32), stft.overlap - 1)
    return np.asarray(1 / stft.envelope(held, stft.length(len(held))).clip(1e-3))
