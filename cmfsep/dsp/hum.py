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

MAINS, STRAY = (50, 60), 0.5  # Hz, and how far from them it may be
HIGHEST = 8000  # Hz
SOUGHT = 24  # harmonics in which it is looked for
SHORTEST = 2.5  # seconds. In less, a level vowel could pass for it.
COHERENT = 0.25  # of a harmonic's weighted power that is one sinusoid, from which it is taken for hum
KNOT, STEADY = 1.0, 2.0  # seconds between the knots of φ, and on either side over which a is averaged
CHANCE = 6  # times the variance of a harmonic's amplitude, that is taken off its power
MUTED = 1e-4  # of the loudest frame's level
OFFSET_BINS = 4
STREAM_FRAMES = 256  # A stream's hum is fitted to its last 4 s.
AHEAD_FRAMES = 16  # It is then carried on for this quarter of a second.


def find_hum(spectrum: Complex, stft: Stft, rate: float) -> Complex | None:
    """The hum's part of (frames, bins), or None if there is none."""
    hum = _fitted_hum(spectrum, stft, rate)
    if hum is not None:
        # Where a line is muted, so is its hum. The lowest bins may still hold an offset.
        levels = norms(spectrum[:, OFFSET_BINS:].view(np.float32))
        hum[levels < MUTED * levels.max()] = 0
    return hum


def _fitted_hum(spectrum: Complex, stft: Stft, rate: float) -> Complex | None:
    hop, spacing = stft.hop / rate, rate / stft.size
    if len(spectrum) * hop < SHORTEST or spacing > MAINS[0] / 3 or not (hz := _mains(spectrum, hop, spacing)):
        return None
    orders = np.arange(1, int(min(HIGHEST, (spectrum.shape[1] - 2) * spacing) / hz) + 1)
    waves = np.exp(2j * np.pi * hz / rate * np.outer(orders, np.arange(stft.size) - stft.size // 2))
    shapes = np.fft.fft(waves * stft.window)[:, : spectrum.shape[1]].astype(np.complex64)
    shapes /= np.sqrt(power(shapes).sum(axis=1, keepdims=True))
    observed = spectrum @ shapes.conj().T @ np.linalg.inv(shapes @ shapes.conj().T)

    times = np.arange(len(spectrum)) * hop
    knots = np.linspace(0, times[-1], round(times[-1] / KNOT) + 2)
    splines = np.exp(-0.5 * ((times[:, None] - knots) / knots[1]) ** 2)
    phase, fitted = 2 * np.pi * hz * times, np.zeros_like(observed)
    # An error in φ is h times as large in harmonic h, so the higher ones join as it gets smaller.
    for highest in 2, 4, 4, 8, 8, 16, 24, 40, 80, 160, 160:
        turning, weights = (
            np.exp(1j * np.outer(phase, orders)).astype(np.complex64),
            _weights(observed - fitted),
        )
        still = observed * turning.conj()
        means = (weights * still).sum(axis=0) / weights.sum(axis=0)
        fitted = means * turning
        used = weights * (orders <= highest) * (power(means) * weights.sum(axis=0) > CHANCE)
        slope, curvature = (used * (still * means.conj()).imag) @ orders, (used * power(means)) @ orders**2
        normal = splines.T @ (splines * curvature[:, None])
        ridge = (1e-4 * normal.trace() / len(knots) + 1) * np.eye(len(knots))
        phase += splines @ np.linalg.solve(normal + ridge, splines.T @ slope)
    # In blocks, as the amplitudes change slowly.
    starts = np.arange(0, len(times), block := max(round(0.25 / hop), 1))
    sums, totals = (
        blur(np.add.reduceat(x, starts), STEADY / (block * hop)) for x in (weights * still, weights)
    )
    amplitudes = np.asarray(sums / totals, np.complex64)
    variance = stft.overlap * block * hop / STEADY / totals
    amplitudes *= np.maximum(1 - CHANCE / 4 * variance / (power(amplitudes) + TINY), 0)
    smoothed = blur(np.repeat(amplitudes, block, axis=0)[: len(times)].view(np.float32), block)
    return np.asarray((smoothed.view(np.complex64) * turning) @ shapes, np.complex64)


def coming_hum(spectrum: Complex, stft: Stft, rate: float, past: Past) -> Complex | None:
    """The same for the next frames of a stream, by carrying on the hum of the seconds before them."""
    heard = past.setdefault("before the hum", deque(maxlen=STREAM_FRAMES))
    coming = past.setdefault("coming hum", deque())
    if len(coming) < len(spectrum):
        coming.clear()
        # Silent frames have no say in the fit, so it is free to go on through them.
        hum = _fitted_hum(
            np.array([*heard, *np.zeros((AHEAD_FRAMES, spectrum.shape[1]), np.complex64)]), stft, rate
        )
        coming.extend([None] * AHEAD_FRAMES if hum is None else hum[-AHEAD_FRAMES:])
    heard.extend(spectrum)
    rows = [coming.popleft() for _ in spectrum]
    return None if rows[0] is None else np.array(rows) * spectrum.any(axis=1, keepdims=True)


def _mains(spectrum: Complex, hop: float, spacing: float) -> float:
    """The fundamental whose harmonics are the most coherent from frame to frame, or 0."""
    best, found, size = 0.0, 0.0, 1 << (4 * len(spectrum)).bit_length()
    for nominal in MAINS:
        orders = np.arange(1, min(SOUGHT, int((spectrum.shape[1] - 2) * spacing / nominal)) + 1)
        cells = spectrum[:, np.rint(orders * nominal / spacing).astype(int)]
        weights = _weights(cells)
        lines = np.abs(np.fft.fft(weights * cells, size, axis=0)) ** 2
        lines /= weights.sum(axis=0) * (weights * power(cells)).sum(axis=0) + TINY
        tried = nominal + np.linspace(-STRAY, STRAY, 401)
        coherence = lines[np.rint(np.outer(tried, orders) * hop * size).astype(int) % size, orders - 1]
        scores = np.maximum(coherence - COHERENT - 0.2 / (len(spectrum) * hop), 0).sum(axis=1)
        if scores.max() > best:
            best, found = scores.max(), tried[scores.argmax()]
    return found


def _weights(rest: Complex) -> Real:
    """The inverse of the power that is there beside the hum. Digital silence holds no hum, and has no say."""
    levels = smooth(smooth(power(rest)))
    live = levels.sum(axis=1) > 1e-9 * levels.sum(axis=1).max()
    quiet = np.quantile(levels[live] if live.any() else levels, 0.15, axis=0) + 1e-7 * levels.mean() + 1e-12
    return np.asarray((live[:, None] + 1e-9) / (levels + quiet), np.float32)
