"""The downmix: the channels' principal component, which loses nothing to antiphase or a dead channel."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real
from cmfsep.dsp.levels import loud_level

# A channel with less than this share of the mix's energy holds no source of its own.
MIN_CHANNEL_SHARE = 1e-5
# A channel whose loud moments have less than this many times the energy of its quiet ones is hiss or hum.
MIN_DYNAMIC_RATIO = 4
# A channel holds a source of its own only if it is less like the mix than this, in waveform and in loudness.
MAX_LIKENESS = 0.5
# A channel with a source of its own is added to the mix at this share of the mix's amplitude.
ADDED_AMPLITUDE_SHARE = 0.5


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
        if shared * (total[channel] @ mix) >= MAX_LIKENESS * total[channel, channel]:
            continue
        rest = np.eye(len(mix))[channel] - shared * mix
        mix_energies = np.maximum(moments @ mix @ mix, 0)
        rest_energies = np.maximum(moments @ rest @ rest, 0)
        rest_level = _loud(rest_energies)
        if rest_level <= MIN_CHANNEL_SHARE * level:
            continue
        if rest_level < MIN_DYNAMIC_RATIO * np.quantile(rest_energies[rest_energies > 0], 0.1):
            continue
        rest_contour = _contour(rest_energies)
        mix_contour = _contour(mix_energies)
        bound = MAX_LIKENESS * np.linalg.norm(rest_contour) * np.linalg.norm(mix_contour)
        if rest_contour @ mix_contour < bound:
            weight = max(ADDED_AMPLITUDE_SHARE * np.sqrt(level / rest_level), abs(mix[channel]))
            mix[channel] = np.copysign(weight, mix[channel])
    return np.asarray(mix / np.linalg.norm(mix), np.float32)


def _contour(energies: NDArray[np.float64]) -> NDArray[np.float64]:
    """The log energies, less their mean."""
    logs = np.log(energies + 1e-3 * _loud(energies) + 1e-300)
    return np.asarray(logs - logs.mean())


def _loud(energies: NDArray[np.float64]) -> float:
    """The loud moments' energy. Each counts by its amplitude, so one word sets it despite long pauses."""
    return loud_level(energies, np.sqrt(np.maximum(energies, 0)) + 1e-300)
