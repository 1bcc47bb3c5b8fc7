"""The time-frequency cells that the denoiser and the corrector work on, whatever the recording's rate."""

import numpy as np

from cmfsep.arrays import Complex, Real
from cmfsep.dsp.bands import Bands
from cmfsep.dsp.running import Past, running, with_earlier
from cmfsep.kernels.turns import pooled_turns

# The networks were fitted at 16 kHz, on windows of 1024 samples of which four cover each sample.
WINDOW_SECONDS = 0.064
OVERLAP = 4
TOP_HZ = 8000
BINS = 513

LEVEL_FRAMES = 512  # The recording's level is taken over these 8 s.
RECENT_FRAMES = 128  # A stream's is also taken over these 2 s.
LEVEL_EXPONENT = 0.15  # Powers are compressed this much before they are averaged, so a bang counts little.
FAINTEST = np.float32(1e-7)  # Power that is this far under the level counts as silence.

# A sinusoid at the centre of bin k turns by k quarters of a circle from one frame to the next.
_UNTURN = ((-1j) ** (np.arange(BINS) % OVERLAP)).astype(np.complex64)


def usual_power(powers: Real, past: Past | None) -> Real:
    """(frames, bands) -> (frames, 1). A frame counts by its own loudness, so a silence does not."""
    loudness = (powers.mean(axis=1, keepdims=True) + np.float32(1e-25)) ** LEVEL_EXPONENT
    usual = _weighted_mean("level", loudness, LEVEL_FRAMES, past)
    if past is not None:
        # A stream cannot hear a quieter talker coming, so its level may fall sooner than it rises.
        usual = np.minimum(usual, _weighted_mean("recent level", loudness, RECENT_FRAMES, past))
    return np.asarray(usual ** (1 / LEVEL_EXPONENT))


def _weighted_mean(name: str, loudness: Real, frames: int, past: Past | None) -> Real:
    sums = running(name, np.add, np.hstack([loudness**2, loudness]), frames, 0, past)
    return np.asarray(sums[:, :1] / sums[:, 1:])


def phase_turns(name: str, spectrum: Complex, bands: Bands, silence: Real, past: Past | None) -> Real:
    """(frames, BINS) -> (4, frames, bands): the cosine and the sine of two turns of each cell's phase.

    The turn from the frame before tells the exact frequency, and that from the bin below tells when in the
    frame the sound falls. Over a band they shrink as far as its bins disagree.
    """
    return pooled_turns(with_earlier(name, spectrum, 1, 0, past), _UNTURN, bands.edges, 10 * silence[:, 0])
