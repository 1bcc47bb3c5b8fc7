"""Complex matrices as real ones, with the real parts stacked on the imaginary parts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[Any]  # A matrix may be real or complex.


def energy(matrix: Matrix) -> float:
    return float(np.vdot(matrix, matrix).real)


def stack(matrix: Matrix) -> Matrix:
    """Real parts above imaginary parts, in double precision."""
    return np.concatenate([matrix.real, matrix.imag], dtype=np.float64)


def unstack(matrix: Matrix) -> Matrix:
    real, imaginary = np.split(matrix, 2)
    return np.asarray(real + 1j * imaginary)


def real_bases(a: Matrix, b: Matrix | float = 0) -> Matrix:
    """The real form of A X + B X*, for weights whose rows are Re X[0], Im X[0], Re X[1] and so on."""
    return stack(np.stack([a + b, 1j * (a - b)], axis=2).reshape(len(a), -1))


def stacked_blocks(data: Matrix, scale: float) -> Iterator[tuple[slice, Matrix]]:
    """The stacked form of data × scale, a few columns at a time, so that long data is never copied whole."""
    width = max(512, 8 * len(data))  # QR is fastest on blocks that fit the cache, and that are not square.
    for start in range(0, data.shape[1], width):
        columns = slice(start, start + width)
        block = stack(data[:, columns])
        block *= scale
        yield columns, block
