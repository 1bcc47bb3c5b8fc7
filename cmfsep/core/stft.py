"""The short-time Fourier transform, in float32, with frames that overlap by three quarters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cmfsep.core.arrays import Complex, Real

OVERLAP = 4  # frames that cover each sample
TAPER = 1.3  # the window is a sine to this power: 1 is the square root of Hann's, 2 is Hann's
FAST_SIZES = np.array(
    sorted(
        OVERLAP * 2**a * 3**b * 5**c * 7**d
        for a in range(18)
        for b in range(4)
        for c in (0, 1, 2)
        for d in (0, 1)
    )
)


@dataclass(frozen=True)
class Stft:
    """Frame t covers samples (t - 3) * hop up to (t + 1) * hop, with zeros outside the audio."""

    size: int

    @classmethod
    def lasting(cls, seconds: float, rate: float) -> "Stft":
        """The quick size that is nearest to this duration."""
        return cls(int(FAST_SIZES[np.abs(FAST_SIZES - seconds * rate).argmin()]))

    @classmethod
    def holding(cls, bins: int) -> "Stft":
        """The smallest quick size that has this many bins."""
        return cls(int(FAST_SIZES[np.searchsorted(FAST_SIZES, 2 * (bins - 1))]))

    @property
    def hop(self) -> int:
        return self.size // OVERLAP

    @property
    def bins(self) -> int:
        return self.size // 2 + 1

    @cached_property
    def window(self) -> Real:
        return (np.sin(np.pi * np.arange(self.size) / self.size) ** TAPER).astype(np.float32)

    @cached_property
    def _dual_window(self) -> Real:
        hops = self.window.reshape(OVERLAP, self.hop)
        dual: Real = (hops / np.square(hops).sum(axis=0)).ravel()
        return dual

    def frames(self, audio: Real) -> Real:
        """(..., samples) -> a view of (..., frames, size), not yet windowed."""
        lead, length = self.size - self.hop, audio.shape[-1]
        padded = np.zeros((*audio.shape[:-1], 2 * lead + -(-length // self.hop) * self.hop), np.float32)
        padded[..., lead : lead + length] = audio
        return sliding_window_view(padded, self.size, axis=-1)[..., :: self.hop, :]

    def transform(self, frames: Real) -> Complex:
        # With the default norm NumPy works in double precision, at a third of the speed.
        return np.fft.rfft(frames * self.window, norm="ortho").astype(np.complex64, copy=False)

    def analyse(self, audio: Real) -> Complex:
        """(..., samples) -> (..., frames, bins)."""
        return self.transform(self.frames(audio))

    def synthesise(self, spectrum: Complex, length: int) -> Real:
        """(..., frames, bins) -> (..., length). Missing high bins count as zeros."""
        *batch, count, _ = spectrum.shape
        frames = np.fft.irfft(spectrum, self.size, norm="ortho")
        frames *= self._dual_window
        hops = frames.reshape(*batch, count, OVERLAP, self.hop)
        audio = hops[..., OVERLAP - 1 :, 0, :].copy()
        for i in range(1, OVERLAP):
            audio += hops[..., OVERLAP - 1 - i : count - i, i, :]
        result: Real = audio.reshape(*batch, -1)[..., :length].astype(np.float32, copy=False)
        return result

    def make_consistent(self, spectrum: Complex) -> Complex:
        """The nearest spectrum that some signal really has."""
        count, bins = spectrum.shape[-2:]
        return self.analyse(self.synthesise(spectrum, (count - OVERLAP + 1) * self.hop))[..., :bins]
