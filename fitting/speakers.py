"""Fit the speaker network. docs/fitting.md has the method.

The voice's embedding learns to name a talker through any channel, by an additive-margin softmax. The
session's learns to pair two stretches of one talker within one recording, where the seat, microphone or line
is evidence too. The background differs between any two stretches, so neither learns to follow it.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy import fft
from torch import Tensor, nn
from torch.nn import functional

from cmfsep.arrays import Complex, Real
from cmfsep.diarization.features import Spectrogram
from cmfsep.diarization.frames import STFT
from cmfsep.networks.wiring import SESSION_SIZE, VOICE_SIZE, WIRING
from fitting.corpus import Corpus, Voice
from fitting.descent import Schedule, descend
from fitting.job import Job
from fitting.network import Trainable
from fitting.simulation import channels
from fitting.simulation.backgrounds import ORDINARY, Backgrounds, for_a_while
from fitting.simulation.casting import Casting
from fitting.simulation.signals import faster, gain, pick, pick_by_weight, unit
from fitting.simulation.voices import MANNERS, in_manner, reshaped, utter

SCHEDULE = Schedule(steps=6000, rate=4e-3, decay=0.1)
SPEEDS = (0.88, 1, 1.13)  # Each makes another talker of a voice.
RECORDINGS = 6  # in a batch
TALKERS = 8  # in a recording, each of whom says two stretches
FRAMES = 48  # of a stretch, which is 1.5 s
LENGTH = FRAMES * STFT.hop
# The phase vocoder of the hard manners nearly doubles the cost of a batch, so they wait for this step.
HARD_FROM_STEP = 3650
HARD_MANNERS = MANNERS | {"plain": 60, "intoned": 14, "raised": 17, "slow": 7}
RESHAPED_SHARE = 0.7  # of the stretches in those manners go through the vocoder.
# So many times a stretch's length is uttered for each manner, which may then shorten it.
SPEECH_NEEDED = {"intoned": 1.2, "raised": 1.45, "slow": 0.8, "sung": 0.9}

ROOMS = 300
SEATS = 6  # in each room
FILTERS = 600  # of each kind
BACKGROUNDS = 1500

SHARPNESS = 30.0  # turns a cosine into a logit
MARGIN = 0.2  # by which the true talker's cosine must lead
MARGIN_STEPS = 1000  # over which the margin grows from nothing
PAIRING_SHARPNESS = 12.0
PAIRING_WEIGHT = 0.7

CENTRING_BATCHES = 15
MANNER_PAIRS = 600  # of one stretch in two manners
MANNER_RIDGE = 0.8  # So many times the mean variance is added to each, so that faint directions stay faint.


class Batch(NamedTuple):
    """features: (stretches, FRAMES, ...), with each talker's two together. talkers: each one's class."""

    features: Tensor
    talkers: Tensor


class Studio:
    """Records batches. It filters spectra, so a stretch's echo wraps round and stands for earlier words."""

    def __init__(self, corpus: Corpus, speeds: tuple[float, ...], job: Job) -> None:
        random = np.random.default_rng(SCHEDULE.seed)
        self.casting = Casting([voice for voice in corpus.voices if voice.known], speeds)
        self.classes = len(self.casting.voices) * len(speeds)
        self.backgrounds = Backgrounds(ORDINARY, corpus, job.scaled(BACKGROUNDS), 6, SCHEDULE.seed)
        self.rooms = [_seats(random) for _ in range(job.scaled(ROOMS))]
        filters = range(job.scaled(FILTERS))
        self.lines = [channels.spectrum_of(channels.any_line(random), LENGTH) for _ in filters]
        postures = (channels.equaliser(random.uniform(0, 2), random) for _ in filters)
        self.postures = [channels.spectrum_of(response, LENGTH) for response in postures]

    def batch(self, random: Generator, *, hard: bool = False) -> Batch:
        """hard: whether manners of speaking are the hard ones, which are also more frequent."""
        recordings = [self._recording(random, hard) for _ in range(RECORDINGS)]
        features, talkers = zip(*(stretch for recording in recordings for stretch in recording), strict=True)
        return Batch(torch.from_numpy(np.stack(features)), torch.tensor(talkers))

    def _recording(self, random: Generator, hard: bool) -> list[tuple[Real, int]]:
        """The talkers mostly share a microphone and a room. Otherwise it is a call, with a line each."""
        is_call, line = random.random() < 0.3, pick(self.lines, random)
        seats = pick(self.rooms, random) if random.random() < (0.3 if is_call else 0.7) else [1]
        stretches = []
        for number, speed in self.casting.draw(TALKERS, random):
            own_line = pick(self.lines, random) if is_call else line
            colour, seat = pick(self.postures, random), pick(seats, random)
            for _ in range(2):
                if random.random() < 0.5:
                    seat = pick(seats, random)
                speech = self._speech(self.casting.voices[number], self.casting.speeds[speed], hard, random)
                heard = fft.rfft(speech) * seat * colour
                if random.random() < 0.5:
                    heard *= pick(self.postures, random)
                audio = unit(fft.irfft(heard * own_line)) + self._background(own_line, random)
                features = Spectrogram.of(channels.coded(audio, random)).for_speakers[:FRAMES]
                stretches.append((features, number * len(self.casting.speeds) + speed))
        return stretches

    def _speech(self, voice: Voice, speed: float, hard: bool, random: Generator) -> Real:
        manner = pick_by_weight(HARD_MANNERS if hard else MANNERS, random)
        speech = utter(voice, int(SPEECH_NEEDED.get(manner, 1) * speed * 1.02 * LENGTH), random)
        is_reshaped = hard and random.random() < RESHAPED_SHARE
        speech = reshaped(speech, manner, random) if is_reshaped else in_manner(speech, manner, random)
        speech = unit(np.resize(faster(speech, speed * random.uniform(0.985, 1.015)), LENGTH))
        if random.random() < 0.05:
            interruption = for_a_while(utter(pick(self.casting.voices, random), LENGTH, random), random)
            speech += unit(interruption) * gain(-random.uniform(8, 20))
        return speech

    def _background(self, line: Complex, random: Generator) -> Real:
        noise = self.backgrounds.draw(LENGTH, random)
        if random.random() < 0.15:
            noise = for_a_while(noise, random)
        under = random.uniform(2, 22) if random.random() < 0.6 else random.uniform(22, 55)
        return fft.irfft(fft.rfft(noise) * line) * gain(-under)


def _seats(random: Generator) -> list[Complex]:
    decay, direct = channels.any_decay(random), channels.any_distance(random)
    responses = (channels.room(decay, direct + random.uniform(-3, 3), random) for _ in range(SEATS))
    return [channels.spectrum_of(response, LENGTH) for response in responses]


class Learner(nn.Module):
    """The network, and a direction for each talker that it learns to name."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = Trainable(WIRING["speakers"])
        self.directions = nn.Parameter(0.1 * torch.randn(classes, VOICE_SIZE))

    def losses(self, batch: Batch, margin: float) -> dict[str, Tensor]:
        outputs = self.network(batch.features)
        voices, sessions = pooled(outputs)
        # Each half is named too, as the segments of a conversation are only about that long.
        halves, _ = pooled(outputs.reshape(2 * len(outputs), FRAMES // 2, -1))
        return {
            "naming": self._naming(voices, batch.talkers, margin),
            "naming halves": 0.5 * self._naming(halves, batch.talkers.repeat_interleave(2), margin / 2),
            "pairing": PAIRING_WEIGHT * _pairing(sessions),
        }

    def _naming(self, voices: Tensor, talkers: Tensor, margin: float) -> Tensor:
        cosines = functional.normalize(voices) @ functional.normalize(self.directions).T
        handicap = margin * functional.one_hot(talkers, len(self.directions))
        return functional.cross_entropy(SHARPNESS * (cosines - handicap), talkers)


def pooled(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """(stretches, frames, outputs) -> the voice's and the session's embedding of each stretch."""
    attention = outputs[..., -1:].sigmoid() + 1e-4
    means = (attention * outputs[..., :-1]).sum(dim=1) / attention.sum(dim=1)
    return means.split([VOICE_SIZE, SESSION_SIZE], dim=1)


def _pairing(sessions: Tensor) -> Tensor:
    """Each stretch must pick out its partner among the others of its recording."""
    sessions = sessions.unflatten(0, (RECORDINGS, -1))
    sessions = functional.normalize(sessions - sessions.mean(dim=1, keepdim=True), dim=2)
    stretches = sessions.shape[1]
    cosines = sessions @ sessions.mT - 9 * torch.eye(stretches)
    partners = (torch.arange(stretches) ^ 1).repeat(RECORDINGS)
    return functional.cross_entropy(PAIRING_SHARPNESS * cosines.flatten(0, 1), partners)


@torch.no_grad()
def whiten(network: Trainable, studio: Studio, job: Job) -> None:
    """Centre both embeddings, and shrink the voice's in the directions that a change of manner moves it.

    This is within-class covariance normalisation (Hatch and others, 2006), folded into the last layer. It
    costs a little on short stretches, so the session's embedding is spared.
    """
    random = np.random.default_rng(SCHEDULE.seed)
    batches = (studio.batch(random) for _ in range(job.scaled(CENTRING_BATCHES)))
    embeddings = torch.cat([torch.hstack(pooled(network(batch.features))) for batch in batches])
    network.last_bias[:-1] -= embeddings.mean(dim=0)

    def voice_of(audio: Real) -> Tensor:
        features = torch.from_numpy(Spectrogram.of(audio).for_speakers)
        return functional.normalize(pooled(network(features[None]))[0])[0]

    changes = []
    for _ in range(job.scaled(MANNER_PAIRS)):
        ((number, _),) = studio.casting.draw(1, random)
        plain = utter(studio.casting.voices[number], 2 * LENGTH, random)
        changed = reshaped(plain, pick(["raised", "raised", "slow"], random), random)
        changes.append(voice_of(changed) - voice_of(plain))
    variances, axes = torch.linalg.eigh(torch.stack(changes).T @ torch.stack(changes))
    matrix = axes * (variances / variances.mean() + MANNER_RIDGE) ** -0.5 @ axes.T
    network.weights[-1][:VOICE_SIZE] = matrix @ network.weights[-1][:VOICE_SIZE]
    network.last_bias[:VOICE_SIZE] = matrix @ network.last_bias[:VOICE_SIZE]


@torch.no_grad()
def equal_error_rates(network: Trainable, studio: Studio, batches: int) -> list[float]:
    """Of each embedding, for pairs of stretches from one recording."""
    same, different = [[], []], [[], []]
    for number in range(batches):
        batch = studio.batch(np.random.default_rng(number))
        for n, embeddings in enumerate(pooled(network(batch.features))):
            embeddings = embeddings.unflatten(0, (RECORDINGS, -1))
            embeddings = functional.normalize(embeddings - embeddings.mean(dim=1, keepdim=True), dim=2)
            cosines = embeddings[:, ::2] @ embeddings[:, 1::2].mT
            partners = torch.eye(cosines.shape[1], dtype=torch.bool)
            same[n] += cosines[:, partners].flatten().tolist()
            different[n] += cosines[:, ~partners].flatten().tolist()
    return [_equal_error_rate(np.sort(a), np.sort(b)) for a, b in zip(same, different, strict=True)]


def _equal_error_rate(same: Real, different: Real) -> float:
    missed = np.arange(len(same)) / len(same)
    confused = 1 - np.searchsorted(different, same) / len(different)
    return float(np.maximum(missed, confused).min())


def fit(job: Job) -> str:
    studio = Studio(job.corpora["fit"], SPEEDS, job)
    learner = Learner(studio.classes)

    def draw(random: Generator, step: int) -> Batch:
        return studio.batch(random, hard=step >= HARD_FROM_STEP)

    def loss(batch: Batch, step: int) -> dict[str, Tensor]:
        return learner.losses(batch, MARGIN * min(step / MARGIN_STEPS, 1))

    matrices, schedule = learner.network.hidden_weights, job.shortened(SCHEDULE)
    descend(learner, matrices, draw, loss, schedule, job.work / "speakers.pt")
    whiten(learner.network, studio, job)
    learner.network.save(job.weights / "speakers.npz")

    held_out = Studio(job.corpora["test"], (1,), job)
    voice, session = equal_error_rates(learner.network, held_out, job.scaled(60))
    return (
        f"equal error rate on 1.5 s of {held_out.classes} held-out talkers: "
        f"{voice:.1%} by the voice, {session:.1%} by the session"
    )
