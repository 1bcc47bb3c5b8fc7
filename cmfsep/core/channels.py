"""Channels as their principal components. Unlike a sum, these lose nothing to antiphase or a dead channel."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.core.arrays import Real


def principal_axes(covariance: NDArray[np.floating]) -> tuple[Real, Real]:
    """Orthonormal mixes, (components, channels), strongest first, and their energies over the first's."""
    energies, columns = np.linalg.eigh(covariance.astype(np.float64))
    axes = columns.T[::-1]
    # Give the strongest channel a positive sign, whatever LAPACK chose. The tilt breaks ties.
    tilted = np.abs(axes) * np.linspace(1.01, 1, len(axes))
    axes *= np.sign(np.take_along_axis(axes, tilted.argmax(axis=1)[:, None], axis=1))
    return axes.astype(np.float32), (energies[::-1] / energies[-1]).astype(np.float32)
