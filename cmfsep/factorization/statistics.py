"""What the covariance and the pseudo-covariance of the data say, from one pass over it."""

import numpy as np

from cmfsep.factorization.real_form import Matrix, energy, stacked_blocks, unstack


def compress(data: Matrix, scale: float) -> tuple[Matrix, float]:
    """The core of Y = data × scale, and the sum of ‖y‖⁴ over Y's columns y.

    The core has Y's covariance and pseudo-covariance, but at most twice as many columns as rows. It comes
    from a running QR decomposition, since forming the covariance loses components under 1e-8 of the largest.
    """
    core, fourth_powers = np.empty((2 * len(data), 0)), 0.0
    for _, block in stacked_blocks(data, scale):
        fourth_powers += energy(np.einsum("it,it->t", block, block))
        core = np.hstack([core, block])
        if core.shape[1] > len(core):
            core = np.transpose(np.linalg.qr(core.T, mode="r"))
    return unstack(core), fourth_powers


def least_cost(core: Matrix, components: int) -> float:
    """The share of the energy that the best factorisation leaves over, by the Eckart–Young theorem."""
    powers = np.linalg.svd(core, compute_uv=False) ** 2
    return float(powers[components:].sum() / (powers.sum() or 1))


def noncircularity(core: Matrix, fourth_powers: float) -> float:
    """The norm of the pseudo-covariance Y Yᵀ over that of the covariance Y Yᴴ, the two halves of (9).

    `core` has the same two matrices as Y, and `fourth_powers` is the sum of ‖y‖⁴ over Y's columns y.
    Both squared norms are sums over pairs of columns. A column paired with itself adds ‖y‖⁴ to each,
    whatever the data, and would make a square circular matrix score 0.7; those pairs are left out.
    """
    products = core.conj().T @ core
    pseudo, plain = float(np.sum(products**2).real), energy(products)
    if plain - fourth_powers > 1e-9 * plain:  # If the columns are orthogonal, no other pairs would be left.
        pseudo, plain = pseudo - fourth_powers, plain - fourth_powers
    return float(np.sqrt(np.clip(pseudo / plain, 0, 1))) if plain else 0.0
