"""Speaker diarization: from audio and hints to each talker's activity. `diarize` is the one way in.

detect speech and embed → cluster and count → identify → resegment
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cmfsep.arrays import Complex, Flags, Real, shares
from cmfsep.audio.keeping import KeptAudio
from cmfsep.audio.recording import Recording
from cmfsep.diarization.activity import Activity
from cmfsep.diarization.classifier import Classifier
from cmfsep.diarization.counting import Clusters, count_talkers
from cmfsep.diarization.embedding import Scan, Segments, scan
from cmfsep.diarization.enrolled import Sample
from cmfsep.diarization.excerpt import Excerpt, take_excerpt
from cmfsep.diarization.frames import FRAME_RATE, RATE, STFT, count_frames
from cmfsep.diarization.label_prior import LabelPrior
from cmfsep.diarization.naming import identify
from cmfsep.diarization.repeats import first_heard
from cmfsep.diarization.resegmentation import Resegmenter
from cmfsep.diarization.verification import pairwise_distinctness
from cmfsep.dsp.smoothing import dilate, erode
from cmfsep.dsp.statistics import Downmix, Statistics
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.system.threads import Threads
from cmfsep.turns import Turn

# By effort: the seconds of a recording that are learned from, and the steps of learning, for two talkers.
SECONDS = {"fast": 240, "normal": 480, "best": 600}
STEPS = {"fast": 120, "normal": 200, "best": 500}
MOST_SECONDS = 1200
SHIFTS, SCARCE = (0.96, 1.04), 100  # other pitches for the classifier, with fewer seconds than this a talker
APPEARANCE = 0.25  # seconds. A stray frame or two is no first appearance.
FIT_FRAMES = 384  # of a cluster, that are fitted with factorised bases
MARGIN = 3  # frames of a solo that are kept clear of another talker


@dataclass(frozen=True)
class Hints:
    """samples: by name; None for factorised bases, which keep no audio.

    least, most: talkers in all. room: how many of them may be unenrolled.
    presence: the prior log-odds that a sample's owner is there.
    lone: the `Scan.lone` under which no turns are sought, unless there are labels.
    fit: from spectra to each sample's power in each frame.
    """

    labels: Sequence[Turn]
    samples: Mapping[str, Sample | None]
    least: int
    most: int
    room: int
    presence: float
    lone: float
    fit: Callable[[Complex], Real]


@dataclass(frozen=True)
class Conversation:
    """names: of those who speak, or None for the unenrolled, who come last and in order of appearance.

    solos: each one's audio alone, at RATE. distinctness: (talkers, talkers), the log-odds of two people.
    matches: each one's log-odds of being their sample's owner. surplus: voices that had no talker to go to.
    """

    names: list[str | None]
    activity: Activity
    solos: list[Real] = field(repr=False)
    distinctness: Real
    matches: list[float]
    surplus: int
    reverberant: bool


class Diarization(NamedTuple):
    """lone: the share of the speech in which one person is clearly alone. talk: None if nobody is."""

    lone: float
    speech: Activity
    talk: Conversation | None


def diarize(
    recording: Recording,
    statistics: Statistics,
    hints: Hints,
    effort: str,
    threads: Threads,
    progress: Progress,
) -> Diarization:
    with closing(KeptAudio(on_disk=recording.rate != RATE)) as kept:
        downmix = Downmix(recording, statistics, RATE, sides=True, kept=kept)
        heard, talk = scan(downmix, threads, part_of(progress, 0, 0.25)), None
        if len(heard.segments) and (heard.lone > hints.lone or hints.labels):
            talk = _converse(downmix, heard, hints, effort, threads, part_of(progress, 0.25, 1))
    return Diarization(heard.lone, Activity.of_speech(heard.voices), talk)


def _converse(
    downmix: Downmix, heard: Scan, hints: Hints, effort: str, threads: Threads, progress: Progress
) -> Conversation:
    segments, length = heard.segments, len(heard.voices)
    labelled = list(dict.fromkeys(turn.name for turn in hints.labels))
    marked = _prior(labelled, hints.labels, length).depth > 0
    alone = marked & (marked.sum(axis=0) == 1)
    anchors = segments.means((alone + np.float32(0.1) * marked).T)
    # A label on no speech has no cluster, and is learned from its own frames alone.
    order = np.argsort(unheard := anchors.max(axis=0) < 0.1, kind="stable")
    labelled, alone, labels = [labelled[n] for n in order], alone[order], len(order) - int(unheard.sum())
    bounds = (max(bound - len(labelled) + labels, 1) for bound in (hints.least, hints.most))
    # Each sound is clustered once, unless a label is on its repeat.
    first = np.where(anchors.any(axis=1), np.arange(len(segments)), first_heard(segments))
    kept, original = np.unique(first, return_inverse=True)
    fresh = segments[kept]
    clusters, voices = count_talkers(fresh, anchors[kept][:, order[:labels]], *bounds)

    crowd = (max(len(clusters.seconds), 2) / 2) ** 0.5
    times = (segments.spans / FRAME_RATE).tolist()
    clustered = clusters.owners[original]
    turns = [Turn(start, end, str(n)) for (start, end), n in zip(times, clustered, strict=True)]
    seconds = min(SECONDS[effort] * crowd, MOST_SECONDS)
    excerpt = take_excerpt(downmix, heard.voices, seconds, [*turns, *hints.labels], part_of(progress, 0, 0.1))
    sampled = [name for name in hints.samples if name not in labelled]
    covered = segments.cover(clustered, len(clusters.seconds), length)[:, excerpt.places]
    matches = _matches(fresh, clusters, covered, excerpt, hints)
    matches = matches[:, [[*hints.samples].index(n) for n in sampled]]
    found = np.array(identify(clusters, matches, labels, hints.room, hints.least, hints.presence))
    talkers, owners = np.unique(np.r_[np.arange(labels), found[clusters.owners]], return_inverse=True)
    owners, everyone = owners[labels:], [*labelled[:labels], *sampled]
    names = [*(everyone[n] if n < len(everyone) else None for n in talkers), *labelled[labels:]]

    likely = segments.cover(owners[original], len(names), length)
    solo = erode(likely | (dilate(likely, 2) & ~dilate(likely.any(axis=0) & ~likely, MARGIN + 2)), 1)
    solo &= ~dilate(likely.any(axis=0) & ~likely, MARGIN)
    for name, own in zip(labelled, alone, strict=True):
        row = names.index(name)
        solo[:, own] &= (np.arange(len(names)) == row)[:, None]
        if not solo[row, excerpt.places].any():
            solo[row] = likely[row] = own
    solo = np.where(solo[:, excerpt.places].any(axis=1, keepdims=True), solo, likely)[:, excerpt.places]
    activity = Activity.of_speech(heard.voices)
    if len(names) > 1:
        shifts = SHIFTS if len(excerpt.audio) < SCARCE * RATE * len(names) else ()
        examples = [sample.speech if (sample := hints.samples.get(name or "")) else None for name in names]
        classifier = Classifier(excerpt, excerpt.variants(shifts, threads), solo, examples)
        resegmenter = Resegmenter(classifier, heard.voices, likely, _prior(names, hints.labels, length))
        solo = resegmenter.learn(
            excerpt, solo, round(STEPS[effort] * crowd), threads, part_of(progress, 0.1, 0.7)
        )
        activity = resegmenter.decode(downmix, threads, part_of(progress, 0.7, 1))

    firsts = [min((a for a, b in own if b - a > APPEARANCE), default=np.inf) for own in activity.turns()]
    rows = sorted(range(len(names)), key=lambda n: firsts[n] if names[n] is None else -1)
    scores = pairwise_distinctness(fresh, owners, len(talkers))
    scores = np.pad(scores, (0, len(names) - len(talkers)), constant_values=np.inf)
    likeness = [
        matches[found == talkers[n], sampled.index(name)].max() if name in sampled else np.inf
        for n, name in enumerate(names)
    ]
    return Conversation(
        names=[names[n] for n in rows],
        activity=activity.of_talkers(rows),
        solos=[excerpt.cut(solo[n]) for n in rows],
        distinctness=scores[np.ix_(rows, rows)],
        matches=[likeness[n] for n in rows],
        surplus=max(max(voices, clusters.substantial) - len(talkers), 0),
        reverberant=excerpt.reverberant,
    )


def labelled_audio(recording: Recording, statistics: Statistics, labels: Sequence[Turn]) -> Real:
    """What the labels cover, end to end at RATE."""
    downmix = Downmix(recording, statistics, RATE)
    marked = LabelPrior([[turn[:2] for turn in labels]], count_frames(downmix)).depth[0] > 0
    excerpt = take_excerpt(
        downmix, np.ones((len(marked), 3), np.float16), SECONDS["fast"], labels, no_progress
    )
    return excerpt.cut(marked[excerpt.places])


def _prior(names: Sequence[str | None], labels: Sequence[Turn], length: int) -> LabelPrior:
    return LabelPrior([[turn[:2] for turn in labels if turn.name == name] for name in names], length)


def _matches(segments: Segments, clusters: Clusters, covered: Flags, excerpt: Excerpt, hints: Hints) -> Real:
    """(clusters, samples): the log-odds of one voice. Factorised bases can only be ranked, by their fit.

    covered: each cluster's frames of the excerpt.
    """
    matches = np.zeros((len(covered), len(hints.samples)), np.float32)
    for n, own in enumerate(map(np.flatnonzero, covered)):
        if None in hints.samples.values() and len(own):
            powers = hints.fit(STFT.analyse(excerpt.audio, frames=own[:: -(-len(own) // FIT_FRAMES)]))
            matches[n] = 4 * np.log(len(powers) * shares(powers.sum(axis=1)))[: len(hints.samples)]
    voices = [segments[clusters.owners == n] for n in np.unique(clusters.owners)]
    for j, sample in enumerate(hints.samples.values()):
        if sample and excerpt.speech.any():
            matches[np.unique(clusters.owners), j] = sample.matches(voices, excerpt)
    return matches
