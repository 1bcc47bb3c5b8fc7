"""Steady noise above 8 kHz, where the network does not hear. A noise floor needs no training audio."""

import numpy as np

from cmfsep.arrays import TINY, Complex
from cmfsep.dsp.noise_floor import lowest_nearby
from cmfsep.dsp.running import Past, running

POOLED_BINS = 4  # A whine's main lobe is about this wide.
SMOOTHING_FRAMES = 2  # More would blur the start of an "s".
# The lowest power of a hiss is under half of its mean, and its highest about twice that mean.
OVER_SUBTRACTION = 4
# So many frames are worked on together, so that they stay in the cache.
FRAMES_AT_ONCE = 16


def move_steady_noise(
    parts: Complex, treble: Complex, voices: list[int], background: int, past: Past | None
) -> None:
    """Move a hiss or a whine from the voices to the background, by spectral subtraction.

    parts: (sources, frames, bins), which are changed in place. treble: (frames, bins), their sum.
    """
    bins = treble.shape[1] - treble.shape[1] % POOLED_BINS
    cells = np.square(treble[:, -bins:].view(np.float32)).reshape(-1, 2 * POOLED_BINS)
    powers = (cells @ np.ones(2 * POOLED_BINS, np.float32)).reshape(len(treble), -1)
    recent = running("treble", np.add, powers, SMOOTHING_FRAMES, 0, past) / SMOOTHING_FRAMES
    steady = np.minimum(OVER_SUBTRACTION * lowest_nearby("treble", powers, past) / (recent + TINY), 1)
    for first in range(0, len(treble), FRAMES_AT_ONCE):
        piece = parts[:, first : first + FRAMES_AT_ONCE, -bins:].view(np.float32)
        share = np.repeat(steady[first : first + FRAMES_AT_ONCE], 2 * POOLED_BINS, axis=1)
        for voice in voices:
            noise = share * piece[voice]
            piece[voice] -= noise
            piece[background] += noise
