"""Channels as their principal components. Unlike a sum, these lose nothing to antiphase or a dead channel."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.core.arrays import Real


def principal_axes(covariance: NDArray[np.floating]) -> tuple[Real, Real]:
    """Orthonormal mixes of the channels, (components, channels), strongest first, and their relative energies."""
    energies, columns = np.linalg.eigh(covariance.astype(np.float64))
    axes = columns.T[::-1]
    # An eigenvector's sign is arbitrary, but a waveform's polarity is not. The tilt breaks ties between channels.
    tilted = np.abs(axes) * np.linspace(1.01, 1, len(axes))
    axes *= np.sign(np.take_along_axis(axes, tilted.argmax(axis=1)[:, None], axis=1))
    return axes.astype(np.float32), (energies[::-1] / energies[-1]).astype(np.float32)
