"""What lies between a sound and its recording: a room, a microphone and a line."""

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.signal import oaconvolve

from cmfsep.arrays import Complex, Real
from fitting.corpus import RATE
from fitting.simulation.signals import gain, pick_by_weight

Band = tuple[float, float]  # in Hz

WHOLE_BAND = (0.0, 9000.0)


def any_decay(random: Generator) -> float:
    """The seconds in which a room's echo falls by 60 dB, from a studio's to a hall's."""
    return random.uniform(0.15, 1.0)


def any_distance(random: Generator) -> float:
    """The dB by which the direct sound exceeds the echo, from across a hall to close at the microphone."""
    return random.uniform(-8, 15)


def room(decay: float, direct: float, random: Generator) -> Real:
    """An impulse response: the direct sound, early reflections, and a tail that is duller as it decays.

    decay, direct: as from `any_decay` and `any_distance`.
    """
    time = np.arange(int(0.7 * decay * RATE)) / RATE
    hiss = random.standard_normal(len(time))
    dull = np.convolve(hiss, np.hanning(7) / 3, "same")
    dulling = np.exp(-random.uniform(0, 4) * time / decay)
    tail = (dull + (hiss - dull) * dulling) * np.exp(-6.9 * time / decay)
    tail *= np.minimum(time / 0.02, 1) ** 2
    reflections = random.integers(3, 16)
    strength = random.uniform(0.3, 0.9) * np.linalg.norm(tail) / np.sqrt(reflections)
    tail[random.integers(10, 500, reflections)] += random.normal(0.3, 1, reflections) * strength
    tail *= gain(-direct) / np.linalg.norm(tail)
    tail[0] = 1
    return tail.astype(np.float32)


def any_room(random: Generator) -> Real:
    return room(any_decay(random), any_distance(random), random)


def equaliser(decibels: float, random: Generator, band: Band = WHOLE_BAND) -> Real:
    """A minimum-phase filter whose gain varies smoothly by about so many dB, and falls outside a band."""
    hz = np.maximum(fft.rfftfreq(512, 1 / RATE), 10)
    place = np.log1p(hz / 300) / np.log1p(8000 / 300)
    terms = np.arange(1, 9)[:, None]
    ripples = random.standard_normal((8, 1)) / terms**0.8 * np.cos(np.pi * terms * place)
    nepers = decibels / 8.7 * ripples.sum(axis=0)
    # An edge may be as gentle as a microphone's or as steep as a resampler's.
    nepers -= np.log1p((band[0] / hz) ** random.uniform(3, 12)) / 2
    nepers -= np.log1p(np.minimum((hz / band[1]) ** random.choice([4, 10, 40, 80]), 1e8)) / 2
    cepstrum = fft.irfft(nepers)
    cepstrum[1:256] *= 2
    cepstrum[257:] = 0
    return fft.irfft(np.exp(fft.rfft(cepstrum)))[:256].astype(np.float32)


def any_band(random: Generator) -> Band:
    telephone = random.uniform(80, 350), random.uniform(3200, 3900)
    cheap_microphone = random.uniform(40, 250), random.uniform(4500, 8000)
    good_microphone = random.uniform(10, 90), WHOLE_BAND[1]
    return pick_by_weight({telephone: 0.3, cheap_microphone: 0.2, good_microphone: 0.5}, random)


def any_line(random: Generator) -> Real:
    """The response of a microphone and of whatever carries its signal."""
    return equaliser(random.uniform(1, 5), random, any_band(random))


def any_channel(random: Generator, room_chance: float = 0.5) -> Real:
    line = any_line(random)
    return oaconvolve(line, any_room(random)) if random.random() < room_chance else line


def spectrum_of(response: Real, length: int) -> Complex:
    """For filtering audio of this length in a loop, at a mean gain of one from 200 Hz to 2 kHz."""
    spectrum = fft.rfft(response, length)
    return spectrum / np.sqrt(np.mean(np.abs(spectrum[len(spectrum) // 40 : len(spectrum) // 4]) ** 2))


def coded(audio: Real, random: Generator) -> Real:
    """What a cheap line does now and then: it clips, quantises as mu-law, or mutes the pauses."""
    fault = pick_by_weight({"clips": 1, "quantises": 1, "mutes": 1, "none": 11}, random)
    if fault == "none":
        return audio
    audio = audio / (np.abs(audio).max() + np.float32(1e-20))
    if fault == "clips":
        return np.tanh(audio * random.uniform(1, 5))
    if fault == "quantises":
        steps = np.rint(127 / 5.545 * np.log1p(255 * random.uniform(0.05, 1) * np.abs(audio)))
        return np.sign(audio) * np.expm1(steps * (5.545 / 127))
    level = uniform_filter1d(np.square(audio), RATE // 8)
    return audio * (level > level.max() * 10 ** -random.uniform(2.5, 4))
