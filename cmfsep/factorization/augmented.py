"""The three models of Looney and Mandic's "Augmented complex matrix factorisation", and their real form.

For complex data Y (rows, samples), bases A and B (rows, rank) and weights X (rank, samples):

    cmf   Y ≈ A X           (1)
    acmf  Y ≈ A X + B X*    (11)
    rcmf  Y ≈ A X, X real   (19)

With real parts stacked on imaginary ones, rcmf is an ordinary real factorisation of the same rank and
acmf one of twice the rank, so one solver serves all three. Numbers in brackets are the paper's equations.
This CMF is not Kameoka's, which factorises a spectrogram's magnitudes and gives each basis a phase.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cmfsep.errors import CmfsepError
from cmfsep.factorization.checks import as_matrix
from cmfsep.factorization.real_form import Matrix, energy, unstack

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
        return energy(self._error(data)) / 2

    def gradients(self, data: Matrix) -> "Factors":
        """The cost's slope along each entry's real part, plus j times that along its imaginary part."""
        error = self._error(data)
        for_a = error @ self.X.conj().T  # (6), (13), (22)
        for_x = self.A.conj().T @ error  # (7)
        if self.B is not None:
            return Factors(for_a, for_x + self.B.T @ error.conj(), error @ self.X.T)  # (16), (14)
        # For real weights this is half of (21), because the paper writes those weights as X + X*.
        return Factors(for_a, for_x if np.iscomplexobj(self.X) else for_x.real)

    def _error(self, data: Matrix) -> Matrix:
        data, estimate = as_matrix(data), self.reconstruct()
        if data.shape != estimate.shape:
            raise CmfsepError(f"the data has shape {data.shape}; expected {estimate.shape}, as factorised")
        error: Matrix = estimate - data
        return error


def to_factors(model: FactorModel, bases: Matrix, weights: Matrix) -> Factors:
    """The paper's factors from the real form, stack(Y) ≈ bases @ weights."""
    if model == "rcmf":
        return Factors(unstack(bases), weights)
    # Y ≈ P Re X + Q Im X, where Re X = (X + X*) / 2 and Im X = (X − X*) / 2j. For cmf, Q = jP.
    p, q = unstack(bases[:, 0::2]), unstack(bases[:, 1::2])
    # The rows of the weights are Re X[0], Im X[0], Re X[1] and so on, so X can be a view and not a copy.
    x = np.ascontiguousarray(weights.T).view(np.complex128).T
    return Factors(p, x) if model == "cmf" else Factors((p - 1j * q) / 2, x, (p + 1j * q) / 2)
