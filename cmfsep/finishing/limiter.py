"""A true-peak limiter. Its gain depends only on the sound close by, so any block can be limited by itself."""

import numpy as np
import soxr

from cmfsep.arrays import Real

OVERSAMPLING = 4  # ITU-R BS.1770 finds the peaks between the samples at this multiple of the rate.
CELL_SECONDS = 0.001  # The gain is found for cells this long.
RAMP_CELLS = 12  # The gain falls and recovers over twice so many cells, more than a deep voice's period.
MARGIN_CELLS = 4 * RAMP_CELLS  # A block's gain depends on so many cells on either side of it.


def cell_length(rate: int) -> int:
    return max(round(CELL_SECONDS * rate), 1)


def cell_peaks(audio: Real, rate: int) -> Real:
    """(samples, channels) -> (cells,), the true peak of each over all channels."""
    cell = cell_length(rate)
    audio = np.pad(audio, ((0, -len(audio) % cell), (0, 0)))
    between = soxr.resample(audio, 1, OVERSAMPLING)
    peaks = [np.abs(each).reshape(len(audio) // cell, -1).max(axis=1) for each in (audio, between)]
    return np.asarray(np.max(peaks, axis=0))


def limited(audio: Real, rate: int, ceiling: float) -> Real:
    """(samples, channels), with no true peak above this amplitude."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    peaks, cell = cell_peaks(audio, rate), cell_length(rate)
    if peaks.max() <= ceiling:
        return audio
    # Each gain is held as far as the smoothing reaches, so the smoothed one is never above what is needed.
    gains = ceiling / np.maximum(maximum_filter1d(peaks, 2 * RAMP_CELLS + 3), ceiling)
    for _ in range(2):
        gains = uniform_filter1d(gains, RAMP_CELLS + 1)
    by_sample = np.interp(np.arange(len(audio)), (np.arange(len(gains)) + 0.5) * cell, gains)
    return np.asarray(audio * by_sample.astype(np.float32)[:, None])
