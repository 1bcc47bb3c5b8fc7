"""Fit the probabilities that a diarization is right, that a turn is, and that it is its talker's alone.

docs/fitting.md has the method. The examples are what cmfsep makes of simulated conversations, with the
hints that users give.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from cmfsep.arrays import Flags, Real
from cmfsep.audio.recording import ArrayRecording
from cmfsep.diarization import pipeline
from cmfsep.diarization.activity import Activity, spans
from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.dsp.statistics import measure
from cmfsep.progress import no_progress
from cmfsep.separation.analysis import analyse
from cmfsep.separation.samples import Samples
from cmfsep.settings import Settings
from cmfsep.system.threads import Threads
from cmfsep.turns import Turn
from fitting.corpus import RATE, Corpus
from fitting.examples import gather
from fitting.job import Job
from fitting.perceptron import Example, calibration, fit_perceptron
from fitting.scenes import is_right
from fitting.simulation.casting import Casting
from fitting.simulation.conversations import Conversation, conversation
from fitting.simulation.signals import pick_by_weight

SCENES = {"calibrate": 800, "test": 80}  # by the role of their talkers
HINTS = {"none": 50, "count": 22, "too few": 14, "too many": 4, "labels": 10}  # How often each is given.
# A conversation gives many turns, but one result. For so few, cross-validation favours a prior of 7 to 14.
PRECISIONS = {"confidence": 10, "turn_confidence": 0, "alone_confidence": 0}
OVERLAP_SHARE = 0.85  # About this much of a talker reaches their stem where they are known to overlap.
ALONE_SHARE = 0.05  # A turn is its talker's alone if others speak in less of it than this.


class Judged(NamedTuple):
    """The examples for each model, by its name."""

    confidence: list[Example]
    turn_confidence: list[Example]
    alone_confidence: list[Example]


def judged(casting: Casting, corpus: Corpus, random: Generator) -> Iterator[Judged]:
    talk, hint = conversation(casting, corpus, random), pick_by_weight(HINTS, random)
    speaking, count = talk.speaking, len(talk.people)
    counts = {"count": count, "too few": max(count - 1, 1), "too many": count + 1}
    labels = _first_seconds(speaking, random.uniform(2, 10)) if hint == "labels" else []
    found = diarized(talk, counts.get(hint), labels)
    if not found:
        return
    shares = stem_shares(found.activity, talk.powers)
    owners, turns, alone = dict(zip(*linear_sum_assignment(shares, maximize=True), strict=True)), [], []
    for stem, own in enumerate(found.activity.turns):
        for start, end in own:
            during = speaking[:, int(start * FRAME_RATE) : int(end * FRAME_RATE) + 1]
            is_theirs = stem in owners and during[owners[stem]].mean() > 0.5
            is_alone = is_theirs and np.delete(during, owners[stem], axis=0).any(axis=0).mean() < ALONE_SHARE
            statistics = found.evidence.of_span(stem, start, end)
            turns.append(Example(statistics, is_theirs))
            alone.append(Example(statistics, is_alone))
    yield Judged([Example(found.evidence.of_result(), is_right(shares))], turns, alone)


def diarized(talk: Conversation, talkers: int | None, labels: list[Turn]) -> pipeline.Conversation | None:
    settings, samples = Settings(talkers=talkers, effort="fast"), Samples({}, None, Threads(1))
    recording = ArrayRecording(talk.audio, RATE, "")
    return analyse(recording, measure(recording), labels, samples, settings, no_progress).conversation


def stem_shares(activity: Activity, powers: Real) -> Real:
    """(stems, talkers): how much of each talker's sound this activity would send to each stem."""
    gains = activity.alone.astype(np.float32) + activity.idle + OVERLAP_SHARE * activity.shared
    return gains @ powers.T / powers.sum(axis=1)


def _first_seconds(speaking: Flags, seconds: float) -> list[Turn]:
    """Labels on so many seconds that each talker has alone, or on half of them if that is less."""
    labels = []
    for talker, alone in enumerate(speaking & (speaking.sum(axis=0) == 1)):
        marked = alone & (alone.cumsum() <= min(seconds * FRAME_RATE, alone.sum() / 2))
        labels += [Turn(start, end, f"voice-{talker}") for start, end in spans(marked)]
    return labels


def _examples(role: str, job: Job) -> dict[str, list[Example]]:
    make = partial(judged, Casting(job.corpora[role].voices), job.corpora[role])
    scenes = gather(make, job.scaled(SCENES[role]), job.work / f"judged-{role}")
    return {name: [each for scene in scenes for each in getattr(scene, name)] for name in Judged._fields}


def fit(job: Job) -> str:
    examples, held_out = _examples("calibrate", job), _examples("test", job)
    networks = {name: fit_perceptron(name, examples[name], job, PRECISIONS[name]) for name in examples}
    figures = (calibration(network, held_out[name]) for name, network in networks.items())
    return "on held-out talkers, a result is {}; a turn is {}; and its talker alone {}".format(*figures)
