"""Fit the denoiser's fusion network. docs/fitting.md has the method.

The features are whatever cmfsep computes as it cleans simulated mixtures, so a change to them, or to the mask
estimator, needs only another run of this.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple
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
from fitting import denoiser
from fitting.corpus import RATE, Corpus, Voice
from fitting.denoiser import STFT
from fitting.descent import Schedule, descend
from fitting.examples import gather
from fitting.job import Job
from fitting.losses import error_db, synthesised
from fitting.network import Trainable
from fitting.simulation import channels
from fitting.simulation.backgrounds import background
from fitting.simulation.signals import add_at, excerpt, gain, pick, pick_by_weight, through, unit
from fitting.simulation.voices import utter

SCHEDULE = Schedule(steps=2500, rate=4e-3, decay=0.05, cooling=0.7)
SETUPS = 360  # Each is one voice and one noise, with a sample of either or both.
MIXTURES = 4  # of each setup
LENGTH = 6 * RATE  # of each of those
BATCH = 8  # mixtures
FRAMES = 128  # of each mixture in a batch
GRID = Grid(STFT.bins, RATE / STFT.size)
HINTS = ("voice", "noise"), ("voice",), ("noise",)


class Example(NamedTuple):
    """In half precision. odds: the mask estimator's. maps, ratio: as from `fusion.evidence`."""

    odds: Real
    maps: Real
    ratio: Real
    speech: Real
    mixture: Real

    def part(self, first: int) -> "Example":
        """FRAMES from this one on, with the samples that they cover in full."""
        frames = slice(first, first + FRAMES)
        samples = slice(first * STFT.hop, first * STFT.hop + STFT.length(FRAMES))
        return Example(*(each[frames] for each in self[:3]), *(each[samples] for each in self[3:]))


def examples(corpus: Corpus, random: Generator) -> Iterator[Example]:
    voice = _fluent_voice(corpus, random)
    half = len(voice.utterances) // 2
    sampled = Voice(voice.name, voice.known, voice.utterances[: max(half, 1)])
    spoken = Voice(voice.name, voice.known, voice.utterances[half:])
    noise_sample, noise = np.split(_noise(corpus, 40 * RATE, random), 2)
    samples = {
        "voice": utter(sampled, int(min(sampled.seconds, 60) * RATE), random, pause=0.3),
        "noise": _spoiled(noise_sample, corpus, random) if random.random() < 0.3 else noise_sample,
    }
    bases = {source: cmfsep.train(samples[source], RATE) for source in pick(HINTS, random)}
    separator = cmfsep.Separator(
        bases, cmfsep.Settings(model="nmf", effort=pick(["fast", "normal"], random)), threads=1
    )
    for _ in range(MIXTURES):
        speech, mixture = _mixture(spoken, noise, corpus, random)
        with patch.object(fusion, "fuse", side_effect=lambda odds, *_: odds) as spy:
            separator.separate(mixture, RATE)
        if spy.called:
            arrays = spy.call_args.args[0], *fusion.evidence(*spy.call_args.args)
            yield Example(
                *(np.float16(each) for each in (*arrays, *np.stack([speech, mixture]) / mixture.std()))
            )


def _fluent_voice(corpus: Corpus, random: Generator) -> Voice:
    chances = np.array(
        [denoiser.VOICES.get(voice.data_set, 1) * min(voice.seconds, 120) for voice in corpus.voices]
    )
    return corpus.voices[random.choice(len(chances), p=chances / chances.sum())]


def _noise(corpus: Corpus, length: int, random: Generator) -> Real:
    noise = background(pick_by_weight(denoiser.NOISES, random), corpus, length, random)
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


def _estimates(network: Trainable, batch: Example, *, causal: bool = False) -> tuple[Tensor, Tensor]:
    """Of the speech, before the network and after it. batch: of tensors, with the mixtures first."""
    bands = torch.from_numpy(nearest_bands(GRID))
    after = fusion.corrected(network(batch.maps, causal=causal), batch.odds, batch.ratio, bands)
    spectra = torch.from_numpy(STFT.analyse(batch.mixture.numpy()))
    widths = torch.from_numpy(np.diff(GRID.detail.edges, append=STFT.bins))
    masks = (odds.sigmoid().repeat_interleave(widths, dim=2) for odds in (batch.odds, after))
    return tuple(synthesised(mask * spectra, STFT) for mask in masks)


def _batch(examples: Iterable[Example]) -> Example:
    return Example(*(torch.from_numpy(np.stack(arrays)).float() for arrays in zip(*examples, strict=True)))


def fit(job: Job) -> str:
    network, corpus = Trainable(WIRING["fusion"], normalised=False), job.corpora["fit"]
    corpus = replace(corpus, voices=[*corpus.voices, *job.corpora["calibrate"].voices])
    stock = gather(partial(examples, corpus), job.scaled(SETUPS), job.work / "fusion")

    def draw(random: Generator, _: int) -> Example:
        firsts = random.integers(STFT.count(LENGTH) - FRAMES - 1, size=BATCH)
        return _batch(pick(stock, random).part(first) for first in firsts)

    def loss(batch: Example, step: int) -> dict[str, Tensor]:
        _, speech = _estimates(network, batch, causal=step % denoiser.CAUSAL_EVERY == 1)
        return denoiser.speech_losses(speech, batch.speech, batch.mixture)

    descend(network, network.hidden_weights, draw, loss, job.shortened(SCHEDULE), job.work / "fusion.pt")
    network.save(job.weights / "fusion.npz")

    held_out = _batch(
        gather(partial(examples, job.corpora["test"]), job.scaled(12), job.work / "fusion-test")
    )
    with torch.no_grad():
        estimates = held_out.mixture, *_estimates(network, held_out)
    mixed, before, after = (error_db(each, held_out.speech, 1e-6).mean() for each in estimates)
    return f"held-out talkers gain {mixed - after:.1f} dB with samples, and {mixed - before:.1f} dB without"
