"""Factorise a complex matrix, or the channels of a microphone array, by CMF, ACMF or RCMF."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arguments import check_callback, check_choice, check_flag, check_number, check_whole
from cmfsep.errors import CmfsepError
from cmfsep.factorization import als, constrained_als, statistics
from cmfsep.factorization.augmented import FactorModel, to_factors
from cmfsep.factorization.checks import as_matrix, check_size, pair_channels, unit_scale
from cmfsep.factorization.constrained_als import Constraints
from cmfsep.factorization.real_form import Matrix, energy, real_bases, stack, stacked_blocks
from cmfsep.factorization.result import Factorization
from cmfsep.factorization.unmixing import unmix
from cmfsep.progress import Progress, no_progress
from cmfsep.system.threads import serial_blas

Start = Literal["svd", "random"]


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
    seed: int | None = None,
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
    start: "svd", or "random", drawn from `seed`, which is 0 by default.
    tolerance: stop when an iteration lowers the cost by less than this share of it.
    """
    check_choice("model", model, FactorModel)
    check_choice("start", start, Start)
    check_whole("rank", rank, 1)
    check_whole("max_iterations", max_iterations, 1)
    check_flag("audio", audio)
    check_flag("nonnegative", nonnegative)
    check_number("tolerance", tolerance, 0, 1)
    check_number("weight_sparsity", weight_sparsity, 0, 1)
    check_number("basis_sparsity", basis_sparsity, 0, 1)
    check_callback("progress", progress)
    if seed is not None:
        check_whole("seed", seed, 0)
        if start != "random":
            raise CmfsepError(f'the {start} start takes no seed; leave it out, or give start="random"')
    constraints = Constraints(bool(nonnegative), float(weight_sparsity), float(basis_sparsity))
    if constraints != Constraints() and model != "rcmf":
        raise CmfsepError(f"{model} has complex weights; non-negativity and sparsity need the rcmf model")

    matrix = as_matrix(pair_channels(data) if audio else data)
    check_size(matrix, rank)
    stopping = als.Stopping(float(tolerance), int(max_iterations), progress)
    seed = int(seed or 0) if start == "random" else None
    # The blocks are too small to gain from threads, and the rounding would depend on how many there are.
    with serial_blas():
        return solve(matrix, model, int(rank), constraints, seed, stopping, audio)


def solve(
    matrix: Matrix,
    model: FactorModel,
    rank: int,
    constraints: Constraints,
    seed: int | None,
    stopping: als.Stopping,
    audio: bool,
) -> Factorization:
    """Factorise a checked matrix, from the SVD if `seed` is None and otherwise from random bases."""
    scale = unit_scale(matrix)
    core, fourth_powers = statistics.compress(matrix, scale)
    # Each model is an ordinary factorisation of some form of the core, with some number of components.
    forms = {"cmf": (core, rank), "acmf": (stack(core), 2 * rank), "rcmf": (stack(core), rank)}
    optima = {name: statistics.least_cost(*form) for name, form in forms.items()}
    form, components = forms[model]
    # Zero columns change nothing, and give acmf on very few samples the dimensions that it asks for.
    form = np.pad(form, ((0, 0), (0, max(components - form.shape[1], 0))))
    bases = als.svd_start(form, components) if seed is None else als.random_start(form, components, seed)

    if constraints == Constraints():
        solution = als.alternate(form, bases, optima[model], stopping)
        bases, weights = expand(matrix, scale, solution.bases, model, audio)
        error = solution.costs[-1]
    else:
        scale /= np.sqrt(energy(core) / matrix.shape[1]) or 1
        stacked = stack(matrix)
        stacked *= scale
        if seed is None:
            bases = constrained_als.extreme_columns(stacked, bases)
        solution = constrained_als.fit(stacked, bases, constraints, stopping)
        bases, weights = solution.bases, solution.weights
        stacked -= bases @ weights
        error = energy(stacked) / matrix.shape[1]

    weights /= scale
    factors = to_factors(model, bases, weights)
    return Factorization(
        factors.A,
        factors.X,
        factors.B,
        model=model,
        fit=1 - error,
        best_fits={name: 1 - cost for name, cost in optima.items()},
        noncircularity=statistics.noncircularity(core, fourth_powers),
        costs=np.array(solution.costs),
        converged=solution.converged,
    )


def expand(
    matrix: Matrix, scale: float, bases: Matrix, model: FactorModel, audio: bool
) -> tuple[Matrix, Matrix]:
    """The real form of orthonormal bases fitted to the core, and the weights of every sample."""
    if model == "cmf":
        bases = real_bases(bases)
    weights = np.empty((bases.shape[1], matrix.shape[1]), order="F")  # This order lets X be a view of it.
    for columns, block in stacked_blocks(matrix, scale):
        weights[:, columns] = bases.T @ block
    if audio:
        unmix(bases, weights, paired=model == "cmf")
    return bases, weights
