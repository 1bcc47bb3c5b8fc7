"""Whole conversations with their truth, and samples of their talkers as if from another day."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.signal import firwin2, oaconvolve

from cmfsep.arrays import Flags, Real, power
from cmfsep.diarization.frames import STFT
from cmfsep.dsp.smoothing import dilate, erode
from cmfsep.dsp.stft import Stft
from fitting.corpus import RATE, Corpus, Voice
from fitting.simulation import channels
from fitting.simulation.backgrounds import LASTING, PASSING, background, for_a_while
from fitting.simulation.casting import Casting
from fitting.simulation.signals import add_at, faster, gain, log_uniform, pick_by_weight, through, unit
from fitting.simulation.voices import PITCHES, any_manner, hesitation, reshaped

TALKER_COUNTS = {1: 18, 2: 38, 3: 20, 4: 12, 5: 7, 7: 5}  # How often a conversation has so many.
# How often a talker keeps up each change for a good while. Among several talkers, each does so less often.
EPISODES = {"raised": 8, "slow": 3, "acted": 3, "microphone": 4}
SAMPLE_SECONDS = 5, 25


@dataclass(frozen=True)
class Person:
    """A voice at a speed of its own. Their talk and their sample share no utterance."""

    name: str
    speed: float
    talk: list[Real]
    kept: list[Real]

    @classmethod
    def draw(cls, voice: Voice, random: Generator) -> "Person":
        """The sample is from one end of the voice's files, which for most readers is another chapter."""
        utterances = voice.utterances[:: random.choice([1, -1])]
        seconds = np.cumsum([len(utterance) / RATE for utterance in utterances])
        count = np.searchsorted(seconds, min(log_uniform(*SAMPLE_SECONDS, random), 0.35 * seconds[-1]))
        kept, talk = utterances[: max(count, 1)], utterances[max(count, 1) :] or utterances
        start = random.integers(len(talk))
        return cls(voice.name, random.uniform(0.95, 1.05), talk[start:] + talk[:start], kept)

    def sample(self, corpus: Corpus, random: Generator) -> Real:
        """Mostly a clean one, through another microphone or in another room."""
        audio = faster(_joined(self.kept, random), self.speed)
        audio = through(audio, channels.equaliser(random.uniform(0, 4), random))
        if random.random() < 0.35:
            audio = through(audio, channels.any_channel(random))
        noise = background(pick_by_weight(LASTING, random), corpus, len(audio), random)
        return unit(audio) + noise * gain(-random.uniform(20, 70))


@dataclass(frozen=True)
class Conversation:
    """powers: (talkers, frames), each one's own in diarization's frames, without the room's echo."""

    audio: Real
    people: list[Person]
    powers: Real

    @property
    def speaking(self) -> Flags:
        """(talkers, frames): who is within 30 dB of their loudest, or pauses for under 0.2 s."""
        return erode(dilate(self.powers > 1e-3 * self.powers.max(axis=1, keepdims=True), 3), 3)


def conversation(casting: Casting, corpus: Corpus, random: Generator) -> Conversation:
    cast = casting.draw(pick_by_weight(TALKER_COUNTS, random), random)
    people = [Person.draw(casting.voices[number], random) for number, _ in cast]
    place = _Place(people[0], random)
    timeline = list(_take_turns([_turns(person, place, len(people), random) for person in people], random))
    length = max(start + len(heard) for _, start, _, heard in timeline) + RATE // 2
    audio, dry = np.zeros(length, np.float32), np.zeros((len(people), length), np.float32)
    for who, start, own, heard in timeline:
        add_at(audio, start, heard)
        add_at(dry[who], start, own)
    audio += through(_backdrop(corpus, length, random), place.line) * audio.std()
    powers = np.array([STFT.energies(own) for own in dry], np.float32)
    return Conversation(channels.coded(audio, random).astype(np.float32), people, powers)


class _Place:
    """One microphone in a room, or a call in which each talker has a line and a room of their own."""

    def __init__(self, first: Person, random: Generator) -> None:
        self.is_call, self.line = random.random() < 0.25, unit_gain(channels.any_line(random))
        self.has_echo = random.random() < (0.25 if self.is_call else 0.65)
        self.decay, self.direct = channels.any_decay(random), channels.any_distance(random)
        self._first, self._sameness = first, random.uniform(0, 0.9)

    def microphone(self, person: Person, random: Generator) -> Real:
        if self.is_call:
            return channels.any_line(random)
        # Each voice of the corpus comes with its own microphone, which would give it away.
        own, wanted = (_mean_spectrum(each) for each in (person, self._first))
        levelling = firwin2(129, np.linspace(0, 1, len(own)), (wanted / own) ** (self._sameness / 2))
        return oaconvolve(self.line, levelling).astype(np.float32)

    def seat(self, random: Generator) -> Real:
        if not self.has_echo:
            return np.ones(1, np.float32)
        return channels.room(self.decay, self.direct + random.uniform(-3, 3), random)


def unit_gain(response: Real) -> Real:
    return response / np.linalg.norm(response)


def _mean_spectrum(person: Person) -> Real:
    spectrum = power(Stft(128, overlap=2).analyse(np.concatenate(person.talk[:12]))).mean(axis=0)
    return spectrum + 1e-5 * spectrum.max()


def _turns(person: Person, place: _Place, talkers: int, random: Generator) -> Iterator[tuple[Real, Real]]:
    """Each turn dry, and as it is heard. People change their manner and move, some more than others."""
    microphone, seat = place.microphone(person, random), place.seat(random)
    restless, level = random.random() ** 2, random.normal(0, 3)
    utterances, typical = list(person.talk), random.uniform(1.2, 4.5)
    wanted = log_uniform(5, 60, random) if talkers > 1 else random.uniform(10, 90)
    episode = pick_by_weight(EPISODES | {"none": 12 * talkers + 6}, random)
    episode_start, episode_seconds = random.uniform(0, 0.7) * wanted, random.uniform(0.1, 0.4) * wanted
    other_microphone, episode_seed = channels.any_line(random), random.integers(1 << 30)
    said = 0.0
    while utterances and said < wanted:
        turn = _next_turn(utterances, random.exponential(typical) + 0.3, random)
        within = episode if 0 <= said - episode_start < episode_seconds else "none"
        if within in PITCHES:
            turn = reshaped(turn, within, np.random.default_rng(episode_seed))[: len(turn)]
        elif random.random() < restless and (manner := any_manner(random)) != "whispered":
            turn = reshaped(turn, manner, random)[: 2 * len(turn)]
        if random.random() < 0.4 * restless:
            seat = place.seat(random)
        # A mood moves the formants a little too.
        speed = person.speed * np.exp(random.normal(0, 0.025 * restless))
        dry = unit(faster(turn, speed)) * gain(level + random.normal(0, 2))
        if within == "raised":
            dry *= gain(random.uniform(3, 9))
        response = oaconvolve(oaconvolve(microphone, seat), channels.equaliser(1.5 * restless, random))
        if within == "microphone":
            response = oaconvolve(response, other_microphone)
        heard = oaconvolve(dry, response)
        yield dry, heard * (np.linalg.norm(dry) / np.linalg.norm(heard))
        said += len(dry) / RATE


def _next_turn(utterances: list[Real], seconds: float, random: Generator) -> Real:
    """Take about so many seconds off the front of the list."""
    parts = [utterances.pop(0)]
    while utterances and sum(map(len, parts)) < seconds * RATE:
        parts.append(utterances.pop(0))
    turn = _joined(parts, random)[: int(1.3 * seconds * RATE)]
    return np.concatenate([hesitation(turn, random), turn]) if random.random() < 0.15 else turn


def _joined(utterances: list[Real], random: Generator) -> Real:
    pauses = (random.exponential(0.3, len(utterances)) * RATE).astype(int)
    parts = [np.pad(utterance, (pause, 0)) for utterance, pause in zip(utterances, pauses, strict=True)]
    return np.concatenate(parts)[pauses[0] :].astype(np.float32)


def _take_turns(
    talkers: list[Iterator[tuple[Real, Real]]], random: Generator
) -> Iterator[tuple[int, int, Real, Real]]:
    """Who speaks, the sample that they start at, and their turn dry and as it is heard."""
    queues = [list(turns) for turns in talkers]
    end, who = RATE // 2, -1
    usual_gap, spread = random.uniform([0.1, 0.2], [0.8, 0.6])
    while waiting := {n: len(queue) * (0.6 if n == who else 1) for n, queue in enumerate(queues) if queue}:
        before, who = who, pick_by_weight(waiting, random)
        dry, heard = queues[who].pop(0)
        # One who goes on often does so in the same breath, even if their manner changes.
        gap = random.exponential(0.25) if who == before else random.normal(usual_gap, spread)
        start = max(end + int(gap * RATE), 0)
        yield who, start, dry, heard
        end = max(end, start + len(dry))


def _backdrop(corpus: Corpus, length: int, random: Generator) -> Real:
    """Against speech at unit power: the room's tone, a lasting sound, and a passing one."""
    sound = _looped("steady", corpus, length, random) * gain(-random.uniform(30, 60))
    if random.random() < 0.7:
        lasting = _looped(pick_by_weight(LASTING, random), corpus, length, random)
        lasting *= gain(-random.uniform(5, 25))
        sound += for_a_while(lasting, random) if random.random() < 0.45 else lasting
    if random.random() < 0.25:
        passing = background(pick_by_weight(PASSING, random), corpus, random.integers(1, 7) * RATE, random)
        add_at(sound, random.integers(length), passing * gain(-random.uniform(3, 20)))
    return sound


def _looped(kind: str, corpus: Corpus, length: int, random: Generator) -> Real:
    return np.resize(background(kind, corpus, 20 * RATE, random), length)
