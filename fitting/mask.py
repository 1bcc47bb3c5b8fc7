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

SEED = 0
EXAMPLES, FRAMES = 12_000, 224
STFT, LOW = Stft(1024), BANDS.plain
LENGTH = (FRAMES + 16) * STFT.hop
SIZES, DELAYS = [320, 144, 144, 144, 144, 144, 144, 240], [0, 1, 2, 4, 9, 20, 0]
BATCH, CAUSAL = 20, 4  # examples, and those of them that may not look ahead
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


class Stage(NamedTuple):
    """first: the number of its first example. children, bright and noises are chances."""

    first: int
    steps: int
    rate: float
    children: float
    bright: float
    noises: list[float]
    steep: int = 0  # mixtures of a batch that go down a line with steep edges


# Each goes on from the stored weights: the second with more sounds like a voice, the third with more calls.
STAGES = [
    Stage(0, 22_000, 3e-3, 0.1, 0, [0.3, 0.2, 0.12, 0.07, 0.1, 0.08, 0.11, 0.02]),
    Stage(EXAMPLES, 24_000, 1.2e-3, 0.05, 0.5, [0.38, 0.09, 0.14, 0.04, 0.08, 0.08, 0.06, 0.01, 0.12]),
    Stage(2 * EXAMPLES, 3500, 5e-4, 0.05, 0.5, [0.4, 0.12, 0.16, 0.04, 0.08, 0.06, 0.05, 0.01, 0.08], 5),
]


def speech(random, children=0.1):
    """One talker or two, from a deep voice to a child's, in any room."""
    audio = np.zeros(LENGTH, np.float32)
    for _ in range(1 + (random.random() < 0.15)):
        clips = DATA.talkers[random.choice(list(DATA.talkers), p=CHANCES)]
        own = sim.utter(clips, 4 * LENGTH, random, pause=sim.pick([0.1, 0.4, 0.4, 1], random))
        own = own[random.integers(LENGTH // 2) :]
        if random.random() < 0.15:
            own = sim.in_register(own, random.uniform(0.75, 1.6))
        speed = random.uniform(0.8, 1.2) if random.random() < 1 - children else random.uniform(1.2, 1.8)
        own = np.resize(sim.faster(own[: int(speed * LENGTH) + 9], speed), LENGTH)
        audio += sim.unit(own) * random.uniform(0.3, 1)
    return sim.through(audio, sim.room(random)) if random.random() < 0.35 else audio


def brighter(audio, chance, random):
    """Some voices and microphones have sibilants as loud as vowels."""
    if not chance or random.random() > chance:
        return audio
    return audio + random.uniform(0, 7) * lfilter(
        *butter(3, random.uniform(3000, 6000), "high", fs=RATE), audio
    )


def noise(random, chances):
    sounds, kind = DATA.sounds, random.choice(len(chances), p=chances)
    if kind in (0, 6):
        clip = sim.excerpt(sim.pick(sounds["music" if kind else "noises"], random), 2 * LENGTH, random)
        audio = sim.faster(clip, np.exp(random.uniform(-0.3, 0.3)))[:LENGTH]
    elif kind < 4:
        audio = [sim.steady_noise, sim.clatter, sim.machine][kind - 1](LENGTH, random)
    elif kind < 6:
        clips = [sim.pick(sounds["effects" if kind == 4 else "calls"], random) for _ in range(2)]
        audio = sim.scattered(clips, LENGTH, random, gap=random.uniform(0.1, 1))
    elif kind == 8:
        audio = sim.scattered([sim.cry(random) for _ in range(3)], LENGTH, random, gap=random.uniform(0.2, 1))
    else:
        audio = sim.through(sum(sim.unit(speech(random)) for _ in range(9)), sim.room(random, direct=-5))
    return sim.through(audio, sim.room(random)) if random.random() < 0.2 else audio


def example(stage, number):
    """Of speech and of noise, at unit power: the low bins' real and imaginary parts, and the other bands."""
    random, both = np.random.default_rng([SEED, stage.first + number]), []
    for audio in brighter(speech(random, stage.children), stage.bright, random), noise(random, stage.noises):
        spectrum = STFT.analyse(sim.unit(audio))[12 : 12 + FRAMES]
        high = np.sqrt(BANDS.pool(np.abs(spectrum) ** 2)[:, LOW:])
        both.append(np.hstack([spectrum[:, :LOW].real, spectrum[:, :LOW].imag, high]).astype(np.float16))
    return both


def mix(speeches, noises, steep, random):
    """A batch's power in each band: of the mixture, of its product with the speech, and of the speech."""
    hz = BANDS.edges * RATE / STFT.size + 8
    shapes = np.cos(np.arange(1, 9)[:, None] * np.pi * np.log1p(hz / 200) / 3.7) / np.arange(1, 9)[:, None]

    def draw(pool, colour, decibels):
        gains = np.exp(colour * random.standard_normal((BATCH, 8)) @ shapes) * 10 ** (decibels[:, None] / 20)
        gains = torch.from_numpy(np.hstack([gains[:, :LOW], gains]).astype(np.float32))[:, None]
        return pool[random.integers(len(pool), size=BATCH)].float() * gains

    def product(a, b):
        cells = a * b
        return torch.cat([cells[..., :LOW] + cells[..., LOW : 2 * LOW], cells[..., 2 * LOW :]], -1)

    ratio = np.where(
        random.random(BATCH) < 0.82, random.uniform(-6, 24, BATCH), random.uniform(24, 60, BATCH)
    )
    s = draw(speeches, 0.35, np.where(random.random(BATCH) < 0.02, -60, 0))
    n, more = draw(noises, 0.45, -ratio), draw(noises, 0.45, -ratio - random.exponential(25, BATCH))
    n[..., : 2 * LOW] += more[..., : 2 * LOW]
    n[..., 2 * LOW :] = n[..., 2 * LOW :].hypot(more[..., 2 * LOW :])
    ss, sn, nn = product(s, s), product(s, n), product(n, n)
    sn[..., LOW:] = 0  # over a band's many bins, it averages away
    low, high = np.transpose([sim.any_band(random) if n % 2 else (1, 9000) for n in range(BATCH)])[..., None]
    line = torch.from_numpy((1 / (1 + (low / hz) ** 6) / (1 + (hz / high) ** 60)).astype(np.float32))[:, None]
    for n in range(2, 2 + 2 * steep, 2):
        low, high, order = random.uniform(180, 420), random.uniform(3000, 3900), random.uniform(8, 30)
        line[n, 0] = torch.from_numpy(1 / (1 + (low / hz) ** order) / (1 + (hz / high) ** (2 * order)))
    line = line * (line > 1e-9)
    return (ss + 2 * sn + nn).clip(0) * line, (ss + sn) * line, ss * line


def gains(mask, xx, xs, ss):
    """Each mixture's gain in dB: in the waveform's error, and in that of compressed magnitudes."""
    whole = xx.mean((1, 2), keepdim=True)
    wanted, unit = (ss + 1e-5 * whole).sqrt().sqrt(), whole.flatten().sqrt()

    def errors(gain):
        heard = gain * gain * xx
        plain = (heard - 2 * gain * xs + ss).mean((1, 2)) + 3e-5 * unit**2
        compressed = ((heard + 1e-5 * whole).sqrt().sqrt() - wanted).square().mean((1, 2)) + 1e-4 * unit
        return 10 * torch.stack([plain, compressed]).log10()

    return errors(1) - errors(mask)


def fit(network, stage, speeches, noises):
    random = np.random.default_rng(SEED + stage.first)

    def loss(_):
        xx, xs, ss = mix(speeches, noises, stage.steep, random)
        parts = estimator.features(xx[:CAUSAL].numpy(), causal=True), estimator.features(xx[CAUSAL:].numpy())
        cells = torch.from_numpy(np.concatenate(parts))
        with torch.autocast("cpu", torch.bfloat16):
            outputs = network.linears[-1](network.hidden(cells[:, :, :2].flatten(2).bfloat16(), CAUSAL))
        plain, compressed = gains(estimator.log_odds(outputs.float(), cells).sigmoid(), xx, xs, ss)
        terms = [-plain.clip(max=22), -PERCEPTUAL * compressed.clip(max=18), LOSS_COST * (-plain).clip(0, 5)]
        return torch.stack(terms).mean(1)

    training.descend(network.parameters(), loss, stage.steps, stage.rate, 0.05)
    network.save("mask")


if __name__ == "__main__":
    DATA = corpus.load(sys.argv[1])
    CHANCES = np.array([WEIGHTS.get(name.split("/")[0].split("-")[0], 1.0) for name in DATA.talkers])
    CHANCES /= CHANCES.sum()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for stage in STAGES:
        torch.manual_seed(SEED)
        network = training.Tdnn.load("mask") if stage.first else training.Tdnn(SIZES, DELAYS)
        fit(network, stage, *training.gather(partial(example, stage), range(EXAMPLES)))
