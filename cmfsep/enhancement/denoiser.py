"""The denoiser: subtract the hum, and split the rest by a mask of speech against noise.

With no sample that is all. With samples, a factorisation corrects the mask and says whose each part is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cmfsep.arrays import Complex, Real, norms, power
from cmfsep.core.fit import Fit
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.hum import find_hum
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.decomposition import Decomposer
from cmfsep.enhancement.estimator import estimator_grid, speech_odds, speech_share
from cmfsep.enhancement.faint_noise import Noise

# A hum is taken off from these A-weighted dB under the loud sound, or from these shares of its power.
AUDIBLE, FAINT = (-42, -37), (0.04, 0.07)
SILENT = 1e-4  # of the loudest frame's level


@dataclass(frozen=True)
class Denoiser:
    """Its stems are the decomposer's, or else the voice and the rest. level: `Statistics.loud`."""

    stft: Stft
    grid: Grid
    level: float
    decomposer: Decomposer | None = None

    @classmethod
    def of_any_voice(cls, stft: Stft, rate: int, level: float) -> "Denoiser":
        return cls(stft, estimator_grid(stft, rate), level)

    def adapted(self, spectra: list[Complex], *, channels: bool) -> "Denoiser":
        """For the recording of which these are an excerpt. channels: whether the samples may change too."""
        assert self.decomposer
        heard = [self._hear(spectrum)[2:] for spectrum in spectra]
        observed, odds = map(np.concatenate, zip(*heard, strict=True))
        return replace(self, decomposer=self.decomposer.adapted(observed, odds, channels=channels))

    def split(self, spectrum: Complex, scale: float, render: Callable[[Fit, Complex], Complex]) -> Complex:
        """(frames, bins) -> (stems, frames, bins). scale: what the recording's samples were divided by."""
        hum, rest, observed, odds = self._hear(spectrum)
        loud = self.level / scale * float(np.linalg.norm(self.stft.window)) / 2**0.5 + 1e-12  # a frame's norm
        magnitudes = observed / self.grid.detail.roots

        def left(share: Real) -> Real:
            return Noise.of(share, magnitudes, loud, self.grid).left(share, magnitudes)

        if self.decomposer:
            fit = self.decomposer.fit(rest[:, : self.grid.bins], odds, left)
            voice, background = self.decomposer.foreground, self.decomposer.background
        else:
            share, voice, background = speech_share(odds, left(speech_share(odds))), 0, 1
            fit = Fit(self.grid, np.stack([share, 1 - share]) * observed**2)
        parts = render(fit, rest)
        if hum is not None:
            audible = self._audible(hum, loud)
            parts[background, :, : self.grid.bins] += audible * hum
            parts[voice, :, : self.grid.bins] += (1 - audible) * hum
        return parts

    def _hear(self, spectrum: Complex) -> tuple[Complex | None, Complex, Real, Real]:
        """Any hum, the spectrum without it, and that one's pooled magnitudes and log-odds of speech."""
        low = np.s_[:, : self.grid.bins]
        # Digital silence holds no hum, and would pass for the noise floor of the second around it.
        levels = norms(spectrum[:, min(4, self.grid.bins - 1) : self.grid.bins].view(np.float32))
        live = levels >= SILENT * levels.max()
        if (hum := find_hum(spectrum[low], self.stft, self.stft.size * self.grid.spacing)) is not None:
            hum[~live] = 0
            spectrum = spectrum.copy()
            spectrum[low] -= hum
        live |= live.sum() < self.stft.overlap
        odds = speech_odds(spectrum[live], self.stft, self.grid)[np.maximum(live.cumsum() - 1, 0)]
        return hum, spectrum, self.grid.detail.pool(np.abs(spectrum[low])), odds

    def _audible(self, hum: Complex, loud: float) -> Real:
        """A faint fundamental with no buzz to it is near the threshold of hearing, and is left."""
        hz, own = np.arange(hum.shape[1]) * self.grid.spacing, power(hum).mean(axis=0) / loud**2
        heard = own @ (hz**4 / (hz**2 + 108**2) / (hz**2 + 738**2))  # A-weighted
        return np.maximum(ramp(10 * np.log10(heard + 1e-9), *AUDIBLE), ramp(own.sum(), *FAINT))
