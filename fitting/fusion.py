"""Fit the denoiser's fusion network: python fitting/fusion.py CORPUS. docs/fitting.md has the method.

The features are whatever cmfsep computes as it cleans simulated mixtures, so a change to them, or to the mask
estimator, needs only another run of this.
"""

import sys
from multiprocessing import Pool
from unittest.mock import patch

import corpus
import mask
import numpy as np
import simulation as sim
import torch
import training
from corpus import RATE

import cmfsep
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement import fusion
from cmfsep.enhancement.estimator import nearest_bands

SEED = 0
SETUPS, MIXTURES = 420, 5  # choices of voice and noise; and mixtures of each
HINTS = ("voice", "noise"), ("voice",), ("noise",)
LENGTH, GRID = 8 * RATE, Grid(513, RATE / 1024)
SHAPE = [28, 32, 32, 32, 32, 32, 8], [1, -1, 3, -2, 8, 0], 40
STEPS, BATCH, FRAMES = 7000, 6, 200


def draw_voice(data, random):
    """A sample to train on, and the talker's other utterances. Half are of read books."""
    name = sim.pick(pick_family(data, random), random)
    speed = random.uniform(0.82, 1.12)
    clips = [sim.faster(clip, speed) for clip in data.talkers[name]]
    half = len(clips) // 2
    seconds = min(sum(map(len, clips[:half])), sim.pick([60, 60, 60, 20], random) * RATE)
    return sim.utter(clips[:half], seconds, random, start=0, pause=0.3), clips[half:]


def pick_family(data, random):
    pattern = ("read/",) if random.random() < 0.6 else ("asterisk-core", "fillets", "festvox")
    return [name for name, clips in data.talkers.items() if name.startswith(pattern) and len(clips) > 20]


def draw_noise(data, random):
    """Half a minute or so to train on, and as much again to mix."""
    kind, length = random.choice(7, p=[0.56, 0.05, 0.07, 0.2, 0.06, 0.04, 0.02]), 60 * RATE
    if kind == 0:
        noise = sim.faster(sim.pick(data.sounds["noises"], random), np.exp(random.uniform(-0.2, 0.2)))
    elif kind == 1:
        noise = sim.steady_noise(length, random)
    elif kind == 2:
        noise = sim.pick([clip for clip in data.sounds["music"] if len(clip) > 30 * RATE], random)
    elif kind == 3:
        clips = data.sounds[sim.pick(["effects", "calls", "places"], random)]
        noise = sim.scattered([sim.pick(clips, random) for _ in range(4)], length, random, gap=0.4)
    elif kind < 6:
        noise = (sim.clatter if kind == 4 else sim.machine)(length, random)
    else:
        crowd = random.choice(list(data.talkers), 8)
        noise = sum(sim.unit(sim.utter(data.talkers[name], length, random)) for name in crowd)
    return np.array_split(noise, 2)[:: sim.pick([1, -1], random)]


def spoiled(sample, random):
    """A few seconds, with a thump or another sound that the mixtures do not have."""
    sample, time = (
        sim.unit(sim.excerpt(sample, random.integers(2, 12) * RATE, random)),
        np.arange(RATE) / RATE,
    )
    accident = np.sin(2 * np.pi * random.uniform(50, 250) * time) * np.exp(-random.uniform(10, 60) * time)
    if random.random() < 0.4:
        accident = sim.pick(DATA.sounds[sim.pick(["effects", "calls"], random)], random)[: RATE // 2]
    start = random.integers(len(sample) - RATE)
    sample[start : start + len(accident)] += sim.unit(accident) * 10 ** (random.uniform(10, 50) / 20)
    return sample


def examples(number):
    """Mixtures of one voice and one noise: what `fusion.corrected` takes, and `mask.losses`."""
    random, found = np.random.default_rng([SEED, number]), []
    (sample, clips), (noise_sample, noise) = draw_voice(DATA, random), draw_noise(DATA, random)
    samples = {
        "voice": sample,
        "noise": spoiled(noise_sample, random) if random.random() < 0.3 else noise_sample,
    }
    bases = {source: cmfsep.train(samples[source], RATE) for source in HINTS[number % len(HINTS)]}
    separator = cmfsep.Separator(bases, cmfsep.Settings(model="nmf"), threads=1)
    for _ in range(MIXTURES):
        channel = sim.Channel.draw(random, 0.7) if random.random() < 0.25 else np.asarray
        voice = sim.utter(clips, LENGTH, random, pause=0.4)
        if random.random() < 0.06:  # someone with no sample is no noise either
            voice = sim.unit(voice) + sim.unit(
                sim.utter(draw_voice(DATA, random)[1], LENGTH, random, pause=1)
            )
        voice = sim.unit(channel(voice))
        ratio = random.uniform(-4, 23) if random.random() < 0.88 else random.uniform(23, 50)
        added = sim.unit(channel(sim.excerpt(noise, LENGTH, random)))
        if random.random() < 0.2:  # and a noise need not be all like its sample
            added += sim.unit(sim.excerpt(draw_noise(DATA, random)[0], LENGTH, random)) * random.random()
        added *= 10 ** (-ratio / 20)
        with patch.object(fusion, "fuse", side_effect=lambda odds, *_: odds) as spy:
            separator.separate(voice + added, RATE)
        if spy.called:
            s, x = (Stft(1024).analyse(each) for each in (voice, voice + added))
            roots = [GRID.detail.pool((a * b.conj()).real) for a, b in ((x, x), (x, s), (s, s))]
            roots = np.sign(roots) * np.sqrt(np.abs(roots))  # to fit in half precision
            cells = [spy.call_args.args[0], *fusion.evidence(*spy.call_args.args), *roots]
            found.append([np.asarray(each, np.float16) for each in cells])
    return found


def fit(found):
    random, network = np.random.default_rng(SEED), training.Sliding(*SHAPE)
    bands = torch.from_numpy(nearest_bands(GRID))

    def loss(_):
        starts = random.integers(len(found[0][0]) - FRAMES, size=BATCH)
        pieces = [[x[start : start + FRAMES] for x in sim.pick(found, random)] for start in starts]
        *cells, xx, xs, ss = (torch.from_numpy(np.stack(x)).float() for x in zip(*pieces, strict=True))
        odds = fusion.corrected(lambda x: network(x).float(), *cells, bands)
        return mask.losses(odds, *(x * x.abs() + 1e-12 for x in (xx, xs, ss)))

    training.descend([], loss, STEPS, 0, 0.05, [network])
    network.save("fusion")


if __name__ == "__main__":
    DATA, sim.RESAMPLER = corpus.load(sys.argv[1]), "HQ"
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    with Pool() as pool:
        fit([example for some in pool.map(examples, range(SETUPS), 1) for example in some])
