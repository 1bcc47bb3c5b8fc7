"""RCMF under the constraints of section 5: non-negative weights, bases of unit norm, sparse X and |A|.

With Y, of I rows and T columns, scaled so that the columns have a mean squared norm of 1, the cost is

    ‖Y − A X‖² / T  +  2 weight_sparsity Σ|X| / T  +  2 basis_sparsity Σ_j ‖X_j‖ Σ_i |A_ij| / √(I T).

A basis pays by the norm of its weights X_j. At a flat price, all bases would close in on the sparsest one
while their weights grew without bound.

The paper gives no updates. Clipping a least-squares solution can raise the cost, so each row of X and each
column of A is instead set in turn to its exact constrained minimum (hierarchical ALS).
All matrices here are in the stacked real form.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from cmfsep.factorization.als import Solution, Stopping
from cmfsep.factorization.real_form import Matrix, energy, stack, unstack

WARM_UP_COLUMNS = 4096  # The warm-up sees at most this many columns, so its time does not grow with the data.
WARM_UP_SPARSITIES = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)  # The warm-up has a stage at each weight sparsity.
WARM_UP = Stopping(tolerance=1e-6, max_iterations=200)
# The tolerance is a share of the cost or of this, whichever is more. Otherwise an exact fit would never stop.
SMALL_COST = 1e-5


@dataclass(frozen=True)
class Constraints:
    nonnegative: bool = False
    weight_sparsity: float = 0.0
    basis_sparsity: float = 0.0


def fit(data: Matrix, bases: Matrix, constraints: Constraints, stopping: Stopping) -> Solution:
    """Factorise `data`, scaled as above, from bases of unit norm. The strongest component comes first.

    Any cone of bases that holds the data fits it equally well, and the one wanted is the tightest.
    Sparse weights pull the bases into the data, so a warm-up starts very sparse and lets go by steps.
    """
    subset = data[:, :: math.ceil(data.shape[1] / WARM_UP_COLUMNS)]
    weights = np.zeros((bases.shape[1], subset.shape[1]))
    wanted = constraints.weight_sparsity
    for sparsity in [*(s for s in WARM_UP_SPARSITIES if s > wanted), wanted]:
        stage = descend(subset, bases, weights, replace(constraints, weight_sparsity=sparsity), WARM_UP)
        bases, weights = stage.bases, stage.weights
    if subset.shape != data.shape:
        weights = np.linalg.pinv(bases, rcond=1e-3) @ data
    result = descend(data, bases, weights, constraints, stopping)
    order = np.argsort(-np.einsum("jt,jt->j", result.weights, result.weights), kind="stable")
    return replace(result, bases=result.bases[:, order], weights=result.weights[order])


def descend(
    data: Matrix, bases: Matrix, weights: Matrix, constraints: Constraints, stopping: Stopping
) -> Solution:
    """Alternate to a minimum. Each iteration tries to go on in the direction of the last, if that helps."""
    total = energy(data)
    costs: list[float] = []
    cost, momentum, converged = np.inf, 0.5, False
    old_bases, old_weights = bases, weights
    while not converged and len(costs) < stopping.max_iterations:
        ahead = bases + momentum * (bases - old_bases), weights + momentum * (weights - old_weights)
        old_bases, old_weights, previous = bases, weights, cost
        bases, weights, cost = step(data, total, *ahead, constraints)
        momentum = (1 + 9 * momentum) / 10
        if previous - cost <= stopping.tolerance * max(cost, SMALL_COST):
            # Momentum may have overshot, so only a plain step can show convergence.
            bases, weights, cost = step(data, total, old_bases.copy(), old_weights.copy(), constraints)
            converged = previous - cost <= stopping.tolerance * max(cost, SMALL_COST)
            momentum = 0.5
        costs.append(cost)
        stopping.progress(len(costs) / stopping.max_iterations)
    return Solution(bases, weights, costs, converged)


def step(
    data: Matrix, total: float, bases: Matrix, weights: Matrix, constraints: Constraints
) -> tuple[Matrix, Matrix, float]:
    """Update the weights, then the bases, in place. `total` is the data's energy. Also returns the cost."""
    rank, samples = weights.shape
    price = constraints.basis_sparsity * np.sqrt(samples / (len(data) // 2))
    gram, targets = bases.T @ bases, bases.T @ data
    for j, size in enumerate(np.abs(unstack(bases)).sum(axis=0)):
        free = targets[j] - gram[j] @ weights + gram[j, j] * weights[j]
        weights[j] = shrink(free, constraints, price * size) / gram[j, j]

    gram, targets = weights @ weights.T, data @ weights.T
    thresholds = price * np.sqrt(np.diagonal(gram))
    for j in range(rank):
        if gram[j, j]:
            free = targets[:, j] - bases @ gram[j] + gram[j, j] * bases[:, j]
        else:  # An unused basis may point anywhere, so it tries the column that is fitted worst.
            free = worst_residual(data, bases, weights)
        bases[:, j] = unit_basis(free if free.any() else bases[:, j], thresholds[j])

    error = max(total - 2 * np.vdot(bases, targets) + np.vdot(bases.T @ bases, gram), 0)
    penalty = constraints.weight_sparsity * np.abs(weights).sum()
    penalty += (np.abs(unstack(bases)) @ thresholds).sum()
    return bases, weights, float(error + 2 * penalty) / samples


def shrink(row: Matrix, constraints: Constraints, threshold: float) -> Matrix:
    """The allowed x that minimises ½‖x − row‖² + weight_sparsity Σ|x| + threshold ‖x‖."""
    limit = constraints.weight_sparsity
    shrunk: Matrix = row - np.clip(row, -np.inf if constraints.nonnegative else -limit, limit)
    if threshold:
        shrunk *= 1 - threshold / max(float(np.linalg.norm(shrunk)), threshold)
    return shrunk


def unit_basis(direction: Matrix, threshold: float) -> Matrix:
    """The a of unit norm that maximises Re(aᴴ direction) − threshold Σ|a|."""
    entries = unstack(direction)
    sizes = np.maximum(np.abs(entries) - threshold, 0)
    if not sizes.any():
        sizes[np.abs(entries).argmax()] = 1
    sizes /= sizes.max()
    return stack(np.sign(entries) * sizes / np.linalg.norm(sizes))


def worst_residual(data: Matrix, bases: Matrix, weights: Matrix) -> Matrix:
    residual = data - bases @ weights
    return np.array(residual[:, np.einsum("it,it->t", residual, residual).argmax()])


def extreme_columns(data: Matrix, subspace: Matrix) -> Matrix:
    """Bases to start from: within `subspace`, the columns that stand out most from those already picked."""
    bases = subspace.copy()
    remainder = subspace.T @ data
    for j in range(bases.shape[1]):
        lengths = np.einsum("jt,jt->t", remainder, remainder)
        column = lengths.argmax()
        if lengths[column] < 1e-20:  # The data has no further dimension.
            break
        bases[:, j] = unit_basis(subspace @ (subspace.T @ data[:, column]), 0)
        remainder -= np.outer(remainder[:, column], remainder[:, column] @ remainder / lengths[column])
    return bases
