"""Fit the denoiser's weights: python fitting/denoiser.py CORPUS. docs/fitting.md has the method.

The features are whatever cmfsep computes as it cleans simulated mixtures, so a change to them needs only
another run of this.
"""

import json
import sys
from multiprocessing import Pool
from pathlib import Path
from unittest.mock import patch

import corpus
import numpy as np
import simulation as sim
import torch
from corpus import RATE

import cmfsep
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement import mask, scene, voices

SEED = 0
SETUPS, MIXTURES = 400, 4  # choices of voice, noise and hint; and mixtures of each
LENGTH = 8 * RATE
CELLS = 4000  # of a mixture's 160,000, drawn by how much they matter
STEPS, BATCH = 3000, 32
LOSS_COST = 2.0  # for each dB by which a mixture is made worse, beside the dB itself
PERCEPTUAL = 0.6  # the weight of the gain in compressed spectra, which follows PESQ
HINTS = [("voice", "noise"), ("voice",), ("noise",), ()]


def draw_voice(data, random, but=None):
    """A name, a sample to train on, and the talker's other utterances. Half are of read books."""
    family = pick_family(data, random)
    name = sim.pick([name for name in family if name != but], random)
    speed = random.uniform(0.9, 1.12)
    clips = [sim.faster(clip, speed) for clip in data.talkers[name]]
    half = len(clips) // 2
    seconds = min(sum(map(len, clips[:half])), sim.pick([60, 60, 60, 20], random) * RATE)
    return name, sim.utter(clips[:half], seconds, random, start=0), clips[half:]


def pick_family(data, random):
    pattern = ("read/",) if random.random() < 0.6 else ("asterisk-core", "fillets", "festvox")
    return [name for name, clips in data.talkers.items() if name.startswith(pattern) and len(clips) > 20]


def draw_noise(data, random):
    """Half a minute or so to train on, and as much again to mix."""
    kind, length = random.choice(5, p=[0.66, 0.12, 0.08, 0.1, 0.04]), 60 * RATE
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


def mixtures(data, random, hint, strangers=0.0):
    """Yield a Separator, a voice, what is added to it, and whether that is a second talker."""
    name, sample, clips = draw_voice(data, random)
    noise_sample, noise = draw_noise(data, random)
    samples = {"voice": sample, "noise": noise_sample}
    bases = {source: cmfsep.train(samples[source], RATE) for source in hint}
    separator = cmfsep.Separator(bases, cmfsep.Settings(talkers=None if hint else 1), threads=1)
    for _ in range(MIXTURES):
        channel = sim.Channel.draw(random, 0.7) if random.random() < 0.25 else np.asarray
        voice = sim.unit(channel(sim.utter(clips, LENGTH, random)))
        ratio = random.uniform(-3, 23) if random.random() < 0.82 else random.uniform(23, 50)
        added = sim.unit(channel(sim.excerpt(noise, LENGTH, random))) * 10 ** (-ratio / 20)
        if stranger := random.random() < strangers:
            other = sim.unit(channel(sim.utter(draw_voice(data, random, name)[2], LENGTH, random)))
            added = other * 10 ** (random.uniform(-6, 3) / 20) + added * random.uniform(0, 0.2)
        yield separator, voice, added.astype(np.float32), stranger


def second_talker_examples(number):
    random, examples = np.random.default_rng([SEED, 1, number]), []
    for separator, voice, added, stranger in mixtures(DATA, random, ("voice",), strangers=0.5):
        with patch.object(voices, "log_odds", wraps=voices.log_odds) as spy:
            separator.survey(cmfsep.audio.recording.ArrayRecording(voice + added, RATE, ""), turns=False)
        examples.append((spy.call_args.args[1], stranger))
    return examples


def mask_examples(number):
    """For each mixture, some cells: their features, the truth, and how many cells each stands for."""
    random, examples = np.random.default_rng([SEED, 2, number]), []
    for separator, voice, added, _ in mixtures(DATA, random, HINTS[number % 4]):
        mixture = voice + added
        with patch.object(scene, "estimate_mask", wraps=scene.estimate_mask) as spy:
            separator.separate(mixture, RATE)
        if not spy.called:  # both samples were taken for voices
            continue
        evidence = spy.call_args.args[0]
        cells, bands = mask.cell_features(*spy.call_args.args), evidence.grid.detail
        x, s = (Stft(1024).analyse(each)[:, : evidence.grid.bins] for each in (mixture, voice))
        products = {
            "xx": x * x.conj(),
            "xs": x * s.conj(),
            "ss": s * s.conj(),
            "nn": (x - s) * (x - s).conj(),
        }
        cells |= {name: bands.pool(value.real) + 1e-12 for name, value in products.items()}
        chance = sum(p / p.sum() for p in (cells["ss"], cells["nn"], cells["xx"] ** 0.3)).astype(float) / 3
        drawn = random.choice(chance.size, CELLS, p=chance.ravel() / chance.sum())
        cells["stands"] = 1 / chance
        examples.append(
            {k: np.broadcast_to(v, chance.shape).flat[drawn].astype("f4") for k, v in cells.items()}
        )
    return examples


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
        for gain in (torch.ones_like(xx), mask.mask_of(cells, weights, torch))
    )
    return before - after


def descend(names, loss, steps):
    """Adam, from zero. names: each model's features."""
    flat = {model: torch.zeros(len(own), requires_grad=True) for model, own in names.items()}
    adam = torch.optim.Adam(flat.values(), 0.1, (0.9, 0.98))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    for _ in range(steps):
        weights = {model: dict(zip(names[model], flat[model], strict=True)) for model in names}
        adam.zero_grad()
        (loss(weights) + 1e-4 * sum(values.square().sum() for values in flat.values())).backward()
        adam.step()
        schedule.step()
    return {model: {n: round(v.item(), 2) for n, v in own.items()} for model, own in weights.items()}


def fit_second_talker(examples):
    features = {name: torch.tensor([float(x[name]) for x, _ in examples]) for name in voices.SECOND}
    truth = torch.tensor([float(stranger) for _, stranger in examples])

    def loss(weights):
        odds = voices.log_odds(weights["second talker"], features)
        return torch.nn.functional.binary_cross_entropy_with_logits(odds, truth)

    return descend({"second talker": voices.SECOND}, loss, STEPS)


def fit_mask(examples):
    cells = {name: torch.from_numpy(np.stack([each[name] for each in examples])) for name in examples[0]}

    def loss(weights):
        batch = torch.randint(len(examples), (BATCH,))
        plain, compressed = gains(weights, {name: values[batch] for name, values in cells.items()})
        return (LOSS_COST * (-plain).relu() - plain - PERCEPTUAL * compressed).mean()

    return descend(mask.FEATURES, loss, STEPS)


def gather(make, count):
    with Pool() as pool:
        return [example for some in pool.map(make, range(count), 1) for example in some]


if __name__ == "__main__":
    DATA = corpus.load(sys.argv[1])
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    # In this order, since a second talker changes the models that the mask's features come from.
    for fit, make, count in (
        (fit_second_talker, second_talker_examples, SETUPS // 2),
        (fit_mask, mask_examples, SETUPS),
    ):
        mask.WEIGHTS.update(fit(gather(make, count)))
    Path(mask.FILE).write_text(json.dumps(mask.WEIGHTS, indent=1) + "\n")
