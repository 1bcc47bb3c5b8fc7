"""Array types, and the small operations that every model needs.

Spectra are (frames, bins), so that a frame is contiguous; several sources' are (sources, frames, bins).
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Real = NDArray[np.float32]
Complex = NDArray[np.complex64]
Indices = NDArray[np.int32]
Flags = NDArray[np.bool_]

# Guards divisions. It can be absolute because audio is scaled to a peak of one before it gets here.
TINY = np.float32(1e-15)
CACHE_LINE_BYTES = 64


def shares(amounts: Real, axis: int = 0) -> Real:
    """Non-negative amounts as fractions that sum to one. Where all are zero, they share alike."""
    padded = amounts + TINY
    padded /= padded.sum(axis=axis, keepdims=True)
    return padded


def sigmoid(log_odds: Real) -> Real:
    """Their probabilities. They are clipped first, so that the exponential cannot overflow."""
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-30, 30))))


def power(spectrum: Complex) -> Real:
    """NumPy takes a third less time over the magnitudes than over the strided real and imaginary parts."""
    result: Real = np.abs(spectrum)
    result *= result
    return result


def scale_frames(spectra: Complex, gains: Real) -> Complex:
    """(..., frames, bins) times (..., frames). As pairs of floats, it takes half the time."""
    floats = np.ascontiguousarray(spectra).view(np.float32)
    return np.multiply(floats, gains[..., None], dtype=np.float32).view(np.complex64)


def planes(spectrum: Complex) -> Real:
    """(..., bins) -> (..., 2, bins), real parts and then imaginary parts, as the kernels take them."""
    return np.stack([spectrum.real, spectrum.imag], axis=-2)


def norms(rows: Real) -> Real:
    result: Real = np.sqrt(np.einsum("...f,...f->...", rows, rows)) + TINY
    return result


def slices(edges: Indices) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


def largest(values: Real, count: int) -> NDArray[np.intp]:
    """Where the `count` largest values are along the last axis, in no particular order."""
    count = min(count, values.shape[-1])
    return np.argpartition(values, -count, axis=-1)[..., -count:]


def aligned_stack(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate into memory that starts on a cache line, so that the widest loads do not straddle two."""
    size = sum(part.nbytes for part in parts)
    memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    return np.concatenate(parts, out=memory[start : start + size].view(parts[0].dtype).reshape(shape))
