"""Plain scores and made-up sounds for the tests of separation."""

import numpy as np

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
