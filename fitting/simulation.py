"""Seeded stand-ins for what recordings go through: rooms, microphones, telephone lines and noise."""

from typing import NamedTuple

import numpy as np
import soxr
from corpus import RATE
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, lfilter, oaconvolve

from cmfsep.dsp.stft import Stft

RESAMPLER = "LQ"  # soxr's quality. This one falls away from 6.5 kHz, and "HQ" keeps the whole band.


def pick(items, random):
    return items[random.integers(len(items))]


def unit(audio):
    return (audio / (np.sqrt(np.mean(np.square(audio))) + 1e-12)).astype(np.float32)


def faster(audio, speed):
    """Pitch and formants move with the speed, so this makes another talker."""
    return audio if speed == 1 else soxr.resample(audio, RATE * speed, RATE, RESAMPLER)


def utter(clips, length, random, start=None, pause=0.12):
    """So many samples of one talker: utterances in their order, with short pauses between them."""
    index, parts = random.integers(len(clips)) if start is None else start, []
    while sum(map(len, parts)) < length:
        parts += [clips[index % len(clips)], np.zeros(int(random.exponential(pause) * RATE), np.float32)]
        index += 1
    return np.concatenate(parts)[:length]


def room(random, seconds=None, direct=None):
    """An impulse response: the direct sound, a few reflections, and a tail that is duller as it decays."""
    seconds = random.uniform(0.15, 0.8) if seconds is None else seconds  # for 60 dB
    direct = random.uniform(-3, 15) if direct is None else direct  # dB over all the rest
    time = np.arange(int(0.7 * seconds * RATE)) / RATE
    hiss = random.standard_normal(len(time))
    dull = np.convolve(hiss, np.hanning(7) / 3, "same")
    tail = (dull + (hiss - dull) * np.exp(-3 * time / seconds)) * np.exp(-6.9 * time / seconds)
    tail *= np.minimum(time / 0.02, 1) ** 2
    tail[random.integers(15, 400, 6)] += random.normal(0, 0.22 * np.linalg.norm(tail), 6)
    tail *= 10 ** (-direct / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return tail.astype(np.float32)


def equaliser(random, decibels=4.0, band=(0, 8000)):
    """A minimum-phase filter with a smooth random gain of about so many dB, within a band."""
    hz = np.maximum(fft.rfftfreq(512, 1 / RATE), 10)
    place = np.log1p(hz / 300) / np.log1p(8000 / 300)
    terms = np.arange(1, 9)[:, None]
    gain = (
        decibels / 8.7 * (random.standard_normal((8, 1)) / terms**0.8 * np.cos(np.pi * terms * place)).sum(0)
    )
    gain -= np.log1p((band[0] / hz) ** 6) / 2 + np.log1p(np.minimum((hz / band[1]) ** 40, 1e7)) / 2
    cepstrum = fft.irfft(gain)
    cepstrum[1:256] *= 2
    cepstrum[257:] = 0
    return fft.irfft(np.exp(fft.rfft(cepstrum)))[:256].astype(np.float32)


def any_band(random):
    """In Hz: a telephone's, a cheap microphone's, or a good one's."""
    return pick(
        [
            (random.uniform(80, 330), random.uniform(3300, 3800)),
            (random.uniform(40, 250), random.uniform(4500, 8000)),
            (random.uniform(10, 90), 9000),
        ],
        random,
    )


def through(audio, response):
    return oaconvolve(audio, response)[: len(audio)]


def steady_noise(length, random):
    """Hiss of any slope, sometimes with hum, sometimes swelling as wind or traffic does."""
    hz = fft.rfftfreq(size := fft.next_fast_len(length), 1 / RATE)
    slope = (hz + random.uniform(5, 300)) ** -random.uniform(0, 1.3)
    noise = fft.irfft(fft.rfft(random.standard_normal(size, np.float32)) * slope.astype(np.float32), size)
    noise = unit(through(noise[:length], equaliser(random, 6)))
    if random.random() < 0.15:
        noise += random.uniform(0.3, 4) * tones(length, random, pick([50, 60, 100, 120], random))
    if random.random() < 0.25:
        knots = random.standard_normal(2 + int(length / RATE * random.uniform(0.3, 3)))
        noise *= np.exp(0.6 * np.interp(np.linspace(0, len(knots) - 1, length), range(len(knots)), knots))
    return unit(noise)


def tones(length, random, pitch):
    """A steady harmonic sound."""
    turns = np.float32(2 * np.pi * pitch / RATE) * np.arange(length, dtype=np.float32)
    harmonics = [n for n in range(1, pick([2, 4, 12, 30], random)) if n * pitch < RATE / 2]
    return unit(sum(np.float32(random.random() / n) * np.sin(n * turns + n * n) for n in harmonics))


def excerpt(clip, length, random):
    start = random.integers(max(len(clip) - length, 1))
    return np.resize(clip[start:], length)


def scattered(clips, length, random, gap=1.0):
    """Short sounds one after another, about `gap` seconds apart, each at a speed and level of its own."""
    noise, at = np.zeros(length, np.float32), random.integers(min(int(gap * RATE), length // 2) + 1)
    while at < length:
        clip = pick(clips, random)
        clip = faster(excerpt(clip, min(len(clip), 3 * RATE), random), random.uniform(0.85, 1.2))
        noise[at : at + len(clip)] += (random.uniform(0.4, 1) * unit(clip))[: length - at]
        at += len(clip) // 2 + int(random.exponential(gap) * RATE) + 1
    return unit(noise)


class Channel(NamedTuple):
    """What lies between one talker and the recording."""

    response: np.ndarray

    @classmethod
    def draw(cls, random, rooms=0.5):
        response = equaliser(random, band=any_band(random))
        return cls(oaconvolve(response, room(random)) if random.random() < rooms else response)

    def __call__(self, audio):
        return through(audio, self.response)


def in_register(audio, pitch):
    """The same talker at another pitch: played faster, with the formants put back."""
    stft = Stft(512, 2)
    spectrum = stft.analyse(audio := faster(audio, pitch))
    cepstra = fft.irfft(np.log(np.abs(spectrum) + 1e-3 * np.abs(spectrum).max() + 1e-20))
    cepstra[:, 26:-25] = 0
    envelope = fft.rfft(cepstra).real
    wanted = envelope[:, np.minimum(np.rint(np.arange(stft.bins) * pitch).astype(int), stft.bins - 1)]
    return stft.synthesise(spectrum * np.exp((wanted - envelope).clip(-3, 3)), len(audio))


def whistle(audio, random):
    """What a sharp "s" adds: a narrow band of hiss, wherever this speech has a fricative."""
    treble = lfilter(*butter(3, 3000, "high", fs=RATE), audio)
    hiss, whole = (uniform_filter1d(np.square(x), RATE // 100).clip(0) + 1e-12 for x in (treble, audio))
    hz, middle = fft.rfftfreq(len(audio), 1 / RATE), random.uniform(4500, 8500)
    band = 1 / (1 + ((hz - middle) / np.exp(random.uniform(5, 7.3))) ** 2)
    noise = fft.irfft(fft.rfft(random.standard_normal(len(audio))) * band, len(audio))
    return unit(noise * np.sqrt(hiss) * np.minimum(hiss / whole, 1))


def coded(audio, random):
    """What a cheap line may do: clip, quantise as mu-law, or mute the pauses."""
    kind, peak = random.integers(12), np.abs(audio).max() + 1e-20
    if kind == 0:
        return np.tanh(audio / peak * random.uniform(1, 5))
    if kind == 1:
        steps = np.rint(127 * np.log1p(255 * random.uniform(0.05, 1) * np.abs(audio) / peak) / np.log(256))
        return np.sign(audio) * np.expm1(steps / 127 * np.log(256))
    if kind == 2:
        level = uniform_filter1d(np.square(audio), RATE // 8)
        return audio * (level > level.max() * 10 ** -random.uniform(2.5, 4))
    return audio


def median_pitch(clips):
    """In Hz, by autocorrelation of the loud frames."""
    correlation = fft.irfft(np.abs(Stft(1024, 2).analyse(np.concatenate(clips)[: 30 * RATE], 80)), 1024)
    loud = correlation[correlation[:, 0] > np.quantile(correlation[:, 0], 0.6)]
    return RATE / (40 + np.median(loud[:, 40:230].argmax(axis=1)))


def clatter(length, random):
    """Ticks, crackle or crockery: impulses, regular or not, that ring at a few random frequencies."""
    noise, rate = np.zeros(length, np.float32), np.exp(random.uniform(0, 3.5))
    for _ in range(random.integers(1, 5)):
        time = np.arange(int(RATE * np.exp(random.uniform(-5.5, -0.7)))) / RATE
        hz, decay = np.exp(random.uniform(5, 8.9, (6, 1))), random.uniform(5, 15, (6, 1)) / time[-1]
        ring = unit((np.sin(2 * np.pi * hz * time) * np.exp(-decay * time) * random.random((6, 1))).sum(0))
        hiss = through(random.standard_normal(len(time)), equaliser(random, 10)) * np.exp(
            -8 * time / time[-1]
        )
        count, hits = max(int(rate * length / RATE / 2), 1), np.zeros(length, np.float32)
        if random.random() < 0.3:
            hits[random.integers(length // count) :: length // count] = 1
        else:
            hits[random.integers(length, size=count)] = np.exp(random.normal(0, 0.9, count))
        noise += unit(
            through(hits, (random.random() * ring + random.random() * unit(hiss)).astype(np.float32))
        )
    return unit(noise)


def machine(length, random):
    """An engine, a saw or a rotor: harmonics of a pitch that drifts, and hiss that beats with it."""
    knots = random.standard_normal(2 + int(length / RATE * random.uniform(0.2, 2))) * random.uniform(0, 0.25)
    drift = np.interp(np.linspace(0, len(knots) - 1, length), range(len(knots)), knots)
    cycle = np.cumsum(np.exp(random.uniform(2.3, 6) + drift)) / RATE % 1
    pulses = np.exp(-cycle * random.uniform(2, 30)).astype(np.float32)
    noise = unit(pulses - pulses.mean()) + random.uniform(0, 1.5) * unit(
        pulses * random.standard_normal(length)
    )
    return unit(through(noise * np.exp(2 * drift).astype(np.float32), equaliser(random, 12)))


def cry(random):
    """A wail or a bark: one arch of a high pitch, more or less hoarse."""
    wail = random.random() < 0.55
    length = int((random.uniform(0.4, 1.8) if wail else random.uniform(0.1, 0.4)) * RATE)
    time, knots = np.linspace(0, 1, length), random.normal(0, 0.025, 3 + length // 1200)
    arch = np.sin(np.pi * time ** random.uniform(0.4, 1.2))
    pitch = random.uniform(*((300, 560) if wail else (180, 750))) * np.exp(
        random.uniform(0.05, 0.5) * (arch - 0.6)
    )
    pitch *= np.exp(
        np.interp(time, np.linspace(0, 1, len(knots)), knots)
        + random.normal(0, 0.3 * random.random() ** 2, length)
    )
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    sound = unit(sum(np.sin(n * phase) for n in range(1, int(7500 / np.quantile(pitch, 0.9)) + 1)))
    sound += random.random() ** (3 if wail else 1) * random.standard_normal(length) * (1 + np.cos(phase))
    formant = random.uniform(*((900, 1700) if wail else (450, 1400)))
    sound = lfilter(
        *butter(1, [0.7 * formant, 1.5 * formant], "band", fs=RATE), through(sound, equaliser(random, 9))
    )
    return unit(sound * arch.clip(0) ** random.uniform(0.2, 1.5))
