"""What the denoiser's network hears of each time-frequency cell. No gain on the recording changes it."""

import numpy as np

from cmfsep.arrays import Complex, Real, power
from cmfsep.dsp.bands import Bands
from cmfsep.dsp.noise_floor import lowest_nearby
from cmfsep.dsp.running import Past
from cmfsep.networks.cells import BINS, FAINTEST, phase_turns, usual_power

# Harmonics are resolved up to 2 kHz, and the bins above that are pooled.
BANDS = Bands(np.arange(BINS), BINS, width=1, even=128, growing=64)


def features(spectrum: Complex, past: Past | None = None) -> Real:
    """(frames, BINS) -> (frames, BANDS, 6): the two `levels`, and `phase_turns`."""
    level, height, silence = levels(np.divide(BANDS.pool(power(spectrum)), np.square(BANDS.roots)), past)
    return np.stack([level, height, *phase_turns("spectrum", spectrum, BANDS, silence, past)], axis=2)


def levels(powers: Real, past: Past | None) -> tuple[Real, Real, Real]:
    """Each cell's log power over the usual one and over the noise floor, and the power of a silent cell."""
    usual = usual_power(powers, past)
    silence = FAINTEST * usual
    heard, floor = powers + silence, lowest_nearby("noise", powers, past) + silence
    return np.asarray(np.log(heard / usual) / 4 + 0.5), np.log(heard / floor).clip(-4, 12) / 3, silence
