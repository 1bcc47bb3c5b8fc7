"""Fit the denoiser's network. docs/fitting.md has the method.

It gives two masks. The first keeps speech as the room sounded it, and the second then takes the room's late
echo off that. No mixture is heard twice.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy import fft
from scipy.signal import butter, lfilter
from torch import Tensor

from cmfsep.arrays import Complex, Real
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.features import BANDS, features
from cmfsep.networks.wiring import WIRING
from fitting.corpus import RATE, Corpus, Voice
from fitting.descent import Schedule, descend
from fitting.job import Job
from fitting.losses import disturbance, error_db, synthesised
from fitting.network import Trainable
from fitting.simulation import channels
from fitting.simulation.backgrounds import Backgrounds, for_a_while
from fitting.simulation.signals import add_at, faster, gain, log_uniform, pick, pick_by_weight, unit
from fitting.simulation.voices import in_manner, laugh, utter, whistle

# The learning rate falls to zero twice, with a warm restart between (Loshchilov and Hutter, 2017).
CYCLES = (
    Schedule(steps=20_000, rate=3e-3, decay=0.03, cooling=0.7),
    Schedule(steps=30_000, rate=2e-3, decay=0.03, cooling=0.65, seed=1),
)
STFT = Stft(1024)
LENGTH = 49_152  # samples of a mixture, which is 3 s
MIXTURES = 8  # in a batch
ECHOING = 3  # The first so many of them are mostly in rooms, and teach the second mask too.
CAUSAL_EVERY = 6  # One batch in so many may not look ahead, as `live` cannot.

BACKGROUNDS = 12_000
FILTERS = 1000  # of each kind
EARLY_SECONDS = 0.05  # Reflections this soon after the direct sound are heard as part of the voice.
ODD_SHARE = 0.06  # of the mixtures have each oddity, such as a bang, a digital silence or a narrow line.

ERROR_FLOOR = 6e-5  # of the mixture's power. A clean voice is asked to stay within these 42 dB.
MOST_GAIN_DB = 24  # No more is asked of a mixture, or the easy ones would rule.
DISTURBANCE_WEIGHT = 4.0  # dB of error that are worth a point of PESQ
ECHO_DISTURBANCE_WEIGHT = 8.0  # The same for the second mask, as an echo is heard more than its power says.
ECHO_WEIGHT = 0.3  # of the second mask's losses

# How often each is drawn. Talkers who were recorded at home have a noise of their own.
VOICES = {"LibriSpeech": 5.0, "debian": 1.5, "speechocean762": 0.2}
MANNERS = {"plain": 82, "intoned": 7, "raised": 6, "slow": 2, "sung": 2, "whispered": 1}
NOISES = {"places": 18, "music": 28, "babble": 11, "melody": 12, "steady": 10, "calls": 9, "clatter": 9}
NOISES |= {"machine": 5, "tune": 7, "effects": 3, "chirp": 2, "cry": 1, "puff": 1}


class Batch(NamedTuple):
    """mixture, speech, direct: (MIXTURES, LENGTH). direct: the speech without its late echo."""

    features: Tensor
    spectra: Tensor
    mixture: Tensor
    speech: Tensor
    direct: Tensor
    causal: bool


class Studio:
    """Records batches. It filters spectra, so a mixture's echo wraps round and stands for earlier words."""

    def __init__(self, voices: Sequence[Voice], corpus: Corpus, job: Job) -> None:
        random, filters = np.random.default_rng(0), range(job.scaled(FILTERS))
        self.voices = voices
        self.chances = np.cumsum([VOICES.get(each.data_set, 1) * each.seconds**0.5 for each in voices])
        self.backgrounds = Backgrounds(NOISES, corpus, job.scaled(BACKGROUNDS), seconds=6, seed=0)
        self.rooms = [_room(random) for _ in filters]
        self.colours = [_spectrum(channels.equaliser(random.uniform(0, 4), random)) for _ in filters]
        self.lines = [_line(random) for _ in filters]

    def batch(self, random: Generator, *, causal: bool = False) -> Batch:
        scenes = [self._scene(0.85 if n < ECHOING else 0.15, random) for n in range(MIXTURES)]
        mixture, speech, direct = np.stack(scenes, axis=1)
        spectra = STFT.analyse(mixture)
        cells = np.stack([features(spectrum, {} if causal else None) for spectrum in spectra])
        # The level of a real recording is also set by sounds beyond these few seconds.
        cells[..., 0] += random.normal(-0.05, 0.15, (MIXTURES, 1, 1))
        return Batch(*map(torch.from_numpy, (cells, spectra, mixture, speech, direct)), causal)

    def _scene(self, room_chance: float, random: Generator) -> Real:
        """(3, LENGTH): the mixture at unit power, its speech, and that without the late echo."""
        line = pick(self.lines, random) if random.random() < 0.3 else np.float32(1)
        direct = speech = fft.rfft(self._speech(random)) * pick(self.colours, random) * line
        if random.random() < room_chance:
            whole, early = pick(self.rooms, random)
            speech, direct = speech * whole, speech * early
        speech, direct = fft.irfft(np.stack([speech, direct]))
        noise = fft.irfft(fft.rfft(self._noise(random)) * pick(self.colours, random) * line) * speech.std()
        if random.random() < 0.03:
            speech, direct = speech * gain(-60), direct * gain(-60)
        scene = np.stack([speech + noise, speech, direct])
        if random.random() < ODD_SHARE:
            scene[:, :: pick([1, -1], random)][:, : random.integers(LENGTH // 2)] *= gain(
                -random.uniform(30, 120)
            )
        return scene / (scene[0].std() + np.float32(1e-12))

    def _speech(self, random: Generator) -> Real:
        audio = self._talker(random)
        if random.random() < 0.08:
            audio += for_a_while(self._talker(random), random) * random.uniform(0.4, 1)
        if random.random() < 0.2:
            # Some voices and microphones have sibilants as loud as vowels.
            sibilants = lfilter(*butter(3, random.uniform(3000, 6000), "high", fs=RATE), audio)
            audio += random.uniform(0, 6) * sibilants
        if random.random() < 0.1:
            audio += whistle(audio, random) * gain(-random.uniform(3, 25))
        return audio

    def _talker(self, random: Generator) -> Real:
        """From a deep voice to a child's."""
        voice = self.voices[np.searchsorted(self.chances, random.random() * self.chances[-1])]
        speed = random.uniform(1.2, 1.8) if random.random() < 0.06 else log_uniform(0.83, 1.17, random)
        audio = utter(voice, int(speed * LENGTH), random, pause=pick([0.1, 0.3, 0.5, 1], random))
        audio = in_manner(audio, pick_by_weight(MANNERS, random), random)
        audio = unit(np.resize(faster(audio, speed), LENGTH))
        if random.random() < 0.02:
            laughter, start = unit(laugh(voice, random)), random.integers(LENGTH)
            audio[start : start + len(laughter)] = 0
            add_at(audio, start, laughter)
        return audio

    def _noise(self, random: Generator) -> Real:
        """Against speech of unit power."""
        ratios = pick_by_weight({(-5, 22): 80, (22, 40): 9, (40, 80): 11}, random)
        noise = self.backgrounds.draw(LENGTH, random)
        if random.random() < ODD_SHARE:
            noise = for_a_while(noise, random)
        noise += self.backgrounds.draw(LENGTH, random) * gain(-random.exponential(30))
        noise *= gain(-random.uniform(*ratios))
        if random.random() < ODD_SHARE / 2:
            bang = unit(self.backgrounds.draw(random.integers(800, 5000), random))
            bang *= np.linspace(1, 0, len(bang)) ** random.uniform(0, 3) * gain(random.uniform(5, 25))
            add_at(noise, random.integers(LENGTH), bang)
        return noise


def _spectrum(response: Real) -> Complex:
    return channels.spectrum_of(response, LENGTH)


def _room(random: Generator) -> Complex:
    """(2, bins): its whole response, and the early part."""
    response = channels.room(random.uniform(0.15, 1.2), random.uniform(-10, 12), random)
    return fft.rfft(
        np.stack([response, response * (np.arange(len(response)) < EARLY_SECONDS * RATE)]), LENGTH
    )


def _line(random: Generator) -> Complex:
    """A microphone's or a telephone's band, a very narrow one, or that of a lower sample rate."""
    match pick_by_weight({"usual": 6, "narrow": 1, "resampled": 3}, random):
        case "usual":
            return _spectrum(channels.any_line(random))
        case "narrow":
            band = log_uniform(20, 660, random), random.uniform(1100, 3000)
            return _spectrum(channels.equaliser(2, random, band))
    return np.complex64(fft.rfftfreq(LENGTH, 1 / RATE) < pick([3800, 3800, 5250, 7600], random))


def estimates(network: Trainable, batch: Batch) -> tuple[Tensor, Tensor]:
    """Of the speech in each mixture, and of the direct sound in the first ECHOING."""
    odds = network(batch.features, causal=batch.causal).flatten(2).unflatten(2, (-1, 2))
    speech, direct = odds.sigmoid().unbind(3)
    widths = torch.from_numpy(np.diff(BANDS.edges, append=STFT.bins))
    masks = torch.cat([speech, (speech * direct)[:ECHOING]]).repeat_interleave(widths, dim=2)
    audio = synthesised(masks * torch.cat([batch.spectra, batch.spectra[:ECHOING]]), STFT)
    return audio[:MIXTURES], audio[MIXTURES:]


def speech_losses(
    estimate: Tensor, truth: Tensor, mixture: Tensor, disturbance_weight: float = DISTURBANCE_WEIGHT
) -> dict[str, Tensor]:
    change = error_db(estimate, truth, ERROR_FLOOR) - error_db(mixture, truth, ERROR_FLOOR)
    return {
        "error": change.clip(min=-MOST_GAIN_DB).mean(),
        "disturbance": disturbance_weight * disturbance(estimate, truth, mixture).mean(),
    }


def losses(network: Trainable, batch: Batch) -> dict[str, Tensor]:
    speech, direct = estimates(network, batch)
    of_echo = speech_losses(direct, batch.direct[:ECHOING], batch.mixture[:ECHOING], ECHO_DISTURBANCE_WEIGHT)
    of_echo = {f"echo's {name}": ECHO_WEIGHT * loss for name, loss in of_echo.items()}
    return speech_losses(speech, batch.speech, batch.mixture) | of_echo


def fit(job: Job) -> str:
    network, corpus = Trainable(WIRING["denoiser"], normalised=False, large=True), job.corpora["fit"]
    studio = Studio([*corpus.voices, *job.corpora["calibrate"].voices], corpus, job)

    def draw(random: Generator, step: int) -> Batch:
        return studio.batch(random, causal=step % CAUSAL_EVERY == 1)

    def loss(batch: Batch, _: int) -> dict[str, Tensor]:
        return losses(network, batch)

    for number, cycle in enumerate(CYCLES):
        checkpoint = job.work / f"denoiser-{number}.pt"
        descend(network, network.hidden_weights, draw, loss, job.shortened(cycle), checkpoint)
    network.save(job.weights / "denoiser.npz")

    held_out, gains = Studio(job.corpora["test"].voices, job.corpora["test"], job.smaller(0.05)), []
    for number in range(job.scaled(40)):
        batch = held_out.batch(np.random.default_rng(number))
        with torch.no_grad():
            speech, _ = estimates(network, batch)
        gains += (error_db(batch.mixture, batch.speech, 1e-6) - error_db(speech, batch.speech, 1e-6)).tolist()
    return f"the median mixture of held-out talkers gains {np.median(gains):.1f} dB"
