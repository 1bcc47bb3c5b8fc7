"""Simulated conversations as diarization first hears them, and the judging of what it makes of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from cmfsep.arrays import Real
from cmfsep.audio.recording import ArrayRecording
from cmfsep.diarization.clustering import Labels
from cmfsep.diarization.embedding import Segments
from cmfsep.diarization.enrolled import Channel, Sample
from cmfsep.diarization.excerpt import Excerpt
from cmfsep.diarization.frames import Frames
from cmfsep.diarization.scanning import scan
from cmfsep.system.threads import Threads
from fitting.corpus import RATE, Corpus
from fitting.examples import gather
from fitting.job import Job
from fitting.simulation.casting import Casting
from fitting.simulation.conversations import Person, conversation

SCENES = {"calibrate": 900, "test": 100}  # by the role of their talkers
OWN_SHARE = 0.85  # of each talker's sound must be in their own stem, for a result to be right.


@dataclass(frozen=True)
class Scene:
    """heard: (segments, talkers), how much of each talker is in each segment, by amplitude.

    trials: the statistics of a sample against one of the talkers, and whether it is theirs.
    """

    segments: Segments
    heard: Real
    trials: list[tuple[Real, bool]]

    @property
    def no_anchors(self) -> Real:
        return self.heard[:, :0]

    def by_cluster(self, labels: Labels) -> Real:
        """(clusters, talkers): the share of each talker that is in each cluster."""
        return np.eye(labels.max() + 1)[labels].T @ self.heard / (self.heard.sum(axis=0) + 1e-9)


def is_right(shares: Real) -> bool:
    """shares: (stems, talkers), how much of each talker is in each stem."""
    stems, talkers = shares.shape
    return stems == talkers and bool(shares[linear_sum_assignment(shares, maximize=True)].min() >= OWN_SHARE)


def scenes_of(role: str, job: Job) -> list[Scene]:
    corpus = job.corpora[role]
    make = partial(_scene, Casting(corpus.voices), corpus)
    return gather(make, job.scaled(SCENES[role], least=6), job.work / f"scenes-{role}")


def _scene(casting: Casting, corpus: Corpus, random: Generator) -> Iterator[Scene]:
    talk, threads = conversation(casting, corpus, random), Threads(1)
    scanned = scan(ArrayRecording(talk.audio, RATE, ""), threads)
    segments = scanned.segments
    if len(segments) < 4:
        return
    # An overlap is split after diarization, so it is nobody's here.
    alone = np.sqrt(talk.powers) * (talk.powers > 0.8 * talk.powers.sum(axis=0))
    heard = segments.means(alone.T) * segments.seconds[:, None]

    frames = Frames.of(talk.audio)
    speech = frames.loud & (scanned.voices[:, 0] < 0.5)
    channel = Channel.of(Excerpt(talk.audio, frames, np.arange(len(frames)), speech))
    owners = heard.argmax(axis=1)
    present = np.unique(owners)
    trials = []
    for person in talk.people[0], Person.draw(casting.like(talk.people[0].name, random), random):
        sample = Sample.of(person.sample(corpus, random), RATE)
        if len(sample.spans):
            rows = sample.statistics([segments[owners == talker] for talker in present], channel)
            for row, talker in zip(rows, (talk.people[n] for n in present), strict=True):
                # The same voice at another speed is neither the same person nor a stranger.
                if talker is person or talker.name != person.name:
                    trials.append((row, talker is person))
    yield Scene(segments, heard, trials)
