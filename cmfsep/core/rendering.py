"""From a fit to each source's spectrum."""

import numpy as np

from cmfsep.arrays import Complex, power, shares
from cmfsep.core.fit import Fit


def share_out(fit: Fit, spectrum: Complex) -> Complex:
    """(frames, bins) -> (sources, frames, bins): the fitted spectrum, all of it shared among the sources."""
    parts = fit.grid.detail.repeat(shares(fit.power)) * spectrum[:, : fit.grid.bins]
    if fit.phase:
        parts[:, :, : fit.phase.waveforms.shape[2]] = fit.phase.estimates(spectrum)
    return _widen(parts, spectrum)


def model_alone(fit: Fit, spectrum: Complex) -> Complex:
    """The copy-to-train paper's resynthesis: each source's model, with the mixture's phase if it has none."""
    phasors = np.exp(1j * np.angle(spectrum[:, : fit.grid.bins]))
    parts: Complex = fit.grid.detail.spread(np.sqrt(fit.power)) * phasors
    if phase := fit.phase:
        parts[phase.sources, :, : phase.waveforms.shape[2]] = phase.waveforms[phase.sources]
    return _widen(parts, spectrum)


def _widen(parts: Complex, spectrum: Complex) -> Complex:
    """Share the bins above the bases as each frame's top octave below them was shared."""
    bins = parts.shape[2]
    if bins == spectrum.shape[1]:
        return parts
    wide = shares(power(parts[:, :, bins // 2 :]).sum(axis=2, keepdims=True)) * spectrum
    wide[:, :, :bins] = parts
    return wide
