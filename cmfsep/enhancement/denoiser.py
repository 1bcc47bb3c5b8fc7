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
from cmfsep.dsp.smoothing import nearby
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.decomposition import Decomposer
from cmfsep.enhancement.estimator import TOP, speech_odds, speech_share

# A hum is taken off from these A-weighted dB under all sound, or from these shares of its power.
AUDIBLE, FAINT = (-41, -36), (0.05, 0.08)
WORD = 0.15  # seconds beside a vowel, in which its consonants lie
MASK_ERROR = 0.1, 0.2  # of the loud sound's level: from the mask's own error to a sure noise
# Of the loud sound's level: up to these noises all stays, then what is surely speech, then only sibilants.
NOISE_LEVELS = 0.027, 0.09, 0.2


@dataclass(frozen=True)
class Denoiser:
    """Its stems are the decomposer's, or else the voice and the rest. level: `Statistics.loud`."""

    stft: Stft
    grid: Grid
    level: float
    decomposer: Decomposer | None = None

    @classmethod
    def of_any_voice(cls, stft: Stft, rate: int, level: float) -> "Denoiser":
        bins = min(stft.bins, round(TOP * stft.size / rate) + 1)
        return cls(stft, Grid(bins, rate / stft.size, stft.overlap), level)

    def adapted(self, spectra: list[Complex], *, channels: bool) -> "Denoiser":
        """For the recording of which these are an excerpt. channels: whether the samples may change too."""
        assert self.decomposer
        spectra = [spectrum - self._hum(spectrum) for spectrum in spectra]
        odds = np.concatenate([speech_odds(spectrum, self.stft, self.grid) for spectrum in spectra])
        observed = np.concatenate(
            [self.grid.detail.pool(np.abs(each[:, : self.grid.bins])) for each in spectra]
        )
        return replace(self, decomposer=self.decomposer.adapted(observed, odds, channels=channels))

    def split(self, spectrum: Complex, scale: float, render: Callable[[Fit, Complex], Complex]) -> Complex:
        """(frames, bins) -> (stems, frames, bins). scale: what the recording's samples were divided by."""
        rest = spectrum - (hum := self._hum(spectrum))
        odds, observed = (
            speech_odds(rest, self.stft, self.grid),
            self.grid.detail.pool(np.abs(rest[:, : self.grid.bins])),
        )
        left = self._left(speech_share(odds), observed / self.grid.detail.roots, scale)
        if self.decomposer:
            fit = self.decomposer.fit(rest[:, : self.grid.bins], odds, left)
            voice, background = self.decomposer.foreground, self.decomposer.background
        else:
            share, voice, background = speech_share(odds, left), 0, 1
            fit = Fit(self.grid, np.stack([share, 1 - share]) * observed**2)
        parts = render(fit, rest)
        if hum.ndim:
            # A faint fundamental with no buzz to it is near the threshold of hearing, and is left too.
            hz = np.arange(spectrum.shape[1]) * self.grid.spacing
            heard = power(hum).sum(axis=0) @ (hz**4 / (hz**2 + 108**2) / (hz**2 + 738**2))  # A-weighted
            audible = ramp(10 * np.log10(heard / power(spectrum).sum() + 1e-9), *AUDIBLE)
            audible = np.maximum(audible, ramp(float(power(hum).sum() / power(spectrum).sum()), *FAINT))
            parts[background] += audible * hum
            parts[voice] += (1 - audible) * hum
        return parts

    def _left(self, share: Real, magnitudes: Real, scale: float) -> Real:
        """(frames, bands): how much of the noise stays. It is judged by what the pauses hold.

        All of a noise as faint as a quiet room stays, so clean speech is untouched. Where the noise is faint,
        what within a word is far above its peaks, or for a sibilant its mean, is speech and stays too.
        """
        loud = self.level / scale * float(np.linalg.norm(self.stft.window)) / 2**0.5 + 1e-12
        speaking = ramp(norms(share * magnitudes) / loud, 0.03, 0.1)
        words = nearby(speaking, round(WORD / self.grid.hop)).max(axis=1)
        removed = (1 - share) * magnitudes + np.float32(1e-9)
        # With no pause the words must tell, but the mask takes a little even from clean ones.
        beyond = ramp(float(np.sqrt(np.mean(norms(removed) ** 2))) / loud, *MASK_ERROR)
        noise = np.sqrt((1 - words + 0.003 * beyond) @ np.square(removed) / (1.003 - words).sum())
        if (words > 0.5).any():  # a silence before the first word says nothing of the noise under it
            noise = np.maximum(noise, np.sqrt(np.quantile(np.square(removed[words > 0.5]), 0.6, axis=0)))
        clean, fainter, faint = (
            1 / (1 + min(float(norms(noise)) / (x * loud), 100) ** 4) for x in NOISE_LEVELS
        )
        hiss = ramp(self.grid.detail.edges * self.grid.spacing, 2500, 3500)
        most = np.maximum(noise, (1 - hiss) * ((1 - words[:, None]) * removed).max(axis=0))
        sure = 1 - 2 * most / (hiss * removed + (1 - hiss) * magnitudes + 1e-9)
        kept = (hiss * faint + (1 - hiss) * fainter) * words[:, None] * sure
        return np.asarray(np.maximum(clean, kept), np.float32)

    def _hum(self, spectrum: Complex) -> Complex:
        hum = find_hum(spectrum, self.stft, self.stft.size * self.grid.spacing)
        return np.zeros((), np.complex64) if hum is None else hum
