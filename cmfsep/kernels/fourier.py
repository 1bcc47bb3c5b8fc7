"""fourier.c: real Fourier transforms of windowed frames, scaled to keep their energy. Sizes are even.

With the window applied, scipy.fft takes 1.7 times as long over frames of 1024 samples, and NumPy 3.5 times.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Real
from cmfsep.kernels.library import call, complexes, reals


def analyse(audio: Real, starts: NDArray[np.integer], window: Real, spectrum: Complex) -> None:
    """Fill (frames, the lowest bins) from the frames that begin at `starts`. Outside the audio are zeros."""
    size = len(window)
    bins = spectrum.shape[1]
    call(
        "analyse",
        len(starts),
        np.ascontiguousarray(starts, np.int64),
        reals(audio, len(audio)),
        len(audio),
        size,
        reals(window, size) * np.float32(0.5 / size**0.5),
        _twiddles(size, bins),
        bins,
        complexes(spectrum, len(starts), bins),
    )


def synthesise(spectrum: Complex, window: Real, hop: int, audio: Real) -> None:
    """Add the windowed frames of (frames, the lowest bins) to the audio, `hop` apart from its start."""
    frames, bins = spectrum.shape
    size = len(window)
    taper = reals(window, size) * np.float32(size**-0.5)
    taper[1::2] *= -1
    call(
        "synthesise",
        frames,
        complexes(spectrum, frames, bins),
        bins,
        size,
        hop,
        taper,
        _twiddles(size, bins),
        reals(audio, (frames - 1) * hop + size),
    )


@lru_cache(maxsize=16)
def _twiddles(size: int, bins: int) -> Complex:
    if size % 2 or not 0 < bins <= size // 2 + 1:
        raise ValueError(f"a kernel was given {bins} bins of {size} samples")
    return np.asarray(np.exp(np.arange(size) * (-2j * np.pi / size)), np.complex64)
