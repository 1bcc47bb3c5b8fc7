"""The denoiser: subtract the hum, and split the rest by a mask of speech against noise.

With no sample that is all. With samples, a factorisation corrects the mask and says whose each part is.
"""

from dataclasses import dataclass, replace

import numpy as np

from cmfsep.arrays import Complex, Real, power
from cmfsep.core.fit import Fit
from cmfsep.core.rendering import Render
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.hum import coming_hum, find_hum
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.running import Past, running
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.decomposition import Decomposer
from cmfsep.enhancement.estimator import estimate, estimator_grid, mask
from cmfsep.enhancement.treble import POOLED_BINS, move_steady_noise
from cmfsep.networks.cells import LEVEL_FRAMES, TOP_HZ

# A hum begins to be taken off, and is wholly taken off, at these A-weighted dB under the loud sound.
AUDIBLE_HUM_DB = -42, -37
# The same as shares of that sound's power, for a deep hum that is strong though hardly heard.
STRONG_HUM_SHARES = 0.04, 0.07


@dataclass(frozen=True)
class Denoiser:
    """Its stems are the decomposer's, or else the voice and the rest.

    level: `Statistics.loud` of a file. past: what it remembers of a stream, whose level it finds as it goes.
    """

    stft: Stft
    grid: Grid
    level: float = 0.0
    decomposer: Decomposer | None = None
    past: Past | None = None

    @classmethod
    def of_any_voice(cls, stft: Stft, rate: int, level: float) -> "Denoiser":
        return cls(stft, estimator_grid(stft, rate), level)

    def adapted(self, spectra: list[Complex], *, channels: bool) -> "Denoiser":
        """For the recording of which these are an excerpt. channels: whether the samples may change too."""
        assert self.decomposer
        heard = [self._hear(self._without_hum(spectrum)[0]) for spectrum in spectra]
        observed, odds = map(np.concatenate, zip(*heard, strict=True))
        return replace(self, decomposer=self.decomposer.adapted(observed, odds, channels=channels))

    def split(self, spectrum: Complex, scale: float, render: Render) -> Complex:
        """(frames, bins) -> (stems, frames, bins). scale: what the recording's samples were divided by."""
        rest, hum = self._without_hum(spectrum)
        observed, odds = self._hear(rest)
        if self.decomposer:
            fit = self.decomposer.fit(rest[:, : self.grid.bins], odds, self.past)
            voices, background = self.decomposer.foreground, self.decomposer.background
        else:
            share = mask(odds)
            fit, voices, background = Fit(self.grid, np.stack([share, 1 - share]) * observed**2), [0], 1
        parts = render(fit, rest)

        top = round(TOP_HZ / self.grid.spacing) + 1
        if top + POOLED_BINS <= spectrum.shape[1]:
            move_steady_noise(parts[:, :, top:], spectrum[:, top:], voices, background, self.past)
        loud = self._loud_power(spectrum, scale)
        if hum is not None:
            audible = self._audible(hum, loud)
            parts[background, :, : self.grid.bins] += audible * hum
            parts[voices[0], :, : self.grid.bins] += (1 - audible) * hum
        return parts

    def _without_hum(self, spectrum: Complex) -> tuple[Complex, Complex | None]:
        """The rest, and the hum if there is one."""
        low, rate = spectrum[:, : self.grid.bins], self.stft.size * self.grid.spacing
        if self.past is None:
            hum = find_hum(low, self.stft, rate)
        else:
            hum = coming_hum(low, self.stft, rate, self.past)
        if hum is None:
            return spectrum, None
        rest = spectrum.copy()
        rest[:, : self.grid.bins] -= hum
        return rest, hum

    def _hear(self, spectrum: Complex) -> tuple[Real, Real]:
        """Its pooled magnitudes, and the log-odds that each is speech."""
        observed = self.grid.detail.pool(np.abs(spectrum[:, : self.grid.bins]))
        return observed, estimate(spectrum, self.stft, self.grid, self.past).speech

    def _loud_power(self, spectrum: Complex, scale: float) -> float:
        """Of a frame of the recording's loud sound."""
        if self.past is None:
            return (self.level / scale) ** 2 * float(self.stft.window @ self.stft.window) / 2 + 1e-24
        powers = power(spectrum).sum(axis=1, keepdims=True)
        return (
            float(running("loud", np.add, powers, LEVEL_FRAMES, 0, self.past)[-1, 0]) / LEVEL_FRAMES + 1e-24
        )

    def _audible(self, hum: Complex, loud: float) -> Real:
        """A faint fundamental with no buzz to it is near the threshold of hearing, and is left."""
        hz, own = np.arange(hum.shape[1]) * self.grid.spacing, power(hum).mean(axis=0, dtype=float) / loud
        a_weighted = own @ (hz**4 / (hz**2 + 108**2) / (hz**2 + 738**2))
        heard = ramp(10 * np.log10(a_weighted + 1e-9), *AUDIBLE_HUM_DB)
        return np.maximum(heard, ramp(min(own.sum(), 1), *STRONG_HUM_SHARES))
