"""Steady noise above 8 kHz, where the network does not hear. A noise floor needs no training audio."""

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, power
from cmfsep.dsp.noise_floor import lowest_nearby
from cmfsep.dsp.running import Past, running

POOLED_BINS = 4  # A whine's main lobe is about this wide.
SMOOTHING_FRAMES = 2  # More would blur the start of an "s".
# The lowest power of a hiss is under half of its mean, and its highest about twice that mean.
OVER_SUBTRACTION = 4


def steady_share(treble: Complex, past: Past | None = None) -> Real:
    """(frames, bins), from 0 to 1: how much of each cell is a hiss or a whine, by spectral subtraction."""
    cells = np.pad(power(treble), ((0, 0), (0, -treble.shape[1] % POOLED_BINS)))
    powers = sum(cells[:, n::POOLED_BINS] for n in range(POOLED_BINS))
    recent = running("treble", np.add, np.asarray(powers), SMOOTHING_FRAMES, 0, past) / SMOOTHING_FRAMES
    share = np.minimum(
        OVER_SUBTRACTION * lowest_nearby("treble", np.asarray(powers), past) / (recent + TINY), 1
    )
    return np.repeat(share, POOLED_BINS, axis=1)[:, : treble.shape[1]]
