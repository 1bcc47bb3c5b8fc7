"""From one segment's samples to its stems, around a solver that splits one channel's spectrum."""

import numpy as np

from cmfsep.core.arrays import Complex, Real, power, shares
from cmfsep.core.channels import principal_axes
from cmfsep.core.solver import Solver
from cmfsep.core.stft import Stft

FAINT = 1e-2  # a component with less of the strongest one's energy follows the others' split
ABSENT = 1e-12  # and one with less than this is rounding error


def separate_segment(solver: Solver, stft: Stft, audio: Real) -> Real:
    """(samples, channels) -> (sources, samples, channels)."""
    sources, bins, whole = solver.sources, solver.grid.bins, solver.whole
    signals = np.ascontiguousarray(audio.T)
    offset = signals.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
    signals = signals - offset  # no source owns a DC offset, and it would swamp the low bins
    stems = np.zeros((sources, *signals.shape), np.float32)
    # What is left for the last stem costs no transform, and makes the sum exact.
    computed = sources - 1 if whole else sources
    if peak := np.abs(signals).max():
        signals /= peak
        found = np.zeros((sources, 1, 1), np.float32)
        for axis, energy in zip(*principal_axes(signals @ signals.T), strict=True):
            if energy < ABSENT:
                break
            spectrum = stft.analyse(np.dot(axis, signals))
            if energy < FAINT:
                parts = shares(found) * spectrum[:, :bins]
            else:
                parts = solver.split(spectrum[:, :bins])
                found = found + power(parts) if len(signals) > 1 else found
            for j, part in enumerate(_extend(parts, spectrum, computed)):
                stems[j] += (peak * axis)[:, None] * stft.synthesise(part, len(audio))
    stems += offset / sources
    if whole:
        stems[-1] = audio.T - stems[:-1].sum(axis=0)
    return stems.transpose(0, 2, 1)


def _extend(parts: Complex, spectrum: Complex, count: int) -> Complex:
    """The first `count` parts, with the bins above the bases shared as each frame's top octave below was."""
    bins = parts.shape[2]
    if bins == spectrum.shape[1]:
        return parts[:count]
    top = shares(power(parts[:, :, bins // 2 :]).sum(axis=2, keepdims=True))
    extended = top[:count] * spectrum
    extended[:, :, :bins] = parts[:count]
    return extended
