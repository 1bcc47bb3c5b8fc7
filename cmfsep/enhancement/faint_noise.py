"""How much of what the mask takes for noise stays with the speech. The pauses tell how loud the noise is.

All of a noise as faint as a quiet room stays, so clean speech is untouched. Where the noise is faint, what
within a word is far above its peaks is speech, and stays too. Arrays are (frames, detail bands).
"""

from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Real, norms
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.smoothing import nearby

WORD = 0.15  # seconds beside a vowel, in which its consonants lie
MASK_ERROR = 0.1, 0.2  # of the loud sound's level: from the mask's own error to a sure noise
NOISE_LEVELS = 0.027, 0.15  # of that too: up to these noises all stays, and then what is surely speech


@dataclass(frozen=True)
class Noise:
    """peaks: in each band. clean, faint: from 0 to 1, how far it is under each of NOISE_LEVELS.

    words: how surely each frame that it was judged from is within a word.
    """

    peaks: Real
    clean: float
    faint: float
    words: Real

    @classmethod
    def of(cls, share: Real, magnitudes: Real, loud: float, grid: Grid) -> "Noise":
        """share: speech's, by the mask. loud: the norm of a frame of the loud sound."""
        speaking = ramp(norms(share * magnitudes) / loud, 0.03, 0.1)
        words = nearby(speaking, round(WORD / grid.hop)).max(axis=1)
        removed = (1 - share) * magnitudes + np.float32(1e-9)
        # With no pause the words must tell, but the mask takes a little even from clean ones.
        beyond = ramp(float(np.sqrt(np.mean(norms(removed) ** 2))) / loud, *MASK_ERROR)
        noise = np.sqrt((1 - words + 0.003 * beyond) @ np.square(removed) / (1.003 - words).sum())
        # A silence before the first word says nothing of the noise under it.
        if len(under := removed[words > 0.5][:: grid.overlap]):
            noise = np.maximum(noise, np.sort(under, axis=0)[int(0.6 * len(under))])
        clean, faint = (1 / (1 + min(float(norms(noise)) / (x * loud), 100) ** 4) for x in NOISE_LEVELS)
        peaks = np.maximum(2 * noise, ((1 - words[:, None]) * removed).max(axis=0))
        return cls(peaks, clean, faint, words)

    def left(self, share: Real, magnitudes: Real, *, causal: bool = False) -> Real:
        """causal: for later frames than it was judged from, any of which may begin a word."""
        above = self.faint * (1 - self.peaks / ((1 - share) * magnitudes + np.float32(1e-9)))
        return np.asarray(np.maximum(self.clean, above * (1 if causal else self.words[:, None])), np.float32)
