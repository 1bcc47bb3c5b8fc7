"""From a caller's data to a matrix that can be factorised, or an error that says why not."""

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.audio.recording import as_samples, check_shape
from cmfsep.errors import CmfsepError
from cmfsep.factorization.real_form import Matrix, stacked_blocks

MAX_SHORTER_SIDE = 5000  # The time grows with the square of the matrix's shorter side.
MAX_ENTRY = 1e300  # Double precision ends at 1.8e308, and the weights can be larger than the entries.


def pair_channels(data: ArrayLike) -> Matrix:
    """Turn (samples, channels) into complex (channels / 2, samples), without a copy if the layout allows."""
    audio = as_samples(data, "the audio")
    channels = audio.shape[1]
    check_shape("the audio", 1, channels)
    if channels % 2:
        raise CmfsepError(
            f"the audio has an odd number of channels ({channels}); expected an even number, as each pair "
            "becomes the real and imaginary parts of one row; drop a channel or add one"
        )
    real, paired = (np.float32, np.complex64) if audio.dtype == np.float32 else (np.float64, np.complex128)
    return np.ascontiguousarray(audio, real).view(paired).T


def as_matrix(data: ArrayLike) -> Matrix:
    if np.ma.is_masked(data):
        raise CmfsepError("the data has masked entries; fill them first")
    try:
        matrix = np.asarray(data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise CmfsepError(f"the data cannot be made an array ({error}); expected a matrix") from error
    if matrix.dtype.kind not in "biufc":
        raise CmfsepError(f"the data has type {matrix.dtype}; expected real or complex numbers")
    if matrix.ndim != 2 or not matrix.size:
        raise CmfsepError(f"the data has shape {matrix.shape}; expected (rows, samples), neither of them 0")
    return matrix


def check_size(matrix: Matrix, rank: int) -> None:
    size, shorter = "{} × {}".format(*matrix.shape), min(matrix.shape)
    if shorter > MAX_SHORTER_SIDE:
        raise CmfsepError(f"the matrix is {size}; expected a shorter side of at most {MAX_SHORTER_SIDE}")
    if rank > shorter:
        raise CmfsepError(f"rank {rank} is too large for a {size} matrix; expected at most {shorter}")


def unit_scale(matrix: Matrix) -> float:
    """A power of two that brings the largest entry near 1, so that no square overflows or underflows."""
    with np.errstate(over="ignore"):  # A long double may overflow a double, and is then refused below.
        peak = np.max([np.abs(block).max() for _, block in stacked_blocks(matrix, 1)])
    if not peak <= MAX_ENTRY:
        raise CmfsepError(
            f"the data holds NaN, infinity or values past {MAX_ENTRY:g}; expected finite numbers"
        )
    _, exponent = np.frexp(peak)
    return 2.0 ** -max(int(exponent), -900)  # The bound keeps the scale of subnormal data finite.
