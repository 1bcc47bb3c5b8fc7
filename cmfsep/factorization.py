"""Factorise a complex matrix, or the channels of a microphone array, by CMF, ACMF or RCMF."""

from dataclasses import dataclass
from numbers import Integral
from typing import BinaryIO, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import threadpool_limits

from cmfsep.core import als, augmented, constrained_als
from cmfsep.core.augmented import FactorModel, Factors, Matrix, stack
from cmfsep.core.constrained_als import Constraints
from cmfsep.core.unmixing import unmix
from cmfsep.errors import CmfsepError
from cmfsep.recording import Progress, check_shape, no_progress
from cmfsep.settings import check_choice

Start = Literal["svd", "random"]

MAX_SHORTER_SIDE = 5000  # time grows with its square
MAX_ENTRY = 1e300  # leaves double precision room for the weights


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
            bases = augmented.real_bases(self.A, 0 if self.B is None else self.B)
        signals *= np.abs(bases).max(axis=0)[:, None]
        return signals

    def save(self, file: BinaryIO) -> None:
        """Write A, X, any B and the costs to an open file, as .npz."""
        if self.B is None:
            np.savez(file, A=self.A, X=self.X, costs=self.costs)
        else:
            np.savez(file, A=self.A, B=self.B, X=self.X, costs=self.costs)


def factorize(
    data: ArrayLike,
    *,
    model: FactorModel,
    rank: int,
    audio: bool = False,
    nonnegative: bool = False,
    weight_sparsity: float = 0.0,
    basis_sparsity: float = 0.0,
    start: Start = "svd",
    seed: int = 0,
    tolerance: float = 1e-7,
    max_iterations: int = 10_000,
    progress: Progress = no_progress,
) -> Factorization:
    """Factorise a real or complex matrix Y of shape (rows, samples) by alternating least squares.

    model: "cmf" for Y ≈ A X, "acmf" for Y ≈ A X + B X*, "rcmf" for Y ≈ A X with real X.
    rank: the number of rows of X, at most Y's shorter side.
    audio: `data` is (samples, channels). Each pair of neighbouring channels becomes the real and the
        imaginary part of a row, and of all equally good factors those with the sparsest spectra are returned.
    nonnegative, weight_sparsity, basis_sparsity: for rcmf, keep X ≥ 0 and penalise Σ|X| and Σ|A|.
        The sparsities do not depend on Y's scale; 0.01 is mild and 0.3 is strong.
    start: "svd", or "random", drawn from `seed`.
    tolerance: stop when an iteration lowers the cost by less than this share of it.
    """
    check_choice("model", model, FactorModel)
    check_choice("start", start, Start)
    for name, value, least in [("rank", rank, 1), ("max_iterations", max_iterations, 1), ("seed", seed, 0)]:
        if not isinstance(value, Integral) or value < least:
            raise CmfsepError(f"{name} is {value!r}; expected a whole number, at least {least}")
    shares = {"tolerance": tolerance, "weight_sparsity": weight_sparsity, "basis_sparsity": basis_sparsity}
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise CmfsepError(f"{name} is {share!r}; expected 0 to 1")
    constraints = Constraints(nonnegative, weight_sparsity, basis_sparsity)
    if constraints != Constraints() and model != "rcmf":
        raise CmfsepError(f"{model} has complex weights; non-negativity and sparsity need the rcmf model")

    matrix = pair_channels(np.asarray(data)) if audio else np.asarray(data)
    check_matrix(matrix, rank)
    stopping = als.Stopping(tolerance, max_iterations, progress)
    # The blocks are too small to gain from threads, and the rounding would depend on how many there are.
    with threadpool_limits(1, "blas"):
        return solve(matrix, model, rank, constraints, seed if start == "random" else None, stopping, audio)


def solve(
    matrix: Matrix,
    model: FactorModel,
    rank: int,
    constraints: Constraints,
    seed: int | None,
    stopping: als.Stopping,
    audio: bool,
) -> Factorization:
    scale = unit_scale(matrix)
    core, fourth_powers = als.compress(matrix, scale)
    forms = {"cmf": (core, rank), "acmf": (stack(core), 2 * rank), "rcmf": (stack(core), rank)}
    optima = {name: als.least_cost(*form) for name, form in forms.items()}
    form, components = forms[model]
    # Zero columns change nothing, and give acmf on very few samples the dimensions that it asks for.
    form = np.pad(form, ((0, 0), (0, max(components - form.shape[1], 0))))
    bases = als.svd_start(form, components) if seed is None else als.random_start(form, components, seed)

    if constraints == Constraints():
        solution = als.alternate(form, bases, optima[model], stopping)
        bases, weights = expand(matrix, scale, solution.bases, model, audio)
        error = solution.costs[-1]
    else:
        scale /= np.sqrt(augmented.energy(core) / matrix.shape[1]) or 1
        stacked = stack(matrix)
        stacked *= scale
        if seed is None:
            bases = constrained_als.extreme_columns(stacked, bases)
        solution = constrained_als.fit(stacked, bases, constraints, stopping)
        bases, weights = solution.bases, solution.weights
        stacked -= bases @ weights
        error = augmented.energy(stacked) / matrix.shape[1]

    weights /= scale
    factors = augmented.to_factors(model, bases, weights)
    return Factorization(
        factors.A,
        factors.X,
        factors.B,
        model=model,
        fit=1 - error,
        best_fits={name: 1 - cost for name, cost in optima.items()},
        noncircularity=augmented.noncircularity(core, fourth_powers),
        costs=np.array(solution.costs),
        converged=solution.converged,
    )


def expand(
    matrix: Matrix, scale: float, bases: Matrix, model: FactorModel, audio: bool
) -> tuple[Matrix, Matrix]:
    """The real form of orthonormal bases fitted to the core, and the weights of every sample."""
    if model == "cmf":
        bases = augmented.real_bases(bases)
    weights = np.empty((bases.shape[1], matrix.shape[1]), order="F")  # X is then a view of it
    for columns, block in augmented.stacked_blocks(matrix, scale):
        weights[:, columns] = bases.T @ block
    if audio:
        unmix(bases, weights, paired=model == "cmf")
    return bases, weights


def pair_channels(audio: Matrix) -> Matrix:
    """(samples, channels) as complex (channels / 2, samples), without a copy where the layout allows."""
    if audio.ndim not in (1, 2) or audio.dtype.kind not in "fi":
        raise CmfsepError(
            f"the audio is a {audio.dtype} array of shape {audio.shape}; "
            "expected floats or signed integers of shape (samples, channels)"
        )
    channels = audio.shape[1] if audio.ndim == 2 else 1
    check_shape("the audio", 1, channels)
    if channels % 2:
        raise CmfsepError(
            f"the audio has an odd number of channels ({channels}); expected an even number, as each pair "
            "becomes the real and imaginary parts of one row; drop a channel or add one"
        )
    real, paired = (np.float32, np.complex64) if audio.dtype == np.float32 else (np.float64, np.complex128)
    return np.ascontiguousarray(audio, real).view(paired).T


def check_matrix(matrix: Matrix, rank: int) -> None:
    if matrix.dtype.kind not in "biufc":
        raise CmfsepError(f"the data has type {matrix.dtype}; expected real or complex numbers")
    if matrix.ndim != 2 or not matrix.size:
        raise CmfsepError(f"the data has shape {matrix.shape}; expected (rows, samples), neither of them 0")
    size, shorter = "{} × {}".format(*matrix.shape), min(matrix.shape)
    if shorter > MAX_SHORTER_SIDE:
        raise CmfsepError(f"the matrix is {size}; expected a shorter side of at most {MAX_SHORTER_SIDE}")
    if rank > shorter:
        raise CmfsepError(f"rank {rank} is too large for a {size} matrix; expected at most {shorter}")


def unit_scale(matrix: Matrix) -> float:
    """A power of two that brings the largest entry near 1, so that no square overflows or underflows."""
    with np.errstate(over="ignore"):  # a long double may not fit a double
        peak = np.max([np.abs(block).max() for _, block in augmented.stacked_blocks(matrix, 1)])
    if not peak <= MAX_ENTRY:
        raise CmfsepError(
            f"the data holds NaN, infinity or values past {MAX_ENTRY:g}; expected finite numbers"
        )
    return 2.0 ** -max(int(np.frexp(peak)[1]), -900)
