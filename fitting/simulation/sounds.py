"""Sounds that are nobody's speech, made up from nothing or from the corpus's clips. All have unit power."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.signal import butter, lfilter

from cmfsep.arrays import Real
from fitting.corpus import RATE, Voice
from fitting.simulation.channels import equaliser, room
from fitting.simulation.signals import add_at, excerpt, faster, log_uniform, pick, through, unit, wandering
from fitting.simulation.voices import utter


def steady_noise(length: int, random: Generator) -> Real:
    """Hiss of any slope, sometimes with hum, and sometimes swelling as wind or traffic does."""
    size = fft.next_fast_len(length)
    slope = (fft.rfftfreq(size, 1 / RATE) + random.uniform(5, 300)) ** -random.uniform(0, 1.3)
    noise = fft.irfft(fft.rfft(random.standard_normal(size, np.float32)) * slope.astype(np.float32), size)
    noise = unit(through(noise[:length], equaliser(6, random)))
    if random.random() < 0.15:
        noise += random.uniform(0.3, 4) * tone(length, pick([50, 60, 100, 120], random), random)
    if random.random() < 0.25:
        noise *= np.exp(0.6 * wandering(length, 2 + int(length / RATE * random.uniform(0.3, 3)), random))
    return unit(noise)


def tone(length: int, pitch: float | Real, random: Generator) -> Real:
    """A harmonic sound. pitch: in Hz, for all samples or for each."""
    harmonics = min(pick([1, 3, 11, 29], random), int(RATE / 2 / np.max(pitch)))
    amplitudes = random.random(harmonics) / np.arange(1, harmonics + 1) ** random.uniform(0.5, 1.5)
    cycle = fft.irfft(np.r_[0, amplitudes * np.exp(2j * np.pi * random.random(harmonics))], 2048)
    turns = np.cumsum(np.broadcast_to(pitch, length)) / RATE
    return unit(cycle[(turns * len(cycle)).astype(int) % len(cycle)])


def scattered(clips: Sequence[Real], length: int, gap: float, random: Generator) -> Real:
    """Short sounds one after another, about `gap` seconds apart, each at a speed and level of its own."""
    noise, at = np.zeros(length, np.float32), random.integers(min(int(gap * RATE), length // 2) + 1)
    while at < length:
        clip = pick(clips, random)
        clip = faster(excerpt(clip, min(len(clip), 5 * RATE), random), random.uniform(0.85, 1.2))
        add_at(noise, at, random.uniform(0.4, 1) * unit(clip))
        at += len(clip) // 2 + int(random.exponential(gap) * RATE) + 1
    return unit(noise)


def clatter(length: int, random: Generator) -> Real:
    """Ticks, crackle or crockery: impulses, regular or not, that ring at a few random frequencies."""
    noise = np.zeros(length, np.float32)
    count = max(int(log_uniform(0.5, 16, random) * length / RATE), 1)
    for _ in range(random.integers(1, 5)):
        time = np.arange(int(RATE * log_uniform(0.004, 0.5, random))) / RATE
        hz, decay = np.exp(random.uniform(5, 8.9, (6, 1))), random.uniform(5, 15, (6, 1)) / time[-1]
        ring = (np.sin(2 * np.pi * hz * time) * np.exp(-decay * time) * random.random((6, 1))).sum(axis=0)
        hiss = through(random.standard_normal(len(time)), equaliser(10, random))
        hiss *= np.exp(-8 * time / time[-1])
        hits = np.zeros(length, np.float32)
        if random.random() < 0.3:
            hits[random.integers(length // count) :: length // count] = 1
        else:
            hits[random.integers(length, size=count)] = np.exp(random.normal(0, 0.9, count))
        noise += unit(through(hits, random.random() * unit(ring) + random.random() * unit(hiss)))
    return unit(noise)


def machine(length: int, random: Generator) -> Real:
    """An engine, a saw or a rotor: harmonics of a pitch that drifts, and hiss that beats with it."""
    knots = 2 + int(length / RATE * random.uniform(0.2, 2))
    drift = random.uniform(0, 0.25) * wandering(length, knots, random)
    cycle = np.cumsum(log_uniform(10, 400, random) * np.exp(drift), dtype=float) / RATE % 1
    pulses = np.exp(-cycle * random.uniform(2, 30)).astype(np.float32)
    hiss = unit(pulses * random.standard_normal(length, np.float32))
    noise = unit(pulses - pulses.mean()) + random.uniform(0, 1.5) * hiss
    return unit(through(noise * np.exp(2 * drift), equaliser(12, random)))


def cry(random: Generator) -> Real:
    """A wail or a bark: one arch of a high pitch, more or less hoarse."""
    if random.random() < 0.55:
        seconds, hz, formant = random.uniform([0.4, 300, 900], [1.8, 560, 1700])
        hoarseness = random.random() ** 3
    else:
        seconds, hz, formant = random.uniform([0.1, 180, 450], [0.4, 750, 1400])
        hoarseness = random.random()
    length = int(seconds * RATE)
    arch = np.sin(np.pi * np.linspace(0, 1, length) ** random.uniform(0.4, 1.2)).clip(0)
    contour = random.uniform(0.05, 0.5) * (arch - 0.6) + 0.025 * wandering(length, 3 + length // 1200, random)
    pitch = hz * np.exp(contour + random.normal(0, 0.3 * random.random() ** 2, length))
    phase = (2 * np.pi * (np.cumsum(pitch) / RATE % 1)).astype(np.float32)
    sound = unit(sum(np.sin(n * phase) for n in range(1, int(7500 / np.quantile(pitch, 0.9)) + 1)))
    sound += hoarseness * random.standard_normal(length) * (1 + np.cos(phase))
    resonance = butter(1, [0.7 * formant, 1.5 * formant], "band", fs=RATE)
    sound = lfilter(*resonance, through(sound, equaliser(9, random)))
    return unit(sound * arch ** random.uniform(0.2, 1.5))


def chirp(random: Generator) -> Real:
    """A bird, a squeak or a siren: a nearly pure tone that glides."""
    length = int(log_uniform(0.05, 1.5, random) * RATE)
    glide = random.uniform(0, 0.25) * wandering(length, random.integers(2, 12), random)
    pitch = np.minimum(log_uniform(500, 5000, random) * np.exp(glide), 7500)
    return unit(tone(length, pitch, random) * np.hanning(length) ** 0.5)


def puff(random: Generator) -> Real:
    """A breath, a rustle, or a thump on the microphone."""
    length = int(random.uniform(0.1, 1.2) * RATE)
    hiss = through(random.standard_normal(length), equaliser(14, random))
    if random.random() < 0.5:
        hiss = lfilter(*butter(2, random.uniform(40, 400), fs=RATE), hiss)
    grain = np.exp(random.uniform(0, 1.2) * wandering(length, length // 300 + 2, random))
    return unit(hiss * grain * np.sin(np.pi * np.linspace(0, 1, length) ** random.uniform(0.2, 1.2)) ** 2)


def melody(notes: Sequence[Real], length: int, random: Generator) -> Real:
    """One sampled instrument alone, which is more like a voice than a band is. It may be overdriven."""
    note, audio, at = pick(notes, random), np.zeros(length, np.float32), 0
    beat, ringing = random.uniform(0.1, 0.6) * RATE, random.uniform(1, 4)
    chord_sizes, bending = pick([[1], [1, 1, 2, 3]], random), pick([0, 0, 0.01, 0.04], random)
    while at < length:
        duration = int(beat * random.integers(1, 4))
        for _ in range(pick(chord_sizes, random)):
            sound = faster(note[: int(ringing * duration)], 2 ** (random.integers(-10, 9) / 12))
            places = np.cumsum(np.exp(bending * wandering(len(sound), 2 + len(sound) // 1500, random)))
            sound = np.interp(places, range(len(sound)), sound, right=0)
            add_at(audio, at, sound * np.linspace(8, 0, len(sound)).clip(0, 1))
        at += duration
    driven = np.tanh(unit(audio) * pick([0.1, 0.1, 2, 10], random))
    return unit(through(driven, equaliser(6, random, (80, random.uniform(3000, 9000)))))


def tune(length: int, random: Generator) -> Real:
    """A wind or string instrument, whose notes share one timbre and may glide and have a vibrato.

    It may be bright and rough, as a reed or an electric guitar is.
    """
    beat = int(random.uniform(0.12, 0.5) * RATE)
    durations = beat * random.choice([1, 1, 2, 4], length // beat + 1)
    attack = random.uniform(0.1, 2)
    envelope = np.concatenate([np.hanning(duration) ** attack for duration in durations])[:length]
    semitones = random.integers(12, size=len(durations)).repeat(durations)[:length]
    glide = np.exp(-1 / log_uniform(2, 800, random))
    semitones = lfilter([1 - glide], [1, -glide], semitones)
    semitones += pick([0, 0.15, 0.4], random) * np.sin(random.uniform(25, 45) * np.arange(length) / RATE)
    sound = tone(length, log_uniform(100, 520, random) * 2 ** (semitones / 12), random)
    sound = sound * envelope
    if random.random() < 0.5:
        sound += random.uniform(0, 0.6) * np.roll(sound, int(log_uniform(0.03, 0.4, random) * RATE))
        sound = np.diff(np.tanh(sound * log_uniform(0.5, 20, random)), prepend=0)
        sound = through(sound, equaliser(3, random, (80, random.uniform(3000, 7000))))
    return unit(through(sound, equaliser(8, random)))


def babble(voices: Sequence[Voice], length: int, random: Generator) -> Real:
    """Many people some way off, who are nobody's talker."""
    crowd = [pick(voices, random) for _ in range(random.integers(4, 14))]
    audio = sum(random.uniform(0.6, 1) * unit(utter(voice, length, random, pause=0.3)) for voice in crowd)
    return unit(through(audio, room(random.uniform(0.3, 1), random.uniform(-20, 3), random)))
