"""Sparse NMF with bases and weights both free: factorize-to-train, and no-train.

magnitudes (frames, bins) ≈ weights (frames, rank) @ bases (rank, bins), each basis of unit L2 norm.
"""

from collections.abc import Callable

import numpy as np

from cmfsep.arrays import TINY, Real, norms

FLOOR = np.float32(1e-12)  # This keeps the factors out of the slow denormal range.


def start(magnitudes: Real, rank: int) -> tuple[Real, Real]:
    """Even weights, and random frames as bases, blurred towards the mean so that no bin starts at zero."""
    random = np.random.default_rng(0)
    frames = magnitudes[random.choice(len(magnitudes), rank, replace=rank > len(magnitudes))]
    mean = magnitudes.mean(axis=0)
    bases = (
        frames / norms(frames)[:, None] + mean / norms(mean) * random.random(frames.shape, np.float32) + FLOOR
    )
    bases /= norms(bases)[:, None]
    return bases, np.repeat(norms(magnitudes)[:, None] / rank, rank, axis=1)


def update_weights(magnitudes: Real, bases: Real, weights: Real, sparsity: float, euclidean: bool) -> Real:
    """One multiplicative step, under which the cost plus sparsity * ΣW never rises."""
    if euclidean:
        gain = magnitudes @ bases.T / (weights @ (bases @ bases.T) + np.float32(sparsity) + TINY)
    else:
        gain = (magnitudes / (weights @ bases + TINY)) @ bases.T / (bases.sum(axis=1) + np.float32(sparsity))
    result: Real = np.maximum(weights * gain, FLOOR)
    return result


def update_bases(magnitudes: Real, model: Real, bases: Real, weights: Real, euclidean: bool) -> Real:
    """A multiplicative step with the normalisation inside the gradient (Le Roux, Weninger and Hershey, 2015).

    Normalising afterwards instead would let the bases grow to dodge the penalty on the weights.
    """
    if euclidean:
        pull, push = weights.T @ magnitudes, weights.T @ model
    else:
        pull, push = weights.T @ (magnitudes / (model + TINY)), weights.sum(axis=0)[:, None]
    numerator = pull + bases * (push * bases).sum(axis=1, keepdims=True)
    denominator = push + bases * (pull * bases).sum(axis=1, keepdims=True)
    grown = np.maximum(bases * (numerator / (denominator + TINY)), FLOOR)
    result: Real = grown / norms(grown)[:, None]
    return result


def factorise(
    magnitudes: Real,
    rank: int,
    *,
    steps: int,
    sparsity: float,
    euclidean: bool = False,
    progress: Callable[[float], None] = lambda fraction: None,
) -> tuple[Real, Real]:
    """Return bases and weights."""
    bases, weights = start(magnitudes, rank)
    for step in range(steps):
        weights = update_weights(magnitudes, bases, weights, sparsity, euclidean)
        bases = update_bases(magnitudes, weights @ bases, bases, weights, euclidean)
        progress((step + 1) / steps)
    return bases, weights
