"""Fit the denoiser's fusion weights: python fitting/fusion.py CORPUS. docs/fitting.md has the method.

The features are whatever cmfsep computes as it cleans simulated mixtures, so a change to them, or to the mask
estimator, needs only another run of this.
"""

import json
import sys
from multiprocessing import Pool
from unittest.mock import patch

import corpus
import numpy as np
import simulation as sim
import torch
import training
from corpus import RATE

import cmfsep
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement import fusion

SEED = 0
SETUPS, MIXTURES = 60, 4  # choices of voice and noise for each kind of sample; and mixtures of each
LENGTH = 8 * RATE
CELLS = 4000  # of a mixture's 160,000, drawn by how much they matter
STEPS, BATCH = 1200, 32
LOSS_COST = 1.0  # for each dB by which a mixture is made worse, beside the dB itself
PERCEPTUAL = 1.0  # the weight of the gain in compressed spectra, which follows PESQ
HINTS = {"both": ("voice", "noise"), "voice": ("voice",), "noise": ("noise",)}


def draw_voice(data, random):
    """A sample to train on, and the talker's other utterances. Half are of read books."""
    name = sim.pick(pick_family(data, random), random)
    speed = random.uniform(0.9, 1.12)
    clips = [sim.faster(clip, speed) for clip in data.talkers[name]]
    half = len(clips) // 2
    seconds = min(sum(map(len, clips[:half])), sim.pick([60, 60, 60, 20], random) * RATE)
    return sim.utter(clips[:half], seconds, random, start=0, pause=0.3), clips[half:]


def pick_family(data, random):
    pattern = ("read/",) if random.random() < 0.6 else ("asterisk-core", "fillets", "festvox")
    return [name for name, clips in data.talkers.items() if name.startswith(pattern) and len(clips) > 20]


def draw_noise(data, random):
    """Half a minute or so to train on, and as much again to mix."""
    kind, length = random.choice(5, p=[0.66, 0.08, 0.08, 0.16, 0.02]), 60 * RATE
    if kind == 0:
        noise = sim.faster(sim.pick(data.sounds["noises"], random), random.uniform(0.9, 1.1))
    elif kind == 1:
        noise = sim.steady_noise(length, random)
    elif kind == 2:
        noise = sim.pick([clip for clip in data.sounds["music"] if len(clip) > 30 * RATE], random)
    elif kind == 3:
        clips = data.sounds[sim.pick(["effects", "calls"], random)]
        noise = sim.scattered([sim.pick(clips, random) for _ in range(4)], length, random, gap=0.5)
    else:
        crowd = random.choice(list(data.talkers), 8)
        noise = sum(sim.unit(sim.utter(data.talkers[name], length, random)) for name in crowd)
    return np.array_split(noise, 2)[:: sim.pick([1, -1], random)]


def examples(task):
    """For each mixture, some cells: their features, the truth, and how many cells each stands for."""
    kind, number = task
    random, found = np.random.default_rng([SEED, number, list(HINTS).index(kind)]), []
    (sample, clips), (noise_sample, noise) = draw_voice(DATA, random), draw_noise(DATA, random)
    samples = {"voice": sample, "noise": noise_sample}
    bases = {source: cmfsep.train(samples[source], RATE) for source in HINTS[kind]}
    separator = cmfsep.Separator(bases, cmfsep.Settings(model="nmf"), threads=1)
    for _ in range(MIXTURES):
        channel = sim.Channel.draw(random, 0.7) if random.random() < 0.25 else np.asarray
        voice = sim.unit(channel(sim.utter(clips, LENGTH, random, pause=0.4)))
        ratio = random.uniform(-3, 23) if random.random() < 0.88 else random.uniform(23, 50)
        added = sim.unit(channel(sim.excerpt(noise, LENGTH, random))) * 10 ** (-ratio / 20)
        with patch.object(fusion, "fuse", wraps=fusion.fuse) as spy:
            separator.separate(voice + added, RATE)
        if spy.called and spy.call_args.args[1] is fusion.WEIGHTS[kind]:
            found.append(some_cells(spy.call_args.args[0], voice, added, random))
    return found


def some_cells(cells, voice, added, random):
    s, n = (Stft(1024).analyse(each) for each in (voice, added))
    products = {
        "xx": (s + n) * (s + n).conj(),
        "xs": (s + n) * s.conj(),
        "ss": s * s.conj(),
        "nn": n * n.conj(),
    }
    cells |= {name: Grid(513, RATE / 1024).detail.pool(x.real) + 1e-12 for name, x in products.items()}
    chance = sum(p / p.sum() for p in (cells["ss"], cells["nn"], cells["xx"] ** 0.3)).astype(float) / 3
    drawn, cells["stands"] = random.choice(chance.size, CELLS, p=chance.ravel() / chance.sum()), 1 / chance
    return {name: np.broadcast_to(x, chance.shape).flat[drawn].astype("f4") for name, x in cells.items()}


def gains(weights, cells):
    """Each mixture's gain in dB: in the waveform's error, and in that of compressed magnitudes."""
    xx, xs, ss, stands = (cells[name] for name in ("xx", "xs", "ss", "stands"))
    audible = 1e-4 * (stands * ss).sum(1, keepdim=True) / stands.sum(1, keepdim=True)

    def errors(gain):
        plain = gain**2 * xx - 2 * gain * xs + ss
        compressed = ((gain**2 * xx + audible) ** 0.23 - (ss + audible) ** 0.23) ** 2
        return 10 * torch.stack([(stands * error).sum(1) for error in (plain, compressed)]).clip(1e-9).log10()

    # What is 36 dB down is not heard, so there is nothing to gain or lose below that.
    rest = errors(torch.zeros_like(xx)) - torch.tensor([[36], [28]])
    before, after = (
        torch.logaddexp(0.23 * errors(gain), 0.23 * rest) / 0.23
        for gain in (torch.ones_like(xx), fusion.fuse(cells, weights).sigmoid())
    )
    return before - after


def fit(found):
    cells = {name: torch.from_numpy(np.stack([each[name] for each in found])) for name in found[0]}
    names = [name for name in cells if name not in ("estimator", "xx", "xs", "ss", "nn", "stands")]
    values = torch.zeros(len(names), requires_grad=True)

    def loss(_):
        batch, weights = torch.randint(len(found), (BATCH,)), dict(zip(names, values, strict=True))
        plain, compressed = gains(weights, {name: each[batch] for name, each in cells.items()})
        return torch.stack([-plain, -PERCEPTUAL * compressed, LOSS_COST * (-plain).relu()]).mean(1)

    training.descend([values], loss, STEPS, 0.03, 0.01)
    return {name: round(value, 2) for name, value in zip(names, values.tolist(), strict=True)}


if __name__ == "__main__":
    DATA, weights = corpus.load(sys.argv[1]), {}
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    with Pool() as pool:
        for kind in HINTS:
            found = pool.map(examples, [(kind, number) for number in range(SETUPS)], 1)
            weights[kind] = fit([example for some in found for example in some])
    fusion.FILE.write_text(json.dumps(weights, indent=1) + "\n")
