"""The short-time Fourier transform, in float32."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Real

OVERLAP = 4  # frames that cover each sample, unless a hop is asked for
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
    """Frame t covers samples (t + 1 - overlap) * hop up to (t + 1) * hop, with zeros outside the audio."""

    size: int
    overlap: int = OVERLAP

    @classmethod
    def lasting(cls, seconds: float, rate: float, overlap: int = OVERLAP) -> "Stft":
        """The quick size that is nearest to this duration."""
        sizes = FAST_SIZES[FAST_SIZES % overlap == 0]
        return cls(int(sizes[np.abs(sizes - seconds * rate).argmin()]), overlap)

    @classmethod
    def holding(cls, bins: int, overlap: int = OVERLAP) -> "Stft":
        """The smallest quick size that has this many bins."""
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
    def _dual_window(self) -> Real:
        hops = self.window.reshape(self.overlap, self.hop)
        dual: Real = (hops / np.square(hops).sum(axis=0)).ravel()
        return dual

    def frames(self, audio: Real) -> Real:
        """(..., samples) -> a view of (..., frames, size), not yet windowed."""
        lead, length = self.size - self.hop, audio.shape[-1]
        padded = np.zeros((*audio.shape[:-1], 2 * lead + -(-length // self.hop) * self.hop), np.float32)
        padded[..., lead : lead + length] = audio
        return sliding_window_view(padded, self.size, axis=-1)[..., :: self.hop, :]

    def centres(self, length: int) -> NDArray[np.intp]:
        """The sample at the middle of each frame, of audio of this length."""
        return np.arange(1, -(-length // self.hop) + self.overlap) * self.hop - self.size // 2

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
        hops = frames.reshape(*batch, count, self.overlap, self.hop)
        audio = hops[..., self.overlap - 1 :, 0, :].copy()
        for i in range(1, self.overlap):
            audio += hops[..., self.overlap - 1 - i : count - i, i, :]
        result: Real = audio.reshape(*batch, -1)[..., :length].astype(np.float32, copy=False)
        return result

    def make_consistent(self, spectrum: Complex) -> Complex:
        """The nearest spectrum that some signal really has."""
        count, bins = spectrum.shape[-2:]
        return self.analyse(self.synthesise(spectrum, (count - self.overlap + 1) * self.hop))[..., :bins]
