"""The three models of Looney and Mandic's "Augmented complex matrix factorisation", and their real form.

For complex data Y (rows, samples), bases A and B (rows, rank) and weights X (rank, samples):

    cmf   Y ≈ A X           (1)
    acmf  Y ≈ A X + B X*    (11)
    rcmf  Y ≈ A X, X real   (19)

With real parts stacked on imaginary ones, rcmf is an ordinary real factorisation of the same rank and
acmf one of twice the rank, so one solver serves all three. Numbers in brackets are the paper's equations.
This CMF is not Kameoka's, which factorises a spectrogram's magnitudes and gives each basis a phase.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[Any]  # real or complex
FactorModel = Literal["cmf", "acmf", "rcmf"]


@dataclass(frozen=True, eq=False)
class Factors:
    """A, X and, for acmf only, B."""

    A: Matrix
    X: Matrix
    B: Matrix | None = None

    def reconstruct(self) -> Matrix:
        """The model's estimate of Y."""
        return self.A @ self.X if self.B is None else self.A @ self.X + self.B @ self.X.conj()

    def cost(self, data: Matrix) -> float:
        """Half the squared error: (2), (12) and (20)."""
        return energy(data - self.reconstruct()) / 2

    def gradients(self, data: Matrix) -> "Factors":
        """The cost's slope along each entry's real part, plus j times that along its imaginary part."""
        error = self.reconstruct() - data
        for_a = error @ self.X.conj().T  # (6), (13), (22)
        for_x = self.A.conj().T @ error  # (7)
        if self.B is not None:
            return Factors(for_a, for_x + self.B.T @ error.conj(), error @ self.X.T)  # (16), (14)
        # For real weights this is half of (21), which moves X where the weights are X + X*.
        return Factors(for_a, for_x if np.iscomplexobj(self.X) else for_x.real)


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
    width = max(512, 8 * len(data))  # QR is fastest on blocks that fit the cache, and that are not square
    for start in range(0, data.shape[1], width):
        columns = slice(start, start + width)
        block = stack(data[:, columns])
        block *= scale
        yield columns, block


def to_factors(model: FactorModel, bases: Matrix, weights: Matrix) -> Factors:
    """The paper's factors from the real form, stack(Y) ≈ bases @ weights."""
    if model == "rcmf":
        return Factors(unstack(bases), weights)
    # Y ≈ P Re X + Q Im X, where Re X = (X + X*) / 2 and Im X = (X − X*) / 2j. For cmf, Q = jP.
    p, q = unstack(bases[:, 0::2]), unstack(bases[:, 1::2])
    x = np.ascontiguousarray(weights.T).view(np.complex128).T
    return Factors(p, x) if model == "cmf" else Factors((p - 1j * q) / 2, x, (p + 1j * q) / 2)


def noncircularity(core: Matrix, fourth_powers: float) -> float:
    """The norm of the pseudo-covariance Y Yᵀ over that of the covariance Y Yᴴ, the two halves of (9).

    `core` has the same two matrices as Y, and `fourth_powers` is the sum of ‖y‖⁴ over Y's columns y.
    Both squared norms are sums over pairs of columns. A column paired with itself adds ‖y‖⁴ to each,
    whatever the data, and would make a square circular matrix score 0.7; those pairs are left out.
    """
    products = core.conj().T @ core
    pseudo, plain = float(np.sum(products**2).real), energy(products)
    if plain - fourth_powers > 1e-9 * plain:  # otherwise the columns are orthogonal: no other pair counts
        pseudo, plain = pseudo - fourth_powers, plain - fourth_powers
    return float(np.sqrt(np.clip(pseudo / plain, 0, 1))) if plain else 0.0
