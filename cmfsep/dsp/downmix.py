"""The downmix: the channels' principal component, which loses nothing to antiphase or a dead channel."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real
from cmfsep.dsp.levels import loud_level

# A channel with a source that a mix does not hear
FAINTEST = 1e-5  # of the mix's level is the least that it has
VARIED = 4  # times its quiet moments is the least that it reaches, or it is hiss or hum
UNRELATED = 0.5  # bounds its likeness to the mix, in waveform and in loudness
RAISED = 0.5  # of the mix's amplitude is what it is then given


def principal_axes(covariance: NDArray[np.floating]) -> tuple[Real, Real]:
    """Orthonormal mixes, (components, channels), strongest first, and their energies over the first's."""
    energies, columns = np.linalg.eigh(covariance.astype(np.float64))
    axes = columns.T[::-1]
    # Give the strongest channel a positive sign, whatever LAPACK chose. The tilt breaks ties.
    tilted = np.abs(axes) * np.linspace(1.01, 1, len(axes))
    axes *= np.sign(np.take_along_axis(axes, tilted.argmax(axis=1)[:, None], axis=1))
    return axes.astype(np.float32), (energies[::-1] / energies[-1]).astype(np.float32)


def inclusive_mix(total: NDArray[np.float64], moments: NDArray[np.float64]) -> Real:
    """Weights of unit norm with which every source is heard: (channels,).

    That is the strongest component, and any channel with a source to itself, as the far end of a call has.
    total: the covariance of all the audio. moments: (any number, channels, channels), of short pieces of it.
    """
    mix = principal_axes(total)[0][0].astype(np.float64)
    level = _loud(moments @ mix @ mix)
    for channel in np.argsort(-total.diagonal(), kind="stable"):
        shared = total[channel] @ mix / (mix @ total @ mix)
        if shared * (total[channel] @ mix) >= UNRELATED * total[channel, channel]:
            continue
        rest = np.eye(len(mix))[channel] - shared * mix
        heard, own = (np.maximum(moments @ weights @ weights, 0) for weights in (mix, rest))
        if _loud(own) <= FAINTEST * level or _loud(own) < VARIED * np.quantile(own[own > 0], 0.1):
            continue
        ours, theirs = (x - x.mean() for x in (np.log(e + 1e-3 * _loud(e) + 1e-300) for e in (own, heard)))
        if ours @ theirs < UNRELATED * np.linalg.norm(ours) * np.linalg.norm(theirs):
            weight = max(RAISED * np.sqrt(level / _loud(own)), abs(mix[channel]))
            mix[channel] = np.copysign(weight, mix[channel])
    return np.asarray(mix / np.linalg.norm(mix), np.float32)


def _loud(energies: NDArray[np.float64]) -> float:
    """Weighted by their own amplitudes, so that one short word sets it however long the pauses are."""
    return loud_level(energies, np.sqrt(np.maximum(energies, 0)) + 1e-300)
