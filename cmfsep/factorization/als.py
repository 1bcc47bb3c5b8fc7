"""Alternating least squares for data ≈ bases @ weights: updates (8), (18) and (23) of `augmented`'s paper.

The updates see the data only through its covariance and pseudo-covariance. So the data is read once into
a small core that has the same two, and an iteration costs the same however many samples there are.
"""

from dataclasses import dataclass

import numpy as np

from cmfsep.factorization.real_form import Matrix, energy
from cmfsep.progress import Progress, no_progress

ROUNDING = 1e-27  # In double precision, an exact fit still leaves up to this share of the energy as error.


@dataclass(frozen=True)
class Stopping:
    """Stop once an iteration lowers the cost by less than `tolerance` of itself, or at `max_iterations`."""

    tolerance: float
    max_iterations: int
    progress: Progress = no_progress


@dataclass(frozen=True, eq=False)
class Solution:
    bases: Matrix  # (rows, components)
    weights: Matrix  # (components, columns)
    costs: list[float]  # Each iteration's cost is a share of the cost of all-zero factors.
    converged: bool


def svd_start(core: Matrix, components: int) -> Matrix:
    """The leading singular vectors, which are the best bases by the Eckart–Young theorem."""
    return np.linalg.svd(core, full_matrices=False).U[:, :components]


def random_start(core: Matrix, components: int, seed: int) -> Matrix:
    real, imaginary = np.random.default_rng(seed).standard_normal((2, len(core), components))
    return np.linalg.qr(real + 1j * imaginary if np.iscomplexobj(core) else real).Q


def alternate(core: Matrix, bases: Matrix, optimum: float, stopping: Stopping) -> Solution:
    """Improve orthonormal bases. They come back orthonormal, with uncorrelated weights, strongest first.

    Each fixed factor is first made orthonormal, which changes no product of bases and weights. The
    paper's inverses then become identities, so rank-deficient data needs no special care. In the real
    form, A and B of acmf are solved for together. `optimum` is the least cost that the rank allows.
    """
    total = energy(core) or 1
    # Steps are also tiny near a saddle point, so small steps alone do not show convergence.
    near_optimum = optimum * (1 + np.sqrt(stopping.tolerance)) + ROUNDING
    weights = bases.conj().T @ core
    cost = energy(core - bases @ weights) / total
    costs: list[float] = []
    converged = False
    while not converged and len(costs) < stopping.max_iterations:
        bases = np.linalg.qr(core @ np.linalg.qr(weights.conj().T).Q).Q
        weights = bases.conj().T @ core
        previous, cost = cost, energy(core - bases @ weights) / total
        costs.append(cost)
        small_step = previous - cost <= stopping.tolerance * cost
        converged = bool(cost <= ROUNDING or (small_step and cost <= near_optimum))
        stopping.progress(len(costs) / stopping.max_iterations)
    bases = largest_entry_positive(bases @ np.linalg.svd(weights, full_matrices=False).U)
    return Solution(bases, bases.conj().T @ core, costs, converged)


def largest_entry_positive(bases: Matrix) -> Matrix:
    """Settle each basis's sign or phase, so that every start gives the same factors, real for real data."""
    largest = bases[np.abs(bases).argmax(axis=0), np.arange(bases.shape[1])]
    signed: Matrix = bases / np.sign(largest)
    return signed
