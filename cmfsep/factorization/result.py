"""What `factorize` returns."""

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from cmfsep.factorization.augmented import FactorModel, Factors
from cmfsep.factorization.real_form import real_bases, stack
from cmfsep.system.paths import StrPath, check_path


@dataclass(frozen=True, eq=False, kw_only=True)
class Factorization(Factors):
    """Y ≈ A X, or A X + B X* for acmf. A and B are (rows, rank) and X is (rank, samples), real for rcmf.

    fit: the share of Y's energy that the factors explain, 1 − ‖Y − Ŷ‖² / ‖Y‖².
    best_fits: the highest fit that each model can reach at this rank.
    noncircularity: from 0 for circular data, where acmf gains nothing over cmf, to 1 for real data.
    costs: the cost after each iteration, with any sparsity penalty, as a share of ½‖Y‖².
    converged: False if the iterations ran out first.
    """

    model: FactorModel
    fit: float
    best_fits: dict[str, float]
    noncircularity: float
    costs: NDArray[np.float64]
    converged: bool

    def sources(self) -> NDArray[np.float64]:
        """The real signals in X, (sources, samples), each at its level in the channel where it is loudest.

        They are the rows of X for rcmf; otherwise Re X[0], Im X[0], Re X[1] and so on.
        """
        if self.model == "rcmf":
            signals, bases = self.X.copy(), stack(self.A)
        else:
            signals = np.stack([self.X.real, self.X.imag], axis=1).reshape(-1, self.X.shape[1])
            bases = real_bases(self.A, 0 if self.B is None else self.B)
        signals *= np.abs(bases).max(axis=0)[:, None]
        return signals

    def save(self, file: BinaryIO | StrPath) -> None:
        """Write A, X, any B and the costs, as `numpy.savez` does."""
        if not hasattr(file, "write"):
            check_path("file", file)
        if self.B is None:
            np.savez(file, A=self.A, X=self.X, costs=self.costs)
        else:
            np.savez(file, A=self.A, B=self.B, X=self.X, costs=self.costs)
