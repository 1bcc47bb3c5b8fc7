"""Plain scores and made-up sounds for the tests of separation."""

import numpy as np
from scipy.signal import oaconvolve

RATE = 16000


def si_sdr(estimate, reference):
    estimate, reference = np.ravel(estimate).astype(float), np.ravel(reference).astype(float)
    target = reference * (estimate @ reference) / (reference @ reference)
    return 10 * np.log10((target @ target) / np.sum((estimate - target) ** 2))


def gain(stems, truth):
    """The mean improvement in SI-SDR over the mixture."""
    mixture = sum(truth.values())
    return np.mean([si_sdr(stems[name], part) - si_sdr(mixture, part) for name, part in truth.items()])


def noise(length, low=50, high=8000, seed=0):
    """Pink noise in a band, of unit power."""
    hz = np.fft.rfftfreq(length, 1 / RATE)
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(length))
    samples = np.fft.irfft(spectrum * ((low <= hz) & (hz <= high)) / np.sqrt(hz + 100), length)
    return (samples / samples.std()).astype(np.float32)


def buzz(pitch, phases, length, start=0):
    """Equal harmonics with these phases: the magnitudes depend on the pitch alone."""
    turns = 2 * np.pi * pitch * (start + np.arange(length)) / RATE
    return sum(np.cos(h * turns + phase) for h, phase in enumerate(phases, start=1)).astype(np.float32)


def in_noise(voice, snr, seed=0):
    return voice + noise(len(voice), seed=seed) * voice.std() * 10 ** (-snr / 20)


def through(audio, low, high):
    """Just this band of it."""
    hz = np.fft.rfftfreq(len(audio), 1 / RATE)
    return np.fft.irfft(np.fft.rfft(audio) * ((low <= hz) & (hz <= high)), len(audio)).astype(np.float32)


def machine(length, start=0):
    """A drill at a speaking pitch, which revs, and stops now and then."""
    time = start + np.arange(length) / RATE
    running = np.clip(3 * np.sin(1.7 * time) + 1, 0.05, 1)
    turns = 2 * np.pi * np.cumsum(150 * (1 + 0.1 * np.sin(0.9 * time)) * (0.8 + 0.2 * running)) / RATE
    return running * sum(np.sin(h * turns + h * h) / h for h in range(1, 25))


def dense(weights, bases):
    """Sparse `Weights` as a matrix of (frames, bases)."""
    matrix = np.zeros((len(weights.values), bases), np.float32)
    np.add.at(matrix, (np.arange(len(matrix))[:, None], weights.chosen), weights.values)
    return matrix


def hum(length, hz=50, harmonics=30):
    """Of unit power. The mains wander by a few hundredths of a hertz."""
    phase = 2 * np.pi * np.cumsum(hz + 0.03 * np.sin(np.arange(length) / RATE / 3)) / RATE
    samples = sum(np.sin(n * phase + n * n) / n**0.7 for n in range(1, harmonics + 1))
    return (samples / samples.std()).astype(np.float32)


def in_room(dry, seed=0, decay=0.6):
    """As a microphone across a room hears it, and the same with only the first 50 ms of the response."""
    time = np.arange(int(decay * RATE)) / RATE
    response = 0.04 * np.random.default_rng(seed).standard_normal(len(time)) * np.exp(-6.9 * time / decay)
    response[0] = 1
    return tuple(oaconvolve(dry, each)[: len(dry)] for each in (response, response[: RATE // 20]))
