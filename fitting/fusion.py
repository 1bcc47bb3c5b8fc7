"""Fit the denoiser's fusion network. docs/fitting.md has the method.

The features are whatever cmfsep computes as it cleans simulated mixtures, so a change to them, or to the mask
estimator, needs only another run of this.
"""

from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

import cmfsep
from cmfsep.arrays import Real
from cmfsep.dsp.bands import Grid
from cmfsep.enhancement import fusion
from cmfsep.enhancement.estimator import nearest_bands
from cmfsep.networks.wiring import WIRING
from fitting import mask
from fitting.corpus import RATE, Corpus, Voice
from fitting.descent import Schedule, descend
from fitting.examples import gather
from fitting.job import Job
from fitting.network import Trainable
from fitting.simulation import channels
from fitting.simulation.backgrounds import background
from fitting.simulation.signals import add_at, excerpt, gain, pick, pick_by_weight, through, unit
from fitting.simulation.voices import utter

SCHEDULE = Schedule(steps=7000, rate=3e-3, decay=0.05)
SETUPS = 420  # Each is one voice and one noise, with a sample of either or both.
MIXTURES = 5  # of each setup
BATCH = 6  # mixtures
FRAMES = 200  # of each mixture in a batch
LENGTH = 8 * RATE
GRID = Grid(mask.STFT.bins, RATE / mask.STFT.size)
HINTS = ("voice", "noise"), ("voice",), ("noise",)

# The mask's log-odds, the two arrays of `fusion.evidence`, and the signed roots of `mask.Powers`.
Example = list[Real]


def examples(corpus: Corpus, random: Generator) -> Iterator[Example]:
    voice = _fluent_voice(corpus, random)
    half = len(voice.utterances) // 2
    sampled = Voice(voice.name, voice.known, voice.utterances[: max(half, 1)])
    spoken = Voice(voice.name, voice.known, voice.utterances[half:])
    noise_sample, noise = np.split(_noise(corpus, 60 * RATE, random), 2)
    samples = {
        "voice": utter(sampled, int(min(sampled.seconds, 60) * RATE), random, pause=0.3),
        "noise": _spoiled(noise_sample, corpus, random) if random.random() < 0.3 else noise_sample,
    }
    bases = {source: cmfsep.train(samples[source], RATE) for source in pick(HINTS, random)}
    separator = cmfsep.Separator(bases, cmfsep.Settings(model="nmf"), threads=1)
    for _ in range(MIXTURES):
        speech, mixture = _mixture(spoken, noise, corpus, random)
        with patch.object(fusion, "fuse", side_effect=lambda odds, *_: odds) as spy:
            separator.separate(mixture, RATE)
        if spy.called:
            s, x = mask.STFT.analyse(speech), mask.STFT.analyse(mixture)
            powers = np.array([GRID.detail.pool((a * b.conj()).real) for a, b in ((x, x), (x, s), (s, s))])
            roots = np.sign(powers) * np.sqrt(np.abs(powers))  # Roots fit in half precision.
            arrays = [spy.call_args.args[0], *fusion.evidence(*spy.call_args.args), *roots]
            yield [np.asarray(array, np.float16) for array in arrays]


def _fluent_voice(corpus: Corpus, random: Generator) -> Voice:
    chances = np.array(
        [mask.VOICES.get(voice.data_set, 1) * min(voice.seconds, 120) for voice in corpus.voices]
    )
    return corpus.voices[random.choice(len(chances), p=chances / chances.sum())]


def _noise(corpus: Corpus, length: int, random: Generator) -> Real:
    noise = background(pick_by_weight(mask.NOISES, random), corpus, length, random)
    return noise + gain(-60) * random.standard_normal(length, np.float32)


def _spoiled(sample: Real, corpus: Corpus, random: Generator) -> Real:
    """A few seconds of it, with a thump or another sound that the mixtures do not have."""
    sample, time = unit(excerpt(sample, random.integers(2, 12) * RATE, random)), np.arange(RATE) / RATE
    accident = np.sin(2 * np.pi * random.uniform(50, 250) * time) * np.exp(-random.uniform(10, 60) * time)
    if random.random() < 0.4:
        accident = pick(corpus.sounds[pick(["effects", "calls"], random)], random)[: RATE // 2]
    add_at(sample, random.integers(len(sample) - RATE), unit(accident) * gain(random.uniform(10, 50)))
    return sample


def _mixture(voice: Voice, noise: Real, corpus: Corpus, random: Generator) -> tuple[Real, Real]:
    """The speech, and its sum with the noise."""
    speech, noise = unit(utter(voice, LENGTH, random, pause=0.4)), excerpt(noise, LENGTH, random)
    if random.random() < 0.06:
        # Someone with no sample is no noise either.
        speech += unit(utter(_fluent_voice(corpus, random), LENGTH, random, pause=1))
    if random.random() < 0.25:
        channel = channels.any_channel(random, room_chance=0.7)
        speech, noise = through(speech, channel), through(noise, channel)
    speech, noise = unit(speech), unit(noise)
    if random.random() < 0.2:
        # A noise need not be all like its sample.
        noise += _noise(corpus, LENGTH, random) * random.random()
    ratio = random.uniform(-4, 23) if random.random() < 0.88 else random.uniform(23, 50)
    return speech, speech + noise * gain(-ratio)


def _corrected(network: Trainable, batch: list[Example]) -> tuple[Tensor, Tensor, mask.Powers]:
    """The log-odds before and after the network, and the powers that they are judged on."""
    odds, maps, ratio, *roots = (torch.from_numpy(np.stack(x)).float() for x in zip(*batch, strict=True))
    after = fusion.corrected(network, odds, maps, ratio, torch.from_numpy(nearest_bands(GRID)))
    return odds, after, mask.Powers(*(root * root.abs() + 1e-12 for root in roots))


def fit(job: Job) -> str:
    network = Trainable(WIRING["fusion"], normalised=False)
    stock = gather(partial(examples, job.corpora["fit"]), job.scaled(SETUPS), job.work / "fusion")

    def draw(random: Generator, _: int) -> list[Example]:
        starts = random.integers(len(stock[0][0]) - FRAMES, size=BATCH)
        return [[array[start : start + FRAMES] for array in pick(stock, random)] for start in starts]

    def loss(batch: list[Example], _: int) -> dict[str, Tensor]:
        _, odds, powers = _corrected(network, batch)
        return mask.losses(odds, powers)

    descend(network, network.hidden_weights, draw, loss, job.shortened(SCHEDULE), job.work / "fusion.pt")
    network.save(job.weights / "fusion.npz")

    gains = []
    for example in gather(partial(examples, job.corpora["test"]), job.scaled(20), job.work / "fusion-test"):
        with torch.no_grad():
            *both, powers = _corrected(network, [example])
        gains.append([mask.improvements(odds.sigmoid(), powers)[0].item() for odds in both])
    before, after = np.mean(gains, axis=0)
    return f"mixtures of held-out talkers gain {after:.1f} dB with their samples, and {before:.1f} dB without"
