"""Fit the speech detector: python fitting/speech.py CORPUS. docs/fitting.md has the method.

It learns how many voices speak in a frame, none, one or more, from scenes of talkers, music and other sounds.
"""

import sys

import corpus
import numpy as np
import simulation as sim
import torch
import training
from corpus import RATE
from scipy.ndimage import binary_closing
from scipy.signal import butter, lfilter, oaconvolve
from torch.nn import functional

SEED = 0
FRAMES, HOP, BATCH = 192, 512, 32
LENGTH = (FRAMES - 1) * HOP
SIZES, DELAYS = [110, 80, 80, 80, 80, 80, 80, 3], [1, 1, 2, 4, 8, 12, 0]
# Scenes, steps and learning rate. The second goes on from the stored weights, and adds `voicelike` sounds.
STAGES = [(range(36_000), 16_000, 5e-3), (range(36_000, 48_000), 4000, 8e-4)]
WEIGHTS = {"read": 8, "fillets": 2, "asterisk": 2, "festvox": 2, "klettres": 0.4, "flight": 0.7}


def talker(random, busy):
    """Turns of any length down to a syllable, and the frames that they cover."""
    clips, speed = DATA.talkers[random.choice(list(DATA.talkers), p=CHANCES)], random.uniform(0.85, 1.2)
    audio, speaking = np.zeros(LENGTH, np.float32), np.zeros(FRAMES, bool)
    at = int(random.uniform(-2, 2 / busy) * RATE)
    while at < LENGTH:
        turn = sim.pick(clips, random)[: 7 * RATE]
        if random.random() < 0.15:
            turn = sim.excerpt(turn, min(len(turn), int(random.uniform(0.2, 0.6) * RATE)), random)
            turn = turn * np.hanning(len(turn)).astype(np.float32) ** 0.5
        if random.random() < 0.2:
            turn = np.concatenate(
                [hesitation(turn, random), turn * (random.random() < 0.8)][:: sim.pick([1, -1], random)]
            )
            turn = np.trim_zeros(turn)
        if random.random() < 0.1:
            turn = sim.in_register(turn, random.uniform(0.75, 1.6))
        turn = sim.unit(sim.faster(turn, speed)) * 10 ** (random.uniform(-8, 2) / 20)
        part = turn[max(-at, 0) : LENGTH - at]
        audio[max(at, 0) :][: len(part)] += part
        speaking[max(round(at / HOP) + 1, 0) : max(round((at + len(turn)) / HOP), 0)] = True
        at += len(turn) + int(random.exponential(sim.pick([0.1, 1 / busy], random)) * RATE)
    return audio, binary_closing(np.pad(speaking, 4), np.ones(6))[4:-4]


def hesitation(turn, random):
    """A filled pause: a few periods of the loudest vowel, drawn out, with a pitch that sinks and wavers."""
    vowel = np.resize(turn[max(np.abs(turn).argmax() - 400, 0) :], 1200)
    period = 45 + np.correlate(vowel[:720], vowel[:500])[45:].argmax()
    length = int(random.uniform(0.2, 0.8) * RATE)
    drift = np.interp(np.linspace(0, 11, length), range(12), random.normal(0, 0.02, 12).cumsum())
    speed = random.uniform(0.8, 1) * np.exp(drift - np.linspace(0, random.normal(0.08, 0.1), length))
    fade = np.linspace(0, 1, 2 * period)
    loop = (1 - fade) * vowel[2 * period : 4 * period] + fade * vowel[: 2 * period]
    sound = np.interp(speed.cumsum(), range(2 * period), loop, period=2 * period) * np.hanning(length) ** 0.3
    if random.random() < 0.4:
        sound = lfilter(*butter(2, 400, fs=RATE), sound)
    return (sound * random.uniform(0.15, 0.6)).astype(np.float32)


def crowd(number):
    """Many people some way off, who are nobody's talker."""
    random = np.random.default_rng([SEED, 1, number])
    voices = (sim.pick(list(DATA.talkers.values()), random) for _ in range(random.integers(4, 12)))
    audio = sum(sim.unit(sim.utter(clips, 3 * LENGTH, random, pause=0.4)) for clips in voices)
    return sim.through(audio, sim.room(random, direct=random.uniform(-10, 0)))


def laugh(random):
    """One breathy vowel, again and again, falling in pitch."""
    clip = sim.pick(sim.pick(list(DATA.talkers.values()), random), random)
    vowel = clip[max(np.abs(clip).argmax() - 1200, 0) :][: random.integers(1800, 3200)]
    pitch, period = random.uniform(1.1, 1.9), random.integers(2600, 4000)
    audio = np.zeros(14 * period, np.float32)
    for n in range(random.integers(4, 12)):
        call = sim.unit(sim.in_register(vowel, pitch * 0.97**n * random.uniform(0.95, 1.05)))
        spectrum = np.abs(np.fft.rfft(call, 256))
        breath = sim.through(random.standard_normal(len(call)), np.fft.fftshift(np.fft.irfft(spectrum)))
        call = (call + random.uniform(0.1, 0.8) * sim.unit(breath)) * np.hanning(len(call))
        audio[n * period + random.integers(300) :][: len(call)] += 0.9**n * call
    return np.trim_zeros(audio, "b")


def puff(random):
    """A breath, a rustle, or a thump on the microphone."""
    length = int(random.uniform(0.1, 1.2) * RATE)
    hiss = sim.through(random.standard_normal(length), sim.equaliser(random, 14))
    if random.random() < 0.5:
        hiss = lfilter(*butter(2, random.uniform(40, 400), fs=RATE), hiss)
    grain = np.exp(random.uniform(0, 1.2) * random.standard_normal(length // 300 + 1)).repeat(300)[:length]
    return hiss * grain * np.sin(np.pi * np.linspace(0, 1, length) ** random.uniform(0.2, 1.2)) ** 2


def melody(random):
    """One instrument alone, which is more like a voice than a band is."""
    note, audio, at = sim.pick(DATA.sounds["notes"], random), np.zeros(LENGTH, np.float32), 0
    beat, ringing = random.uniform(0.12, 0.6) * RATE, random.uniform(1, 4)
    while at < LENGTH:
        length = int(beat * random.integers(1, 4))
        for _ in range(sim.pick([1, 1, 2, 3], random)):
            sound = sim.faster(note[: int(ringing * length)], 2 ** (random.integers(-10, 9) / 12))
            audio[at : at + len(sound)] += (sound * np.linspace(8, 0, len(sound)).clip(0, 1))[: LENGTH - at]
        at += length
    return np.tanh(sim.unit(audio) * sim.pick([0.1, 0.1, 2, 10], random))


def other_sound(random):
    kind, sounds = random.choice(7, p=[0.24, 0.12, 0.17, 0.13, 0.12, 0.17, 0.05]), DATA.sounds
    if kind == 1:
        return melody(random)
    if kind in (0, 2):
        clip = sim.pick(sounds["noises" if kind else "music"], random)
        clip = sim.faster(sim.excerpt(clip, 2 * LENGTH, random), random.uniform(0.75, 1.3))
        return clip[:LENGTH]
    if kind == 3:
        clips = [sim.pick(sounds["calls"], random), laugh(random)][: random.integers(1, 3)]
    elif kind == 4:
        clips = [sim.pick(sounds["effects"], random) for _ in range(3)]
    elif kind == 5:
        clips = [puff(random) for _ in range(3)]
    else:
        clips = [sim.tones(int(random.uniform(0.1, 3) * RATE), random, 2 ** random.uniform(6, 11))]
    return sim.scattered(clips, LENGTH, random, gap=random.uniform(0.2, 1.5))


def voicelike(random):
    """A cry, an engine, or a wind instrument."""
    if (kind := random.random()) < 0.25:
        return sim.scattered([sim.cry(random) for _ in range(3)], LENGTH, random, gap=random.uniform(0.2, 1))
    if kind < 0.45:
        return sim.pick(DATA.sounds["noises"], random)[random.integers(15 * RATE) :][:LENGTH]
    if kind < 0.6:
        return sim.machine(LENGTH, random) * np.interp(
            range(LENGTH), np.linspace(0, LENGTH, 9), random.random(9)
        )
    beat, attack, seed = (
        int(random.uniform(0.12, 0.5) * RATE),
        random.uniform(0.1, 2),
        random.integers(1 << 30),
    )
    pitch, notes = 2 ** random.uniform(6.8, 9), []
    while sum(map(len, notes)) < LENGTH:
        length, step = beat * sim.pick([1, 1, 2], random), 2 ** (random.integers(12) / 12)
        notes.append(
            sim.tones(length, np.random.default_rng(seed), pitch * step) * np.hanning(length) ** attack
        )
    return np.concatenate(notes)[:LENGTH]


def scene(number):
    """Features, and the number of voices in each frame."""
    random = np.random.default_rng([SEED, number])
    line, shared = sim.equaliser(random, band=sim.any_band(random)), random.random() < 0.7
    echo = random.uniform(0.15, 0.8) if random.random() < 0.55 else None

    def heard(audio):
        response = line if shared else sim.equaliser(random, band=sim.any_band(random))
        return sim.through(audio, oaconvolve(response, sim.room(random, echo)) if echo else response)

    audio, voices = np.zeros(LENGTH, np.float32), np.zeros(FRAMES, np.int8)
    talkers = random.choice(4, p=[0.2, 0.33, 0.4, 0.07])
    for _ in range(talkers):
        dry, speaking = talker(random, sim.pick([0.3, 0.7, 3], random))
        audio += sim.unit(heard(dry)) * dry.std() * 10 ** (random.uniform(-10, 0) / 20)
        voices += speaking
    for _ in range(random.choice(3, p=[0.4, 0.45, 0.15]) or int(not talkers)):
        make = voicelike if number in STAGES[1][0] and random.random() < 0.35 else other_sound
        sound = sim.unit(heard(make(random))) * 10 ** (random.uniform(-30, -2) / 20)
        if random.random() < 0.5:  # louder, but only between the turns
            pauses = np.convolve(np.pad(voices, 2) == 0, np.ones(5) / 5, "valid") ** 4
            sound = sim.unit(sound) * random.uniform(0.1, 1.5) * pauses.repeat(HOP)[HOP // 2 :][:LENGTH]
        audio += sound
    if random.random() < 0.15:
        babble = sim.through(sim.excerpt(sim.pick(CROWDS, random), LENGTH, random), line)
        audio += sim.unit(babble) * 10 ** (-random.uniform(12, 30) / 20)
    audio += sim.steady_noise(LENGTH, random) * 10 ** (-random.uniform(10, 70) / 20)
    return training.features(sim.coded(audio, random)), np.minimum(voices, 2)


def fit(network, steps, rate, features, voices):
    def loss(_):
        batch = torch.randint(len(features), (BATCH,))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network.linears[-1](network.hidden(features[batch].bfloat16()))
        logs, truth = logits.float().flatten(0, 1).log_softmax(1), voices[batch].flatten().long()
        speech = torch.stack([logs[:, 0], logs[:, 1:].logsumexp(1)], 1)
        return torch.stack([functional.nll_loss(logs, truth), functional.nll_loss(speech, truth.clip(0, 1))])

    training.descend(network.parameters(), loss, steps, rate, 0.05)
    network.save("speech")


if __name__ == "__main__":
    DATA = corpus.load(sys.argv[1])
    CHANCES = np.array([WEIGHTS.get(name.split("/")[0].split("-")[0], 1.0) for name in DATA.talkers])
    CHANCES /= CHANCES.sum()
    CROWDS = [crowd(number) for number in range(100)]
    torch.set_num_threads(1)
    for numbers, steps, rate in STAGES:
        torch.manual_seed(SEED)
        network = training.Tdnn.load("speech") if numbers.start else training.Tdnn(SIZES, DELAYS)
        fit(network, steps, rate, *training.gather(scene, numbers))
