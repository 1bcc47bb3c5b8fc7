"""Speaker diarization: from audio and hints to each talker's activity. `diarize` is the one way in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from cmfsep.arrays import Complex, Real
from cmfsep.audio.recording import Recording
from cmfsep.bases.stored import Bases
from cmfsep.diarization.activity import Activity
from cmfsep.diarization.affinity import link
from cmfsep.diarization.classifier import Classifier
from cmfsep.diarization.constrained import SAME, Clusters, Hints, cluster_with_hints
from cmfsep.diarization.excerpt import Sample, count_frames, decode, take_sample
from cmfsep.diarization.frames import RATE, STFT, Frames
from cmfsep.diarization.label_prior import LabelPrior
from cmfsep.diarization.resegmentation import Resegmenter
from cmfsep.diarization.stationarity import goes_on
from cmfsep.dsp.statistics import Downmix, Statistics
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.system.threads import Threads
from cmfsep.turns import Turn

# By effort: the seconds of a recording that are learned from, and the steps of learning, for two talkers.
SAMPLE_SECONDS = {"fast": 240, "normal": 480, "best": 960}
STEPS = {"fast": 120, "normal": 200, "best": 500}
SHIFTS = (0.96, 1.04)  # other pitches that the classifier hears,
SCARCE = 100  # if the sample has fewer seconds than this for each talker
MOST_SECONDS = 1200
APPEARANCE = 0.25  # seconds. A minority frame or two is no first appearance.
FIT_FRAMES = 384  # that are fitted at once
EXAMPLE_SECONDS = 30  # of a talker's training audio that the classifier hears


@dataclass(frozen=True)
class Known:
    """names: of all talkers. samples: some talkers' bases, by name.

    fit: from spectra to the power of each of those in them, and last of other voices: (samples + 1, frames).
    """

    names: list[str]
    labels: Sequence[Turn]
    samples: Mapping[str, Bases]
    fit: Callable[[Complex], Real]


@dataclass(frozen=True)
class Conversation:
    """names: of the talkers who were found, as the activity has them. solos: their audio alone, at RATE.

    steady: the sources with bases that take no turns. silent: the others that say nothing.
    """

    names: list[str]
    activity: Activity
    solos: list[Real]
    steady: list[str]
    silent: list[str]
    alike: list[tuple[str, str]]
    doubtful: bool  # whether any of them may be no voice of their own
    overlap: float  # the share of the speech in which two talk at once
    reverberant: bool


def diarize(
    recording: Recording,
    statistics: Statistics,
    known: Known,
    effort: str,
    threads: Threads,
    progress: Progress,
) -> Conversation | None:
    """None if nobody speaks, or the sources take no turns. Unenrolled talkers are named as they appear."""
    names, labels, bases = known.names, known.labels, known.samples
    downmix = Downmix(recording, statistics, RATE, sides=True)
    crowd = (len(names) / 2) ** 0.5
    seconds = min(SAMPLE_SECONDS[effort] * crowd, MOST_SECONDS)
    sample = take_sample(downmix, seconds, labels, part_of(progress, 0, 0.25))
    frames, labelled = sample.frames, {turn.name for turn in labels}

    spans = [[turn[:2] for turn in labels if turn.name == name] for name in names]
    marked, powers = (
        LabelPrior(spans, count_frames(downmix)).marked(sample.places),
        _coarse_fit(sample, known),
    )
    guess = _cast(sample, Hints(marked, powers[:-1], powers[-1]), threads)
    examples = [_example(bases.get(name), frames) for name in names]
    unenrolled = [name for name in names if name not in bases and name not in labelled]
    # A count says that all are talkers. Without one, bases may be a noise's.
    lasting = goes_on(powers, guess.solo) & (not unenrolled)
    heard = [bool(example or solo.any()) for example, solo in zip(examples, guess.solo, strict=True)]
    steady = [
        name
        for j, name in enumerate(names)
        if name in bases.keys() - labelled and (lasting[j] or not heard[j])
    ]
    found = [j for j, name in enumerate(names) if heard[j] and name not in steady]
    if not guess.solo[found].any() or (len(steady) == len(names) - 1 and names[found[0]] in bases):
        return None
    shifts = SHIFTS if len(sample.audio) < SCARCE * RATE * len(found) else ()
    resegmenter = Resegmenter(
        Classifier(
            frames, sample.places, sample.variants(shifts), guess.solo[found], [examples[j] for j in found]
        ),
        frames,
        sample.places,
        guess.solo[found],
        guess.likely[found],
        LabelPrior([spans[j] for j in found], count_frames(downmix)),
        round(STEPS[effort] * crowd),
        threads,
        part_of(progress, 0.3, 0.75),
    )
    activity = decode(downmix, resegmenter, part_of(progress, 0.75, 1))

    firsts = dict(zip(found, map(_first_appearance, activity.turns()), strict=True))
    names = _by_first_appearance(names, unenrolled, firsts)
    speaking = [j for j in found if firsts[j] < np.inf]
    alike = [
        pair
        for pair, score in guess.alike.items()
        if {*pair} <= {*speaking} and (score > SAME or resegmenter.confuses(*map(found.index, pair)))
    ]
    shared, single = (float(x.sum(dtype=np.float64)) for x in (activity.shared, activity.alone))
    return Conversation(
        names=[names[j] for j in found],
        activity=activity,
        solos=[sample.cut(solo) for solo in resegmenter.solo],
        steady=steady,
        silent=[name for j, name in enumerate(names) if j not in speaking and name not in steady],
        alike=[(names[a], names[b]) for a, b in alike],
        doubtful=bool(alike) or min(len(guess.voiced), len(speaking)) < len(names),
        overlap=shared / (shared + 2 * single + 1e-9),
        reverberant=frames.reverberant,
    )


def labelled_audio(recording: Recording, statistics: Statistics, labels: Sequence[Turn]) -> Real:
    """What the labels cover, end to end at RATE."""
    downmix = Downmix(recording, statistics, RATE)
    sample = take_sample(downmix, SAMPLE_SECONDS["fast"], labels, no_progress)
    return sample.cut(
        LabelPrior([[turn[:2] for turn in labels]], count_frames(downmix)).marked(sample.places)[0]
    )


def _cast(sample: Sample, hints: Hints, threads: Threads) -> Clusters:
    """By sound, and where that leaves a doubt, by position too."""
    graph = link(sample.frames, threads)
    guess = cluster_with_hints(graph, hints)
    if not sample.spatial or len(graph.blocks) < 2:
        return guess
    if guess.solo.any(axis=1).all() and (not guess.alike or sample.spatial.bear_out(graph, guess.solo)):
        return guess
    return cluster_with_hints(sample.spatial.tie(graph), hints)


def _coarse_fit(sample: Sample, known: Known) -> Real:
    """(names + 1, frames): each one's power in a quick fit with the bases, and last that of other voices."""
    powers, frames = (
        np.zeros((len(known.names) + 1, len(sample.frames)), np.float32),
        STFT.frames(sample.audio),
    )
    rows = [*map(known.names.index, known.samples), -1]
    for start in range(0, len(frames) * bool(known.samples), FIT_FRAMES):
        fitted = known.fit(STFT.transform(frames[start : start + FIT_FRAMES]))
        powers[rows[: len(fitted)], start : start + FIT_FRAMES] = fitted
    return powers


def _example(bases: Bases | None, frames: Frames) -> Frames | None:
    """The speech in a talker's training audio, as loud as the recording's."""
    if bases is None or not bases.audio.size or not frames.speech.any():
        return None
    example = Frames.of(soxr.resample(bases.audio[: EXAMPLE_SECONDS * bases.rate], bases.rate, RATE))
    if not example.speech.any():
        return None
    example = example[example.speech]
    gain = np.float32(10 ** ((np.median(frames.level[frames.speech]) - np.median(example.level)) / 20))
    return Frames(gain * example.low, gain**2 * example.high)


def _by_first_appearance(names: list[str], unenrolled: list[str], firsts: dict[int, float]) -> list[str]:
    """The names, with the unenrolled' handed out again in the order in which they first speak."""
    order = sorted(map(names.index, unenrolled), key=lambda j: firsts.get(j, np.inf))
    renamed = dict(zip(order, unenrolled, strict=True))
    return [renamed.get(j, name) for j, name in enumerate(names)]


def _first_appearance(turns: list[tuple[float, float]]) -> float:
    return min((start for start, end in turns if end - start > APPEARANCE), default=np.inf)
