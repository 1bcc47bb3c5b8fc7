"""From a fit to each source's spectrum."""

from collections.abc import Callable, Sequence

import numpy as np

from cmfsep.arrays import Complex, Real, shares
from cmfsep.core.fit import Fit
from cmfsep.dsp.stft import Stft

# One bin of this value stands in for all the treble. At a peak of one, it is too faint to sway a fit.
TREBLE_STAND_IN = np.float32(1e-5)

# A Render is `share_out` or `model_alone`.
Render = Callable[[Fit, Complex], Complex]


def share_out(fit: Fit, spectrum: Complex) -> Complex:
    """(frames, bins) -> (sources, frames, bins): the fitted spectrum, all of it shared among the sources."""
    bins, parts = fit.grid.bins, np.empty((len(fit.power), *spectrum.shape), np.complex64)
    np.multiply(fit.grid.detail.repeat(shares(fit.power)), spectrum[:, :bins], out=parts[:, :, :bins])
    if fit.phase:
        parts[:, :, : fit.phase.waveforms.shape[2]] = fit.phase.estimates(spectrum)
    _share_treble(parts, spectrum, bins)
    return parts


def model_alone(fit: Fit, spectrum: Complex) -> Complex:
    """The copy-to-train paper's resynthesis: each source's model, with the mixture's phase if it has none."""
    bins, parts = fit.grid.bins, np.empty((len(fit.power), *spectrum.shape), np.complex64)
    phasors = np.exp(1j * np.angle(spectrum[:, :bins]))
    parts[:, :, :bins] = fit.grid.detail.spread(np.sqrt(fit.power)) * phasors
    phase = fit.phase
    if phase:
        parts[phase.sources, :, : phase.waveforms.shape[2]] = phase.waveforms[phase.sources]
    _share_treble(parts, spectrum, bins)
    return parts


def split_audio(
    split: Callable[[Complex], Sequence[Complex]], audio: Real, stft: Stft, bins: int, *, whole: bool
) -> Real:
    """(samples,) -> (sources, samples), by splitting the lowest `bins` bins.

    All higher bins of a frame are shared alike, so one bin stands in for them and gives each source's gain.
    whole: whether the stems must sum to the audio. The last stem is then what the others leave.
    """
    spectrum = stft.analyse(audio, bins + 1)
    has_stand_in = spectrum.shape[1] < stft.bins
    if has_stand_in:
        spectrum[:, -1] = TREBLE_STAND_IN
    parts = split(spectrum)
    stems = np.empty((len(parts), len(audio)), np.float32)
    synthesised = stems[:-1] if whole else stems
    for stem, part in zip(synthesised, parts, strict=False):
        if has_stand_in:
            gain = part[:, -1].real / TREBLE_STAND_IN
            np.multiply(stft.envelope(gain, len(audio)), audio, out=stem)
            stem += stft.synthesise(part - gain[:, None] * spectrum, len(audio))
        else:
            stem[:] = stft.synthesise(part, len(audio))
    if whole:
        np.subtract(audio, stems[:-1].sum(axis=0), out=stems[-1])
    return stems


def _share_treble(parts: Complex, spectrum: Complex, bins: int) -> None:
    """Fill in the parts above so many bins, sharing each frame as its top octave below them was shared."""
    if bins == spectrum.shape[1]:
        return
    octave = parts[:, :, bins // 2 : bins].view(np.float32)
    octave_shares = shares(np.einsum("jtf,jtf->jt", octave, octave))
    # As pairs of floats, the product takes two thirds of the time.
    treble = np.ascontiguousarray(spectrum).view(np.float32)[:, 2 * bins :]
    np.multiply(octave_shares[:, :, None], treble, out=parts.view(np.float32)[:, :, 2 * bins :])
