"""Kameoka's complex matrix factorisation: X ≈ Σ_k B_k W_k exp(jφ_k), a phase for each basis, bin and frame.

The cost is Σ|X − model|² + 2λ Σ W^p. Phases for every basis would take gigabytes, so each frame has them only
for its active bases: `bases` and `phases` are (frames, active, bins), and `weights` is (frames, active).

With Y = Σ B W and β_k = B_k W_k / Y, the paper's auxiliary variable is Z_k = β_k (Y exp(jφ_k) + X − model).
The updates need only Z_k / β_k, so they never divide by a share that may be zero.
"""

from collections.abc import Callable

import numpy as np

from cmfsep.arrays import TINY, Complex, Indices, Real, largest, norms
from cmfsep.core.magnitude import nmf

# These are the cost's p and λ, for frames of unit norm.
EXPONENT = np.float32(1.2)
SPARSITY = 0.01
# Every basis starts this many radians from the mixture's phase.
TURN = np.pi / 5
# Phases are worked on in blocks of this size, which stay in the cache.
BLOCK_BYTES = 1 << 20
# In training a frame has phases for so many bases, and all the frames' phases must fit in this much memory.
TRAINING_ACTIVE = 16
TRAINING_BYTES = 1 << 28
TRAINING_STEPS = 30


def start(mixture: Complex, weights: Real, turn: float = TURN) -> tuple[Real, Complex]:
    """Weights and phases to start from, given the weights of a Euclidean NMF.

    From the mixture's own phase the phases would never move, and this would be NMF. So the bases are turned
    away from it, to either side in turn, and grow so as to keep their part along it. The turns largely
    cancel, so each source starts near its NMF. Wider ones suit copied bases, and narrower factorised ones.
    """
    turns = np.exp(1j * turn * (-1) ** np.arange(weights.shape[1]))[:, None].astype(np.complex64)
    return weights / np.float32(np.cos(turn)), np.exp(1j * np.angle(mixture))[:, None] * turns


def _weigh(weights: Real, terms: Real) -> Real:
    result: Real = (weights[:, None] @ terms)[:, 0]
    return result


def model(bases: Real, weights: Real, phases: Complex) -> Complex:
    return _weigh(weights, (bases * phases).view(np.float32)).view(np.complex64)


def step(mixture: Complex, bases: Real, weights: Real, phases: Complex, sparsity: float) -> tuple[Real, Real]:
    """Update the phases in place. Return the new weights, and |Z| / β for the update of the bases."""
    magnitude = _weigh(weights, bases)
    residual = mixture - model(bases, weights, phases)
    phases *= magnitude[:, None]
    phases += residual[:, None] + TINY
    reach = np.abs(phases)
    phases *= 1 / (reach + TINY)
    penalty = np.float32(sparsity) * EXPONENT * weights ** (EXPONENT - 1)
    gain = np.einsum("tkf,tkf->tk", bases, reach) / ((bases @ magnitude[..., None])[..., 0] + penalty + TINY)
    return np.maximum(weights * gain, nmf.FLOOR), reach


def blocks(frames: int, active: int, bins: int) -> list[slice]:
    length = max(1, BLOCK_BYTES // (8 * active * bins))
    return [slice(start, start + length) for start in range(0, frames, length)]


def fit(
    mixture: Complex,
    bases: Real,
    weights: Real,
    phases: Complex,
    groups: list[slice],
    steps: int,
    sparsity: float = SPARSITY,
) -> Complex:
    """Fit weights and phases together, from these. Return the model of each group of active bases."""
    level = norms(np.abs(mixture))[:, None]
    mixture, weights = mixture / level, weights / level
    for _ in range(steps):
        weights, _ = step(mixture, bases, weights, phases, sparsity)
    parts: Complex = np.stack([model(bases[:, g], weights[:, g], phases[:, g]) for g in groups]) * level
    return parts


def training_step(spectrum: Complex, bases: Real, chosen: Indices, weights: Real, phases: Complex) -> Real:
    """Update weights and phases in place, and return the new bases, not yet normalised."""
    pull, push = np.zeros((2, *bases.shape), np.float32)
    for block in blocks(*phases.shape):
        active, old = bases[chosen[block]], weights[block].copy()
        weights[block], reach = step(spectrum[block], active, old, phases[block], SPARSITY)
        # W² / β is Y W² / (B W_old); its 1 / B is common to all frames, and multiplies the quotient below.
        owner = (chosen[block][..., None] == np.arange(len(bases))).astype(np.float32)
        pull += (owner * weights[block, :, None]).reshape(-1, len(bases)).T @ reach.reshape(
            -1, bases.shape[1]
        )
        push += _weigh(weights[block] ** 2 / old, owner).T @ _weigh(old, active)
    result: Real = np.where(push > 0, np.maximum(bases * pull / (push + TINY), nmf.FLOOR), bases)
    return result


def factorise(spectrum: Complex, bases: Real, weights: Real, progress: Callable[[float], None]) -> Real:
    """Learn bases, from those and the weights of a Euclidean NMF of the same frames."""
    chosen = largest(weights, TRAINING_ACTIVE).astype(np.int32)
    stride = -(-8 * chosen.size * spectrum.shape[1] // TRAINING_BYTES)
    spectrum, chosen = spectrum[::stride], chosen[::stride]
    weights, phases = start(spectrum, np.take_along_axis(weights[::stride], chosen, axis=1))
    for done in range(TRAINING_STEPS):
        bases = training_step(spectrum, bases, chosen, weights, phases)
        scale = norms(bases)
        bases /= scale[:, None]
        weights *= scale[chosen]
        progress((done + 1) / TRAINING_STEPS)
    return bases
