"""Speaker diarization: from audio and hints to each talker's activity. `diarize` is the one way in.

detect speech and embed → cluster and count → identify → resegment → assess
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
from cmfsep.diarization.anchors import Anchors
from cmfsep.diarization.classifier import Classifier
from cmfsep.diarization.confidence import Evidence
from cmfsep.diarization.counting import BRIEFEST_SECONDS, Count, count_talkers
from cmfsep.diarization.detection import solo_fraction
from cmfsep.diarization.embedding import Segments
from cmfsep.diarization.enrolled import Channel, Sample
from cmfsep.diarization.excerpt import Excerpt, take_excerpt
from cmfsep.diarization.frames import RATE, STFT, count_frames
from cmfsep.diarization.label_prior import LabelPrior
from cmfsep.diarization.naming import Match, identify
from cmfsep.diarization.repeats import Sounds
from cmfsep.diarization.resegmentation import Resegmenter, first_solos
from cmfsep.diarization.scanning import Scan, scan
from cmfsep.diarization.talkers import Talkers
from cmfsep.dsp.statistics import Downmix, Statistics
from cmfsep.errors import CmfsepError
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.system.threads import Threads
from cmfsep.turns import Turn

# By effort, the classifier learns two talkers from so many seconds of the recording.
EXCERPT_SECONDS = {"fast": 240, "normal": 480, "best": 600}
# It takes so many steps over that. With 200, real calls came out no better.
CLASSIFIER_STEPS = 120
# However many talkers there are, the excerpt is no longer than this, which bounds the memory.
MAX_EXCERPT_SECONDS = 720
# A shorter turn than this is a stray frame or two, and does not count as a talker's first appearance.
APPEARANCE_SECONDS = 0.25
# Factorised bases are matched to a cluster by fitting at most this many of its frames.
FIT_FRAMES = 384
# With this, factorised bases give their name to one of two voices if they explain 60% of its power.
FIT_SHARPNESS = 8


@dataclass(frozen=True)
class Hints:
    """samples: by name; None for factorised bases, which keep no audio.

    least, most: talkers in all. strangers: how many of them may have no sample and no label.
    expected: whether the samples' owners were said to be there.
    least_solo_fraction: under which no turns are sought, unless there are labels.
    fit: from spectra to each sample's power in each frame.
    """

    labels: Sequence[Turn]
    samples: Mapping[str, Sample | None]
    least: int
    most: int
    strangers: int
    expected: bool
    least_solo_fraction: float
    fit: Callable[[Complex], Real]


@dataclass(frozen=True)
class Conversation:
    """names: of those who speak, or None for the unenrolled, who come last and in order of appearance.

    solos: each one's audio alone, at RATE. matches: by the name of the sample.
    divisible: the talker who is the likeliest to be two people, if any can be.
    """

    names: list[str | None]
    evidence: Evidence = field(repr=False)
    solos: list[Real] = field(repr=False)
    matches: dict[str, Match]
    divisible: int | None
    reverberant: bool

    @property
    def activity(self) -> Activity:
        return self.evidence.activity


class Diarization(NamedTuple):
    """spoken: whether there is speech enough for a talker. talk: None if there is not, or nobody is alone."""

    solo_fraction: float
    spoken: bool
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
        solos, seconds = solo_fraction(heard.voices), heard.segments.seconds.sum()
        # A word or two is a talker in a brief clip, but in a piece of music it is the detector's mistake.
        spoken = bool(seconds > min(BRIEFEST_SECONDS, 0.1 * recording.length / recording.rate))
        if (hints.labels and seconds) or (spoken and solos > hints.least_solo_fraction):
            talk = _diarize_conversation(downmix, heard, hints, effort, threads, part_of(progress, 0.25, 1))
    return Diarization(solos, spoken, talk)


def _diarize_conversation(
    downmix: Downmix, heard: Scan, hints: Hints, effort: str, threads: Threads, progress: Progress
) -> Conversation:
    length = len(heard.voices)
    anchors = Anchors.of(hints.labels, heard.segments, length)
    if not (anchors.heard or hints.strangers or hints.samples.keys() - anchors.unheard):
        raise CmfsepError(f"{downmix.name}: has speech, but none under any label; check the labels' times")
    sounds = Sounds.of(heard.segments, labelled=np.asarray(anchors.cover.any(axis=1)))
    least, most = (max(bound - len(anchors.unheard), 1) for bound in (hints.least, hints.most))
    count = count_talkers(sounds.unique, anchors.cover[sounds.first], least, most)

    # More talkers need more audio and more steps of learning, though not in proportion.
    crowd = (max(len(count.chosen), 2) / 2) ** 0.5
    clusters = count.chosen.labels[sounds.index]
    seconds = min(EXCERPT_SECONDS[effort] * crowd, MAX_EXCERPT_SECONDS)
    turns = [*heard.segments.turns(clusters), *hints.labels]
    excerpt = take_excerpt(downmix, heard.voices, seconds, turns, part_of(progress, 0, 0.1))

    covered = heard.segments.cover(clusters, len(count.chosen), length)[:, excerpt.places]
    ratios = _match_samples(sounds.unique, count, covered, excerpt, hints)
    naming = identify(count.chosen, anchors.heard, ratios, hints.strangers, expected=hints.expected)
    talkers = Talkers.of(naming, anchors.unheard, count, sounds, length)

    solo = first_solos(talkers.clustered, [anchors.alone.get(name or "") for name in talkers.names], excerpt)
    activity, reliability = Activity.of_speech(heard.voices), 1.0
    if len(talkers.names) > 1:
        prior = LabelPrior.of(talkers.names, hints.labels, length)
        resegmenter = Resegmenter(Classifier(excerpt, solo), heard.voices, talkers, prior)
        steps = round(CLASSIFIER_STEPS * crowd)
        solo = resegmenter.learn(excerpt, solo, steps, threads, part_of(progress, 0.1, 0.7))
        activity = resegmenter.decode(downmix, threads, part_of(progress, 0.7, 1))
        reliability = float(resegmenter.classifier.reliability)

    groups = _final_talkers(talkers, activity, hints.least)
    final = {talker: n for n, group in enumerate(groups) for talker in group}
    return Conversation(
        names=[talkers.names[group[0]] for group in groups],
        evidence=_evidence(talkers, groups, activity, reliability, hints),
        solos=[excerpt.cut(solo[group[0]]) for group in groups],
        matches={name: match._replace(talker=final[match.talker]) for name, match in naming.matches.items()},
        divisible=None if talkers.divisible is None else final[talkers.divisible],
        reverberant=excerpt.reverberant,
    )


def _evidence(
    talkers: Talkers, groups: list[list[int]], activity: Activity, reliability: float, hints: Hints
) -> Evidence:
    """groups: as `_final_talkers` gives them."""
    leaders = [group[0] for group in groups]
    return Evidence(
        activity=activity.merged(groups),
        distinctness=talkers.distinctness[np.ix_(leaders, leaders)],
        rival=talkers.rival,
        clustered=np.stack([talkers.clustered[group].any(axis=0) for group in groups]),
        margins=np.stack([talkers.margins[group].max(axis=0) for group in groups]),
        reliability=reliability,
        counted=hints.least == hints.most,
        labelled=bool(hints.labels),
    )


def _match_samples(
    segments: Segments, count: Count, covered: Flags, excerpt: Excerpt, hints: Hints
) -> dict[str, Real]:
    """For each sample whose name has no label, each cluster's log-likelihood ratio of being its owner.

    covered: each cluster's frames of the excerpt.
    """
    labelled = {turn.name for turn in hints.labels}
    ratios = np.zeros((len(hints.samples), len(covered)), np.float32)
    if None in hints.samples.values():
        # Factorised bases keep no audio to embed, so they can only be ranked, by how well they fit.
        for cluster, frames in enumerate(map(np.flatnonzero, covered)):
            if len(frames):
                some = frames[:: -(-len(frames) // FIT_FRAMES)]
                powers = hints.fit(STFT.analyse(excerpt.audio, frames=some)).sum(axis=1)
                ratios[:, cluster] = FIT_SHARPNESS * np.log(len(powers) * shares(powers))[: len(ratios)]
    if any(hints.samples.values()) and excerpt.speech.any():
        channel, present = Channel.of(excerpt), np.unique(count.chosen.labels)
        voices = [segments[count.chosen.labels == cluster] for cluster in present]
        for row, (name, sample) in zip(ratios, hints.samples.items(), strict=True):
            if sample and name not in labelled:
                row[present] = sample.matches(voices, channel)
    return {name: row for name, row in zip(hints.samples, ratios, strict=True) if name not in labelled}


def _final_talkers(talkers: Talkers, activity: Activity, least: int) -> list[list[int]]:
    """Each group is a talker, and then any who were left too brief to be one and are most like them.

    Talkers with names come first, and then the others as they appear.
    """
    groups = {talker: [talker] for talker in range(len(talkers.names))}
    seconds = [sum(end - start for start, end in own) for own in activity.turns]
    for talker in sorted(groups, key=lambda talker: seconds[talker]):
        if seconds[talker] < BRIEFEST_SECONDS and talkers.names[talker] is None and len(groups) > least:
            own = groups.pop(talker)
            nearest = min(groups, key=lambda other: talkers.distinctness[talker, other])
            groups[nearest] += own
            seconds[nearest] += seconds[talker]

    def appearance(talker: int) -> float:
        starts = (start for start, end in activity.turns[talker] if end - start > APPEARANCE_SECONDS)
        return -1 if talkers.names[talker] else min(starts, default=np.inf)

    return [groups[talker] for talker in sorted(groups, key=appearance)]


def labelled_audio(recording: Recording, statistics: Statistics, labels: Sequence[Turn]) -> Real:
    """What the labels cover, end to end at RATE."""
    downmix = Downmix(recording, statistics, RATE)
    marked = LabelPrior([[turn[:2] for turn in labels]], count_frames(downmix)).depth[0] > 0
    excerpt = take_excerpt(
        downmix, np.ones((len(marked), 3), np.float16), EXCERPT_SECONDS["fast"], labels, no_progress
    )
    return excerpt.cut(marked[excerpt.places])
