"""Whitening by principal component analysis."""

import numpy as np

from cmfsep.arrays import Real


def whitening(rows: Real, ridge: float, strength: float = 1) -> Real:
    """The matrix that gives rows like these equal variance in all directions, and a mean variance of one.

    ridge: is added to each variance. strength: from 0, for a rotation alone, to 1, for whitening in full.
    """
    centred = rows - rows.mean(axis=0)
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(rows))
    variances = np.maximum(variances, 0) + ridge
    gains = variances ** (-strength / 2)
    return np.asarray(axes * gains / np.sqrt(np.mean(variances * gains**2)), np.float32)
