"""Made-up rooms and conversations for the tests of several microphones."""

import numpy as np
from scipy.signal import fftconvolve
from signals import RATE, noise


def response(random, gain, delay, echo):
    """The direct sound after so many samples, and a room's decay with `echo` of its amplitude."""
    tail = random.standard_normal(3000) * np.exp(-np.arange(3000) / 600) * (np.arange(3000) > delay + 30)
    tail *= echo / np.linalg.norm(tail)
    tail[delay] = 1
    return gain * tail


def spoken(speech, turns, seconds):
    """(talkers, samples) from turns of (talker, start, stop). Each turn says something else."""
    dry, used = np.zeros((max(turn[0] for turn in turns) + 1, int(seconds * RATE))), [0, 0]
    for talker, start, stop in turns:
        first, length, voice = int(start * RATE), int((stop - start) * RATE), talker % 2
        words = speech(("allison", "carlo")[voice], "train")[used[voice] :][:length]
        dry[talker, first : first + length] = 0.05 * words / words.std()
        used[voice] += length
    return dry


def heard(dry, responses):
    """(talkers, samples, microphones), from responses by talker and microphone."""
    return np.array(
        [[fftconvolve(x, h)[: len(x)] for h in own] for x, own in zip(dry, responses, strict=True)]
    ).swapaxes(1, 2)


def close_microphones(dry, seed=0, tone=3e-4):
    """Each talker's own voice on their own track, and the tracks: both are (tracks, samples)."""
    random, count = np.random.default_rng(seed), len(dry)
    responses = [
        [
            response(random, *((1, 10, 0.2) if i == j else (0.18, random.integers(50, 110), 1)))
            for i in range(count)
        ]
        for j in range(count)
    ]
    images = heard(dry, responses)
    tones = [tone * noise(dry.shape[1], seed=seed + i) for i in range(count)]
    return np.einsum("jsj->js", images), (images.sum(axis=0).T + tones).astype(np.float32)


def around_a_table(dry, seats, microphones=2):
    """(talkers, samples, microphones). Each seat has its own delays, and all have the same levels."""
    randoms = [np.random.default_rng(seat) for seat in seats]
    responses = [
        [response(random, 1, 30 + (3 * seat - 4) * (i % 5), 0.4) for i in range(microphones)]
        for seat, random in zip(seats, randoms, strict=True)
    ]
    return heard(dry, responses).astype(np.float32)


def between(start, stop, rate=RATE):
    return slice(int(start * rate), int(stop * rate))


def level(audio):
    return 10 * np.log10(np.mean(np.square(audio, dtype=float)) + 1e-30)
