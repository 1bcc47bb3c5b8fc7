"""What may sound behind or between the talkers: any kind of sound, all the time or for a while."""

import numpy as np
from numpy.random import Generator

from cmfsep.arrays import Real
from fitting.corpus import RATE, Corpus
from fitting.simulation import sounds
from fitting.simulation.channels import any_room, equaliser
from fitting.simulation.signals import excerpt, faster, log_uniform, pick, pick_by_weight, through, unit
from fitting.simulation.voices import laugh

# How often each kind is drawn: of those that go on behind a conversation, and those that interrupt one.
LASTING = {"steady": 20, "places": 14, "babble": 20, "music": 18, "melody": 7, "clatter": 10, "machine": 9}
PASSING = {"music": 16, "melody": 14, "tune": 10, "calls": 18, "calls/baby": 24, "cry": 6, "laugh": 5}
PASSING |= {"effects": 11, "puff": 12, "chirp": 4, "machine": 4}
ORDINARY = LASTING | {"calls": 5, "effects": 4, "chirp": 3, "tune": 2, "cry": 1, "laugh": 1}


def background(kind: str, corpus: Corpus, length: int, random: Generator) -> Real:
    """One of the kinds above, at unit power."""
    sound = _dry(kind, corpus, length, random)
    if kind != "babble" and random.random() < 0.3:
        sound = through(sound, any_room(random))
    return unit(through(sound, equaliser(3, random)))


def _dry(kind: str, corpus: Corpus, length: int, random: Generator) -> Real:
    match kind:
        case "steady":
            return sounds.steady_noise(length, random)
        case "clatter":
            return sounds.clatter(length, random)
        case "machine":
            return sounds.machine(length, random)
        case "tune":
            return sounds.tune(length, random)
        case "melody":
            return sounds.melody(corpus.sounds["notes"], length, random)
        case "babble":
            return sounds.babble(corpus.voices, length, random)
        case "music" | "places":
            # A long recording has more to offer than a short one, though not in proportion.
            clips, speed = corpus.sounds[kind], log_uniform(0.75, 1.3, random)
            clip = clips[pick_by_weight({n: len(clip) ** 0.7 for n, clip in enumerate(clips)}, random)]
            return np.resize(faster(excerpt(clip, int(length * speed) + 1, random), speed), length)
        case "laugh":
            clips = [laugh(pick(corpus.voices, random), random) for _ in range(2)]
        case "cry" | "puff" | "chirp":
            clips = [getattr(sounds, kind)(random) for _ in range(3)]
        case _:
            clips = [pick(corpus.sounds[kind], random) for _ in range(2)]
    return sounds.scattered(clips, length, random.uniform(0.1, 1.2), random)


class Backgrounds:
    """A stock of backgrounds to cut excerpts from, as making each afresh would take longer than fitting."""

    def __init__(self, kinds: dict[str, int], corpus: Corpus, count: int, seconds: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        drawn = [pick_by_weight(kinds, random) for _ in range(count)]
        self.clips = [background(kind, corpus, seconds * RATE, random).astype(np.float16) for kind in drawn]

    def draw(self, length: int, random: Generator) -> Real:
        """At unit power over the whole clip, so that an excerpt between two barks is quiet."""
        return excerpt(pick(self.clips, random), length, random)


def for_a_while(sound: Real, random: Generator) -> Real:
    """The sound starts or stops somewhere in its middle, at once or with a fade."""
    edge, fade = random.uniform(0.2, 0.8) * len(sound), log_uniform(0.01, 2, random) * RATE
    envelope = ((np.arange(len(sound), dtype=np.float32) - edge) / fade).clip(0, 1)
    return sound * (envelope if random.random() < 0.5 else 1 - envelope)
