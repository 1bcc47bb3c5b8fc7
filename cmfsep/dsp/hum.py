"""Mains hum and buzz, as a sum of harmonics that share one slowly wandering phase.

    hum[t] = Σ_h a_h(t) exp(i h φ(t))

a and φ are fitted by weighted least squares, in which a frame counts by the inverse of whatever else it
holds. So the pauses say most, and the hum can be subtracted under a vowel, where no mask could reach it.
"""

from collections import deque

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, norms, power
from cmfsep.dsp.running import Past
from cmfsep.dsp.smoothing import blur, smooth
from cmfsep.dsp.stft import Stft

MAINS_HZ = (50, 60)
MAINS_TOLERANCE_HZ = 0.5
HIGHEST_HZ = 8000
# The fundamental is sought in this many of the lowest harmonics.
SEARCH_HARMONICS = 24
# In less time than this, a level vowel could pass for hum.
MIN_SECONDS = 2.5
# A harmonic is taken for hum if more than this share of its weighted power is one sinusoid.
MIN_COHERENCE = 0.25
# The phase φ is a spline with knots this far apart.
KNOT_SECONDS = 1.0
# The amplitudes a are averaged over this time on either side.
AMPLITUDE_REACH_SECONDS = 2.0
# A harmonic counts in the fit of φ once its power is this many times the variance of its amplitude.
SIGNIFICANCE = 6
# A frame with less than this share of the loudest frame's level is muted.
MUTED_SHARE = 1e-4
# A DC offset reaches this many of the lowest bins.
OFFSET_BINS = 4
# A stream's hum is fitted to its last 4 s.
STREAM_FRAMES = 256
# The hum that was fitted to a stream is extrapolated for a quarter of a second.
AHEAD_FRAMES = 16


def find_hum(spectrum: Complex, stft: Stft, rate: float) -> Complex | None:
    """The hum's part of (frames, bins), or None if there is none."""
    hum = _fitted_hum(spectrum, stft, rate)
    if hum is not None:
        # Where a line is muted, so is its hum. The lowest bins may still hold an offset.
        levels = norms(spectrum[:, OFFSET_BINS:].view(np.float32))
        hum[levels < MUTED_SHARE * levels.max()] = 0
    return hum


def _fitted_hum(spectrum: Complex, stft: Stft, rate: float) -> Complex | None:
    hop = stft.hop / rate
    spacing = rate / stft.size
    if len(spectrum) * hop < MIN_SECONDS or spacing > MAINS_HZ[0] / 3:
        return None
    hz = _mains(spectrum, hop, spacing)
    if not hz:
        return None

    # Project each frame on the harmonics' spectra, which gives a complex amplitude for each harmonic.
    orders = np.arange(1, int(min(HIGHEST_HZ, (spectrum.shape[1] - 2) * spacing) / hz) + 1)
    waves = np.exp(2j * np.pi * hz / rate * np.outer(orders, np.arange(stft.size) - stft.size // 2))
    shapes = np.fft.fft(waves * stft.window)[:, : spectrum.shape[1]].astype(np.complex64)
    shapes /= np.sqrt(power(shapes).sum(axis=1, keepdims=True))
    observed = spectrum @ shapes.conj().T @ np.linalg.inv(shapes @ shapes.conj().T)

    times = np.arange(len(spectrum)) * hop
    knots = np.linspace(0, times[-1], round(times[-1] / KNOT_SECONDS) + 2)
    splines = np.exp(-0.5 * ((times[:, None] - knots) / knots[1]) ** 2)
    phase = 2 * np.pi * hz * times
    fitted = np.zeros_like(observed)
    # An error in φ is h times as large in harmonic h, so the higher ones join as it gets smaller.
    for highest in 2, 4, 4, 8, 8, 16, 24, 40, 80, 160, 160:
        phasors = np.exp(1j * np.outer(phase, orders)).astype(np.complex64)
        weights = _weights(observed - fitted)
        demodulated = observed * phasors.conj()
        means = (weights * demodulated).sum(axis=0) / weights.sum(axis=0)
        fitted = means * phasors
        significant = power(means) * weights.sum(axis=0) > SIGNIFICANCE
        used = np.where((orders <= highest) & significant, weights, 0)
        slope = (used * (demodulated * means.conj()).imag) @ orders
        curvature = (used * power(means)) @ orders**2
        normal = splines.T @ (splines * curvature[:, None])
        ridge = (1e-4 * normal.trace() / len(knots) + 1) * np.eye(len(knots))
        phase += splines @ np.linalg.solve(normal + ridge, splines.T @ slope)

    # The amplitudes change slowly, so they are estimated in blocks of frames.
    block = max(round(0.25 / hop), 1)
    starts = np.arange(0, len(times), block)
    reach = AMPLITUDE_REACH_SECONDS / (block * hop)
    sums = blur(np.add.reduceat(weights * demodulated, starts), reach)
    totals = blur(np.add.reduceat(weights, starts), reach)
    amplitudes = np.asarray(sums / totals, np.complex64)
    variance = stft.overlap * block * hop / AMPLITUDE_REACH_SECONDS / totals
    amplitudes *= np.maximum(1 - SIGNIFICANCE / 4 * variance / (power(amplitudes) + TINY), 0)
    smoothed = blur(np.repeat(amplitudes, block, axis=0)[: len(times)].view(np.float32), block)
    return np.asarray((smoothed.view(np.complex64) * phasors) @ shapes, np.complex64)


def coming_hum(spectrum: Complex, stft: Stft, rate: float, past: Past) -> Complex | None:
    """The hum in the next frames of a stream, extrapolated from the seconds before them, or None."""
    heard = past.setdefault("before the hum", deque(maxlen=STREAM_FRAMES))
    coming = past.setdefault("coming hum", deque())
    if len(coming) < len(spectrum):
        coming.clear()
        # Silent frames have no weight in the fit, so it extrapolates the hum through them.
        silence = np.zeros((AHEAD_FRAMES, spectrum.shape[1]), np.complex64)
        hum = _fitted_hum(np.array([*heard, *silence]), stft, rate)
        coming.extend([None] * AHEAD_FRAMES if hum is None else hum[-AHEAD_FRAMES:])
    heard.extend(spectrum)
    rows = [coming.popleft() for _ in spectrum]
    if rows[0] is None:
        return None
    unmuted = spectrum.any(axis=1, keepdims=True)
    return np.asarray(np.array(rows) * unmuted)


def _mains(spectrum: Complex, hop: float, spacing: float) -> float:
    """The fundamental whose harmonics are the most coherent from frame to frame, or 0."""
    best_score = 0.0
    best_hz = 0.0
    size = 1 << (4 * len(spectrum)).bit_length()
    for nominal in MAINS_HZ:
        orders = np.arange(1, min(SEARCH_HARMONICS, int((spectrum.shape[1] - 2) * spacing / nominal)) + 1)
        cells = spectrum[:, np.rint(orders * nominal / spacing).astype(int)]
        weights = _weights(cells)
        lines = np.fft.fft(np.ascontiguousarray((weights * cells).T), size)
        most = weights.sum(axis=0) * (weights * power(cells)).sum(axis=0) + TINY
        tried = nominal + np.linspace(-MAINS_TOLERANCE_HZ, MAINS_TOLERANCE_HZ, 401)
        places = np.rint(np.outer(tried, orders) * hop * size).astype(int) % size
        coherence = power(lines[orders - 1, places]) / most
        scores = np.maximum(coherence - MIN_COHERENCE - 0.2 / (len(spectrum) * hop), 0).sum(axis=1)
        if scores.max() > best_score:
            best_score = scores.max()
            best_hz = tried[scores.argmax()]
    return best_hz


def _weights(rest: Complex) -> Real:
    """The inverse of the power beside the hum. Digital silence holds no hum, so it gets next to no weight."""
    levels = smooth(smooth(power(rest)))
    live = levels.sum(axis=1) > 1e-9 * levels.sum(axis=1).max()
    ordered = np.sort(levels[live] if live.any() else levels, axis=0)
    quiet = ordered[int(0.15 * len(ordered))] + 1e-7 * levels.mean() + 1e-12
    return np.asarray((live[:, None] + 1e-9) / (levels + quiet), np.float32)
