"""Fit the three networks of the denoiser's mask, together. docs/fitting.md has the method.

Speech and noise are simulated apart, and summed as spectra at each step, so no mixture is seen twice.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.signal import butter, lfilter
from torch import Tensor, nn

from cmfsep.arrays import Real, power
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement import estimator
from cmfsep.enhancement.estimator import BANDS
from cmfsep.enhancement.networks import coarse_odds, refined_odds
from cmfsep.networks.wiring import WIRING
from fitting.corpus import RATE, Corpus
from fitting.descent import Schedule, descend
from fitting.job import Job
from fitting.network import Trainable
from fitting.simulation import channels
from fitting.simulation.backgrounds import background
from fitting.simulation.signals import faster, gain, log_uniform, pick, pick_by_weight, through, unit
from fitting.simulation.voices import in_register, utter, whistle

SCHEDULE = Schedule(steps=60_000, rate=2e-3, decay=0.05)
NETWORKS = ("mask", "pitch", "refiner")
EXAMPLES = 12_000  # of speech, and as many of noise
MIXTURES = 8  # in a batch
FRAMES = 224  # of a mixture, which is 3.6 s
LEAD_FRAMES = 12  # are simulated before those, so that a room's echo has built up
STFT = Stft(1024)
LENGTH = (FRAMES + LEAD_FRAMES) * STFT.hop
LOW = BANDS.plain  # So many bands are single bins, whose phases are kept.
HZ = BANDS.edges * RATE / STFT.size + 8

CAUSAL_SHARE = 0.18  # of the batches may not look ahead, as `live` cannot.
ODD_SHARE = 0.07  # of the mixtures have each oddity: a narrow line, a narrow noise, or a digital silence.
PERCEPTUAL_WEIGHT = 0.7  # of the error in compressed magnitudes, which follows PESQ

# How often each data set's talkers are drawn. Those that were recorded at home have a noise of their own.
VOICES = {"LibriSpeech": 4.0, "debian": 2.0, "speechocean762": 0.2, "speech_commands": 0.02}
NOISES = {"places": 24, "calls": 15, "clatter": 14, "steady": 14, "babble": 8, "music": 7, "effects": 6}
NOISES |= {"cry": 5, "machine": 5, "chirp": 2}


class Powers(NamedTuple):
    """Each (mixtures, frames, bands). cross: the real part of the mixture times the speech's conjugate."""

    mixture: Tensor
    cross: Tensor
    speech: Tensor


class Studio:
    """Its stocks hold the real and imaginary parts of the low bins, and then the other bands' magnitudes."""

    def __init__(self, corpus: Corpus, job: Job) -> None:
        random, examples = np.random.default_rng(SCHEDULE.seed), range(job.scaled(EXAMPLES))
        self.speech = np.stack([_stocked(_speech(corpus, random)) for _ in examples])
        noises = (background(pick_by_weight(NOISES, random), corpus, LENGTH, random) for _ in examples)
        self.noise = np.stack([_stocked(noise) for noise in noises])

    def batch(self, random: Generator) -> Powers:
        mixtures = np.stack([self._mixture(random) for _ in range(MIXTURES)], axis=1)
        return Powers(*torch.from_numpy(mixtures))

    def _mixture(self, random: Generator) -> Real:
        ratio = random.uniform(-6, 24) if random.random() < 0.82 else random.uniform(24, 60)
        speech = _filtered(pick(self.speech, random), _colour(0.35, random))
        if random.random() < 0.02:
            speech *= gain(-60)
        noise, fainter = (_filtered(pick(self.noise, random), _noise_colour(random)) for _ in range(2))
        fainter *= gain(-random.exponential(25))
        noise[:, : 2 * LOW] += fainter[:, : 2 * LOW]
        noise[:, 2 * LOW :] = np.hypot(noise[:, 2 * LOW :], fainter[:, 2 * LOW :])
        noise *= gain(-ratio)

        own, between = _product(speech, speech), _product(speech, noise)
        between[:, LOW:] = 0  # Over a band's many bins, it averages away.
        mixture = (own + 2 * between + _product(noise, noise)).clip(0)
        return np.stack([mixture, own + between, own]) * _line(random)


def _speech(corpus: Corpus, random: Generator) -> Real:
    """One talker or two, from a deep voice to a child's, in any room."""
    chances = np.array([VOICES.get(voice.data_set, 1) * voice.seconds**0.5 for voice in corpus.voices])
    audio = np.zeros(LENGTH, np.float32)
    for _ in range(2 if random.random() < 0.12 else 1):
        voice = corpus.voices[random.choice(len(chances), p=chances / chances.sum())]
        speed = random.uniform(1.2, 1.8) if random.random() < 0.07 else random.uniform(0.8, 1.2)
        pitch = random.uniform(0.75, 1.6) if random.random() < 0.15 else 1
        own = utter(voice, int(speed * pitch * LENGTH), random, pause=pick([0.1, 0.4, 0.4, 1], random))
        if pitch != 1:
            own = in_register(own, pitch)
        audio += unit(np.resize(faster(own, speed), LENGTH)) * random.uniform(0.3, 1)
    if random.random() < 0.25:
        # Some voices and microphones have sibilants as loud as vowels.
        sibilants = lfilter(*butter(3, random.uniform(3000, 6000), "high", fs=RATE), audio)
        audio = audio + random.uniform(0, 7) * sibilants
    if random.random() < 0.25:
        audio = unit(audio) + whistle(audio, random) * gain(-random.uniform(3, 25))
    return through(audio, channels.any_room(random)) if random.random() < 0.35 else audio


def _stocked(audio: Real) -> Real:
    spectrum = STFT.analyse(unit(audio))[LEAD_FRAMES : LEAD_FRAMES + FRAMES]
    high = np.sqrt(BANDS.pool(power(spectrum))[:, LOW:])
    return np.hstack([spectrum[:, :LOW].real, spectrum[:, :LOW].imag, high]).astype(np.float16)


def _filtered(stocked: Real, gains: Real) -> Real:
    return stocked * np.r_[gains[:LOW], gains].astype(np.float32)


def _product(first: Real, second: Real) -> Real:
    """Of two stocked spectra, in each band."""
    cells = first * second
    return np.hstack([cells[:, :LOW] + cells[:, LOW : 2 * LOW], cells[:, 2 * LOW :]])


def _colour(nepers: float, random: Generator) -> Real:
    """A gain for each band that varies smoothly by about so much."""
    terms = np.arange(1, 9)[:, None]
    shapes = np.cos(terms * np.pi * np.log1p(HZ / 200) / 3.7) / terms
    return np.exp(nepers * random.standard_normal(len(terms)) @ shapes)


def _noise_colour(random: Generator) -> Real:
    gains = _colour(0.45, random)
    if random.random() < ODD_SHARE:
        low = log_uniform(55, 5000, random)
        gains *= random.uniform(1, 4) * np.sqrt(_passing(low, low * random.uniform(1.5, 8), random))
    return gains


def _passing(low: float, high: float, random: Generator) -> Real:
    """The power that a band-pass filter of any steepness leaves of each band."""
    order = random.uniform(6, 30)
    return 1 / (1 + (low / HZ) ** order) / (1 + (HZ / high) ** (2 * order))


def _line(random: Generator) -> Real:
    """(FRAMES, bands): the power that the recording keeps of each cell."""
    if random.random() < ODD_SHARE:
        band = log_uniform(20, 660, random), random.uniform(1100, 3000)
    else:
        band = channels.any_band(random) if random.random() < 0.7 else (1, 2 * RATE)
    kept = np.tile(_passing(*band, random), (FRAMES, 1))
    if random.random() < ODD_SHARE:
        kept[: random.integers(FRAMES // 2)] *= 10 ** -random.uniform(3, 12)
        kept = kept[:: pick([1, -1], random)]
    return (kept * (kept > 1e-9)).astype(np.float32)


def improvements(mask: Tensor, powers: Powers) -> tuple[Tensor, Tensor]:
    """Each mixture's, in dB: of the waveform's error, and of the error in compressed magnitudes."""
    whole = powers.mixture.mean((1, 2), keepdim=True)
    wanted = (powers.speech + 1e-5 * whole) ** 0.25

    def errors(gains: Tensor | int) -> Tensor:
        heard = gains * gains * powers.mixture
        plain = (heard - 2 * gains * powers.cross + powers.speech).mean((1, 2)).clip(0)
        compressed = ((heard + 1e-5 * whole).sqrt().sqrt() - wanted).square().mean((1, 2))
        floors = torch.stack([3e-5 * whole.flatten(), 1e-4 * whole.flatten().sqrt()])
        return 10 * (torch.stack([plain, compressed]) + floors).log10()

    plain, compressed = errors(1) - errors(mask)
    return plain, compressed


def losses(odds: Tensor, powers: Powers) -> dict[str, Tensor]:
    """Gains are capped, or the easy mixtures would rule. A mixture that is made worse counts twice."""
    plain, compressed = improvements(odds.sigmoid(), powers)
    return {
        "waveform": -plain.clip(max=22).mean(),
        "magnitudes": -PERCEPTUAL_WEIGHT * compressed.clip(max=18).mean(),
        "harm": (-plain).clip(0, 5).mean(),
    }


def speech_odds(networks: nn.ModuleList, powers: Powers, *, causal: bool) -> Tensor:
    cells = torch.from_numpy(estimator.features(powers.mixture.numpy(), causal=causal))
    wide, tracker, refiner = (partial(network, causal=causal) for network in networks)
    sieve = torch.from_numpy(estimator.sieve())
    return refined_odds(tracker, refiner, coarse_odds(wide, cells), cells, sieve, torch)


def fit(job: Job) -> str:
    networks = nn.ModuleList(Trainable(WIRING[name], normalised=False) for name in NETWORKS)
    studio = Studio(job.corpora["fit"], job)

    def draw(random: Generator, _: int) -> tuple[Powers, bool]:
        return studio.batch(random), random.random() < CAUSAL_SHARE

    def loss(batch: tuple[Powers, bool], _: int) -> dict[str, Tensor]:
        powers, causal = batch
        return losses(speech_odds(networks, powers, causal=causal), powers)

    matrices = [matrix for network in networks for matrix in network.hidden_weights]
    descend(networks, matrices, draw, loss, job.shortened(SCHEDULE), job.work / "mask.pt")
    for name, network in zip(NETWORKS, networks, strict=True):
        network.save(job.weights / f"{name}.npz")

    held_out, gains = Studio(job.corpora["test"], job.smaller(0.02)), []
    for number in range(job.scaled(40)):
        powers = held_out.batch(np.random.default_rng(number))
        with torch.no_grad():
            gains += improvements(speech_odds(networks, powers, causal=False).sigmoid(), powers)[0].tolist()
    return f"the median mixture of held-out talkers gains {np.median(gains):.1f} dB"
