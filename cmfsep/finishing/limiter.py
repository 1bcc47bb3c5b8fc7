"""A true-peak limiter. Its gain depends only on the sound close by, so any block can be limited by itself."""

import numpy as np
import soxr

from cmfsep.arrays import Real
from cmfsep.dsp.smoothing import blur, by_sample, running_maximum

OVERSAMPLING = 4  # ITU-R BS.1770 finds the peaks between the samples at this multiple of the rate.
LOW_RATE = 32000  # Below this rate, speech comes so near the top of the band that it needs twice as many.
CELL_SECONDS = 0.001  # The gain is found for cells this long.
RAMP_CELLS = 12  # The gain falls and recovers over twice so many cells, more than a deep voice's period.
MARGIN_CELLS = 4 * RAMP_CELLS  # A block's gain depends on so many cells on either side of it.


def cell_length(rate: int) -> int:
    return max(round(CELL_SECONDS * rate), 1)


def cell_peaks(audio: Real, cell: int) -> Real:
    """(samples, channels) -> (cells,), the largest sample of each over all channels."""
    samples = np.abs(audio).ravel()
    return np.maximum.reduceat(samples, np.arange(0, len(samples), cell * audio.shape[1]))


def limited(audio: Real, rate: int, ceiling: float) -> Real:
    """(samples, channels), with no true peak above this amplitude."""
    factor = 2 * OVERSAMPLING if rate < LOW_RATE else OVERSAMPLING
    cell, between = cell_length(rate), soxr.resample(audio, 1, factor)
    # Resampling loses the very top of the band, so that part's peaks are added.
    peaks = cell_peaks(between, factor * cell) + cell_peaks(audio - between[::factor], cell)
    if peaks.max() <= ceiling:
        return audio
    # Each gain is held as far as the smoothing reaches, so the smoothed one is never above what is needed.
    held = np.divide(ceiling, running_maximum(peaks, RAMP_CELLS + 1).clip(ceiling), dtype=np.float32)
    gains = blur(held, RAMP_CELLS)
    return np.asarray(audio * by_sample(gains, cell, 0, len(audio))[:, None])
