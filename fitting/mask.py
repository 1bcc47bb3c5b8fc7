"""Fit the denoiser's mask estimator: python fitting/mask.py CORPUS. docs/fitting.md has the method.

Speech and noise are simulated apart, and summed as spectra at each step, so no mixture is seen twice.
"""

import sys
from functools import partial
from typing import NamedTuple

import corpus
import numpy as np
import simulation as sim
import torch
import training
from corpus import RATE
from scipy.signal import butter, lfilter

from cmfsep.dsp.stft import Stft
from cmfsep.enhancement import estimator
from cmfsep.enhancement.estimator import BANDS
from cmfsep.enhancement.networks import coarse_odds, refined_odds

SEED = 0
FRAMES = 224
STFT, LOW = Stft(1024), BANDS.plain
LENGTH = (FRAMES + 16) * STFT.hop
SIZES, DELAYS = [320, 144, 144, 144, 144, 144, 144, 240], [0, 1, 2, 4, 9, 20, 0]
NARROW = {
    "pitch": ([24, 32, 32, 32, 32, 32, 16], [-1, 1, -1, 3, 9, 0], 20),
    "refiner": ([28, 32, 32, 32, 32, 32, 32, 8], [1, -1, 2, -2, 5, -1, 0], 40),
}
CAUSAL = 0.18  # of the examples, which may not look ahead
PERCEPTUAL = 0.7  # the weight of the error in compressed magnitudes, which follows PESQ
LOSS_COST = 1.0  # for each dB by which a mixture is made worse, beside the dB itself
# How often a source's talkers are drawn. The games' recordings have a noise of their own.
WEIGHTS = {
    "read": 12,
    "asterisk": 3,
    "festvox": 5,
    "fillets": 2,
    "klettres": 0.3,
    "flight": 0.15,
    "drascula": 0.2,
}
# And each kind of noise, in each stage: the corpus's sounds, or else simulated ones.
NOISES = {
    "noises": (0.3, 0.38, 0.4, 0.33, 0.31),
    "places": (0, 0, 0, 0.1, 0.1),
    "effects": (0.1, 0.08, 0.08, 0.06, 0.06),
    "calls": (0.08, 0.08, 0.06, 0.08, 0.07),
    "music": (0.11, 0.06, 0.05, 0.06, 0.07),
    "steady_noise": (0.2, 0.09, 0.12, 0.13, 0.11),
    "clatter": (0.12, 0.14, 0.16, 0.12, 0.1),
    "machine": (0.07, 0.04, 0.04, 0.04, 0.04),
    "cry": (0, 0.12, 0.08, 0.07, 0.06),
    "babble": (0.02, 0.01, 0.01, 0.01, 0.08),
}


class Stage(NamedTuple):
    """The chances are of a child, loud sibilants, a line with steep edges, any oddity, and a whistled "s"."""

    number: int
    examples: int
    steps: int
    batch: int
    rate: float
    children: float
    bright: float
    steep: float = 0
    odd: float = 0
    whistled: float = 0
    resampler: str = "LQ"


# Each goes on from the stored weights. The first three fit the wide network, and the others all three.
# The last has speech up to 8 kHz, without which the top of an "s" passes for noise.
STAGES = [
    Stage(0, 12_000, 22_000, 20, 3e-3, 0.1, 0),
    Stage(1, 12_000, 24_000, 20, 1.2e-3, 0.05, 0.5),
    Stage(2, 12_000, 3500, 20, 5e-4, 0.05, 0.5, 0.25),
    Stage(3, 20_000, 24_000, 6, 1.5e-4, 0.07, 0.4, 0.08, 0.07),
    Stage(4, 20_000, 24_000, 6, 1.5e-4, 0.07, 0.25, 0.08, 0.07, 0.25, "HQ"),
]
NARROW_FROM = 3


def speech(stage, random):
    """One talker or two, from a deep voice to a child's, in any room."""
    audio = np.zeros(LENGTH, np.float32)
    for _ in range(1 + (random.random() < 0.12)):
        clips = DATA.talkers[random.choice(list(DATA.talkers), p=CHANCES)]
        own = sim.utter(clips, 4 * LENGTH, random, pause=sim.pick([0.1, 0.4, 0.4, 1], random))
        own = own[random.integers(LENGTH // 2) :]
        if random.random() < 0.15:
            own = sim.in_register(own, random.uniform(0.75, 1.6))
        speed = random.uniform(0.8, 1.2) if random.random() > stage.children else random.uniform(1.2, 1.8)
        own = np.resize(sim.faster(own[: int(speed * LENGTH) + 9], speed), LENGTH)
        audio += sim.unit(own) * random.uniform(0.3, 1)
    if random.random() < stage.bright:  # some voices and microphones have sibilants as loud as vowels
        sibilants = lfilter(*butter(3, random.uniform(3000, 6000), "high", fs=RATE), audio)
        audio = audio + random.uniform(0, 7) * sibilants
    if stage.whistled and random.random() < stage.whistled:
        audio = sim.unit(audio) + sim.whistle(audio, random) * 10 ** (-random.uniform(3, 25) / 20)
    return sim.through(audio, sim.room(random)) if random.random() < 0.35 else audio


def noise(stage, random):
    kind = random.choice(list(NOISES), p=[chances[stage.number] for chances in NOISES.values()])
    if kind in ("noises", "music"):
        clip = sim.excerpt(sim.pick(DATA.sounds[kind], random), 2 * LENGTH, random)
        audio = sim.faster(clip, np.exp(random.uniform(-0.3, 0.3)))[:LENGTH]
    elif kind in DATA.sounds:
        clips = [sim.pick(DATA.sounds[kind], random) for _ in range(2)]
        audio = sim.scattered(clips, LENGTH, random, gap=random.uniform(0.05, 0.8))
    elif kind == "cry":
        audio = sim.scattered([sim.cry(random) for _ in range(3)], LENGTH, random, gap=random.uniform(0.2, 1))
    elif kind == "babble":
        audio = sim.through(
            sum(sim.unit(speech(stage, random)) for _ in range(9)), sim.room(random, direct=-5)
        )
    else:
        audio = getattr(sim, kind)(LENGTH, random)
    return sim.through(audio, sim.room(random)) if random.random() < 0.2 else audio


def example(stage, number):
    """Of speech and of noise, at unit power: the low bins' real and imaginary parts, and the other bands."""
    random, both = np.random.default_rng([SEED, number, (3 - stage.number) % len(STAGES)]), []
    sim.RESAMPLER = stage.resampler
    for audio in speech(stage, random), noise(stage, random):
        spectrum = STFT.analyse(sim.unit(audio))[12 : 12 + FRAMES]
        high = np.sqrt(BANDS.pool(np.abs(spectrum) ** 2)[:, LOW:])
        both.append(np.hstack([spectrum[:, :LOW].real, spectrum[:, :LOW].imag, high]).astype(np.float16))
    return both


def mix(speeches, noises, stage, random):
    """A batch's power in each band: of the mixture, of its product with the speech, and of the speech."""
    hz, batch = BANDS.edges * RATE / STFT.size + 8, stage.batch
    shapes = np.cos(np.arange(1, 9)[:, None] * np.pi * np.log1p(hz / 200) / 3.7) / np.arange(1, 9)[:, None]

    def passing(low, high, below=None, above=None):
        order = random.uniform(8, 30)
        return 1 / (1 + (low / hz) ** (below or order)) / (1 + (hz / high) ** (above or 2 * order))

    def line():
        if random.random() < stage.steep:
            return passing(random.uniform(180, 420), random.uniform(3000, 3900))
        if random.random() < stage.odd:
            return passing(np.exp(random.uniform(3, 6.5)), random.uniform(1100, 3000))
        return passing(*sim.any_band(random) if random.random() < 0.5 else (1, 9000), 6, 60)

    def draw(pool, colour, decibels, limited=0):
        gains = np.exp(colour * random.standard_normal((batch, 8)) @ shapes) * 10 ** (decibels[:, None] / 20)
        for n in np.flatnonzero(random.random(batch) < limited):
            gains[n] *= passing(low := np.exp(random.uniform(4, 8.5)), low * random.uniform(1.5, 8)) ** 0.5
            gains[n] *= random.uniform(1, 4)
        gains = torch.from_numpy(np.hstack([gains[:, :LOW], gains]).astype(np.float32))[:, None]
        return pool[random.integers(len(pool), size=batch)].float() * gains

    def product(a, b):
        cells = a * b
        return torch.cat([cells[..., :LOW] + cells[..., LOW : 2 * LOW], cells[..., 2 * LOW :]], -1)

    ratio = np.where(
        random.random(batch) < 0.82, random.uniform(-6, 24, batch), random.uniform(24, 60, batch)
    )
    s = draw(speeches, 0.35, np.where(random.random(batch) < 0.02, -60, 0))
    n = draw(noises, 0.45, -ratio, stage.odd)
    more = draw(noises, 0.45, -ratio - random.exponential(25, batch))
    n[..., : 2 * LOW] += more[..., : 2 * LOW]
    n[..., 2 * LOW :] = n[..., 2 * LOW :].hypot(more[..., 2 * LOW :])
    ss, sn, nn = product(s, s), product(s, n), product(n, n)
    sn[..., LOW:] = 0  # over a band's many bins, it averages away
    lines = np.repeat([line()[None] for _ in range(batch)], FRAMES, axis=1).astype(np.float32)
    for own in lines[: random.binomial(batch, stage.odd)]:  # a recording that starts or ends in silence
        own[:: sim.pick([1, -1], random)][: random.integers(FRAMES // 2)] *= 10 ** -random.uniform(3, 12)
    lines = torch.from_numpy(lines * (lines > 1e-9))
    return (ss + 2 * sn + nn).clip(0) * lines, (ss + sn) * lines, ss * lines


def gains(mask, xx, xs, ss):
    """Each mixture's gain in dB: in the waveform's error, and in that of compressed magnitudes."""
    whole = xx.mean((1, 2), keepdim=True)
    wanted, unit = (ss + 1e-5 * whole).sqrt().sqrt(), whole.flatten().sqrt()

    def errors(gain):
        heard = gain * gain * xx
        plain = (heard - 2 * gain * xs + ss).mean((1, 2)).clip(0) + 3e-5 * unit**2
        compressed = ((heard + 1e-5 * whole).sqrt().sqrt() - wanted).square().mean((1, 2)) + 1e-4 * unit
        return 10 * torch.stack([plain, compressed]).log10()

    return errors(1) - errors(mask)


def losses(odds, xx, xs, ss):
    plain, compressed = gains(odds.sigmoid(), xx, xs, ss)
    terms = [-plain.clip(max=22), -PERCEPTUAL * compressed.clip(max=18), LOSS_COST * (-plain).clip(0, 5)]
    return torch.stack(terms).mean(1)


def fit(stage, speeches, noises):
    torch.manual_seed(SEED)
    random, sieve = np.random.default_rng([SEED, stage.number]), torch.from_numpy(estimator.sieve())
    wide = training.Tdnn.load("mask") if stage.number else training.Tdnn(SIZES, DELAYS)
    narrow = {name: training.Sliding(*shape) for name, shape in NARROW.items() if stage.number >= NARROW_FROM}
    for name in narrow if stage.number > NARROW_FROM else ():
        narrow[name].load(name)

    def loss(_):
        powers = mix(speeches, noises, stage, random)
        # Batch normalisation needs both kinds in each batch, and a convolution one kind.
        causal = stage.batch * (random.random() < CAUSAL) if narrow else round(stage.batch * CAUSAL)
        before, around = np.split(powers[0].numpy(), [causal])
        cells = torch.from_numpy(np.r_[estimator.features(before, causal=True), estimator.features(around)])
        with torch.autocast("cpu", torch.bfloat16):
            odds = coarse_odds(lambda x: wide.linears[-1](wide.hidden(x.bfloat16(), causal)).float(), cells)
            if narrow:
                networks = (partial(network, causal=causal) for network in narrow.values())
                odds = odds - odds.detach() + refined_odds(*networks, odds.detach(), cells, sieve, torch)
        return losses(odds, *powers)

    training.descend(wide.parameters(), loss, stage.steps, stage.rate, 0.05, narrow.values())
    for name, network in {"mask": wide, **narrow}.items():
        network.save(name)


if __name__ == "__main__":
    DATA = corpus.load(sys.argv[1])
    CHANCES = np.array([WEIGHTS.get(name.split("/")[0].split("-")[0], 1.0) for name in DATA.talkers])
    CHANCES /= CHANCES.sum()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for stage in STAGES:
        fit(stage, *training.gather(partial(example, stage), range(stage.examples)))
