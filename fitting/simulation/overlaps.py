"""Talkers who are to speak at once, each with a sample: dry, from the same seat, or from elsewhere."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cmfsep.arrays import Real
from fitting.corpus import RATE, Corpus, Voice
from fitting.simulation import channels
from fitting.simulation.backgrounds import LASTING, background
from fitting.simulation.casting import Casting
from fitting.simulation.signals import faster, gain, log_uniform, pick_by_weight, through, unit

SAMPLE_SECONDS = 12, 90
TALK_SECONDS = 16
# How often the talk is dry or in a room, with samples that were made there or elsewhere.
PLACES = {("dry", "there"): 25, ("room", "there"): 31, ("room", "elsewhere"): 38, ("dry", "elsewhere"): 6}


class Talker(NamedTuple):
    """The two share no speech. Both have unit power."""

    sample: Real
    speech: Real


def talkers_at_once(casting: Casting, corpus: Corpus, random: Generator) -> tuple[list[Talker], bool]:
    """Two or three of them, and whether they are in a room."""
    place, sampled = pick_by_weight(PLACES, random)
    line = channels.any_line(random) if random.random() < 0.2 else channels.equaliser(1, random)
    decay, direct, noisy = channels.any_decay(random), channels.any_distance(random), random.random() < 0.25
    talkers = []
    for number, _ in casting.draw(3 if random.random() < 0.06 else 2, random):
        sample, speech = _sample_and_speech(casting.voices[number], random)
        seat = moved = np.ones(1, np.float32)
        if place == "room":
            seat, other = (channels.room(decay, direct, random) for _ in range(2))
            moved = seat + random.uniform(0, 0.5) * (other - seat)
        if sampled == "there":
            sample = through(through(sample, moved), line)
        else:
            # On another day a voice is also a little higher or lower.
            sample = faster(sample, log_uniform(0.96, 1.04, random))
            sample = through(sample, channels.equaliser(random.uniform(0, 4), random))
        speech = unit(through(speech, seat))
        if noisy:
            noise = background(pick_by_weight(LASTING, random), corpus, len(speech), random)
            speech += noise * gain(-random.uniform(15, 40))
        talkers.append(Talker(unit(sample), unit(through(speech, line))))
    return talkers, place == "room"


def _sample_and_speech(voice: Voice, random: Generator) -> tuple[Real, Real]:
    """They are cut from opposite ends of all that the voice says."""
    length = int(min(voice.seconds, SAMPLE_SECONDS[1] + TALK_SECONDS) * RATE)
    start = random.integers(len(voice.utterances))
    pauses = (random.exponential(0.2, len(voice.utterances)) * RATE).astype(int)
    parts, said = [], 0
    for utterance, pause in zip(voice.utterances[start:] + voice.utterances[:start], pauses, strict=True):
        if said < length:
            parts.append(np.pad(utterance, (0, pause)))
            said += len(utterance)
    audio = faster(np.concatenate(parts), log_uniform(0.9, 1.12, random))
    talk = min(TALK_SECONDS * RATE, len(audio) // 3)
    return audio[:-talk][: int(log_uniform(*SAMPLE_SECONDS, random) * RATE)], audio[-talk:]
