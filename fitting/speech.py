"""Fit the speech detector. docs/fitting.md has the method.

It learns how many voices speak in a frame, none, one or more, from scenes of talkers and other sounds. A
crowd in the background, a laugh and a cry are nobody's voice.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy import fft
from scipy.ndimage import binary_closing, uniform_filter1d
from torch import Tensor
from torch.nn import functional

from cmfsep.arrays import Flags, Real
from cmfsep.diarization.features import Spectrogram
from cmfsep.diarization.frames import STFT
from cmfsep.networks.wiring import WIRING
from fitting.corpus import RATE, Corpus, Voice
from fitting.descent import Schedule, descend
from fitting.job import Job
from fitting.network import Trainable
from fitting.simulation import channels
from fitting.simulation.backgrounds import LASTING, PASSING, Backgrounds, for_a_while
from fitting.simulation.signals import add_at, excerpt, faster, gain, pick, pick_by_weight, unit
from fitting.simulation.voices import any_manner, hesitation, in_manner, reshaped

SCHEDULE = Schedule(steps=4500, rate=4e-3, decay=0.05)
SCENES = 20  # in a batch
FRAMES = 256  # of a scene, which is 8 s
LENGTH = FRAMES * STFT.hop

TRACKS = 9000  # Each is one talker's part in a scene.
BACKGROUNDS = 1500  # of each of the two families
FILTERS = 500  # of rooms, and of lines
FAR_SHARE = 0.1  # of the talkers after the first are far from the microphone.
BREATH_FRAMES = 7  # A shorter pause is part of the speech around it.
# How often each data set's talkers are drawn. Fluent and acted speech is nearest to conversation.
WEIGHTS = {"LibriSpeech": 2.0, "debian": 1.5, "speechocean762": 0.35, "speech_commands": 0.15}


class Track(NamedTuple):
    """audio: in half precision, with about unit power where it is speaking, which is (FRAMES,)."""

    audio: Real
    speaking: Flags


def track(voice: Voice, random: Generator) -> Track:
    """Turns of any length down to a syllable, by a talker who says much or little."""
    audio, speaking = np.zeros(LENGTH, np.float32), np.zeros(FRAMES, bool)
    speed, rest = random.uniform(0.85, 1.2), pick([0.2, 0.5, 1.5, 4], random)
    at = int(random.uniform(-2, 2 * rest) * RATE)
    while at < LENGTH:
        turn = unit(faster(_turn(voice, random), speed)) * gain(random.uniform(-8, 2))
        add_at(audio, at, turn)
        speaking[max(round(at / STFT.hop) + 1, 0) : max(round((at + len(turn)) / STFT.hop), 0)] = True
        at += len(turn) + int(random.exponential(pick([0.1, rest], random)) * RATE)
    closed = binary_closing(np.pad(speaking, BREATH_FRAMES), np.ones(BREATH_FRAMES))
    return Track(audio.astype(np.float16), closed[BREATH_FRAMES:-BREATH_FRAMES])


def _turn(voice: Voice, random: Generator) -> Real:
    turn = pick(voice.utterances, random)[: 7 * RATE].astype(np.float32)
    if random.random() < 0.15:
        word = excerpt(turn, min(len(turn), int(random.uniform(0.2, 0.6) * RATE)), random)
        turn = word * np.hanning(len(word)).astype(np.float32) ** 0.5
    if random.random() < 0.2:
        pause = hesitation(turn, random)
        turn = np.concatenate(
            pick([[pause], [pause, turn], [pause, turn], [turn, pause], [turn, pause]], random)
        )
    manner = any_manner(random)
    if manner in ("slow", "sung"):
        turn = turn[: 2 * RATE]
    return pick([in_manner, reshaped], random)(turn, manner, random)


class Studio:
    """Mixes scenes from stocks of talkers' tracks, other sounds, rooms and lines. Its filters are spectra."""

    def __init__(self, corpus: Corpus, job: Job) -> None:
        random = np.random.default_rng(SCHEDULE.seed)
        chances = np.array([WEIGHTS.get(voice.data_set, 1) * voice.seconds**0.5 for voice in corpus.voices])
        cast = random.choice(len(chances), job.scaled(TRACKS), p=chances / chances.sum())
        self.tracks = [track(corpus.voices[n], random) for n in cast]
        self.lasting = Backgrounds(LASTING, corpus, job.scaled(BACKGROUNDS), 9, SCHEDULE.seed)
        self.passing = Backgrounds(PASSING, corpus, job.scaled(BACKGROUNDS), 9, SCHEDULE.seed + 1)
        filters = range(job.scaled(FILTERS))
        self.rooms = [channels.spectrum_of(channels.any_room(random), LENGTH) for _ in filters]
        self.lines = [channels.spectrum_of(channels.any_line(random), LENGTH) for _ in filters]

    def batch(self, random: Generator) -> tuple[Tensor, Tensor]:
        """Features, and the number of voices in each frame, with two standing for more too."""
        features, voices = zip(*(self._scene(random) for _ in range(SCENES)), strict=True)
        return torch.from_numpy(np.stack(features)), torch.from_numpy(np.minimum(voices, 2))

    def _scene(self, random: Generator) -> tuple[Real, np.ndarray]:
        is_call, line = random.random() < 0.3, pick(self.lines, random)
        has_echo = random.random() < (0.25 if is_call else 0.6)
        spectrum, voices = np.zeros(LENGTH // 2 + 1, np.complex64), np.zeros(FRAMES, np.int64)
        for floor in _floors(pick_by_weight({0: 14, 1: 30, 2: 46, 3: 10}, random), random):
            own, shift = pick(self.tracks, random), pick([0, random.integers(FRAMES)], random)
            fades = uniform_filter1d(np.roll(floor.repeat(STFT.hop), -STFT.hop // 2), STFT.hop)
            heard = fft.rfft(np.roll(own.audio, shift * STFT.hop).astype(np.float32) * fades)
            heard *= pick(self.lines, random) if is_call else line
            if has_echo:
                heard *= pick(self.rooms, random)
            is_far = voices.any() and random.random() < FAR_SHARE
            spectrum += heard * gain(random.uniform(-17, -9) if is_far else random.uniform(-9, 0))
            voices += np.roll(own.speaking, shift) & (floor > 0)
        audio = fft.irfft(spectrum + fft.rfft(self._other_sounds(voices, random)) * line)
        return Spectrogram.of(channels.coded(audio, random)).for_speech[:FRAMES], voices

    def _other_sounds(self, voices: np.ndarray, random: Generator) -> Real:
        under = random.uniform(5, 28) if random.random() < 0.6 else random.uniform(28, 70)
        sounds = self.lasting.draw(LENGTH, random) * gain(-under)
        if random.random() < 0.2:
            sounds = for_a_while(sounds, random) + self.lasting.draw(LENGTH, random) * gain(-under - 20)
        if random.random() < (0.4 if voices.any() else 0.8):
            sound = self.passing.draw(LENGTH, random)
            if random.random() < 0.5:
                # Between the turns it may be as loud as the talkers.
                pauses = uniform_filter1d(np.float32(voices == 0), 5) ** 4
                sounds += sound * np.roll(pauses.repeat(STFT.hop), -STFT.hop // 2) * random.uniform(0.1, 1.4)
            else:
                sounds += sound * gain(-random.uniform(5, 30))
        return sounds


def _floors(talkers: int, random: Generator) -> Real:
    """(talkers, FRAMES), one where each may speak. They take turns, or else pay no heed to each other."""
    if not talkers or random.random() < 0.4:
        return np.ones((talkers, FRAMES), np.float32)
    floors, start, who = np.zeros((talkers, FRAMES), np.float32), 0, 0
    while start < FRAMES:
        length = random.integers(10, 130)
        floors[who, start : start + length] = 1
        start += max(length + int(random.normal(8, 18)), 5)
        who = (who + 1) % talkers
    return floors


def losses(logits: Tensor, voices: Tensor) -> dict[str, Tensor]:
    """Whether anyone speaks is counted a second time, as more depends on it."""
    logs, voices = logits.flatten(0, 1).log_softmax(dim=1), voices.flatten()
    speech = torch.stack([logs[:, 0], logs[:, 1:].logsumexp(dim=1)], dim=1)
    return {
        "count": functional.nll_loss(logs, voices),
        "speech": functional.nll_loss(speech, voices.clip(0, 1)),
    }


def fit(job: Job) -> str:
    network, studio = Trainable(WIRING["speech"]), Studio(job.corpora["fit"], job)

    def draw(random: Generator, _: int) -> tuple[Tensor, Tensor]:
        return studio.batch(random)

    def loss(batch: tuple[Tensor, Tensor], _: int) -> dict[str, Tensor]:
        features, voices = batch
        return losses(network(features), voices)

    descend(network, network.hidden_weights, draw, loss, job.shortened(SCHEDULE), job.work / "speech.pt")
    network.save(job.weights / "speech.npz")

    held_out = Studio(job.corpora["test"], job.smaller(0.05))
    batches = [held_out.batch(np.random.default_rng(number)) for number in range(job.scaled(20))]
    with torch.no_grad():
        found = torch.cat([network(features).argmax(dim=2) for features, _ in batches]).numpy()
    truth = torch.cat([voices for _, voices in batches]).numpy()
    return (
        f"of the frames in scenes of held-out talkers, {np.mean((found > 0) != (truth > 0)):.1%} are wrong "
        f"about speech, and {np.mean(found != truth):.1%} about the number of voices"
    )
