"""Set the constants of clustering, counting and resegmentation, on simulated conversations.

Each constant in turn is tried at a few values, with the others as they are. This prints the best, which then
go into the source. The verification and the confidence must be fitted again after a change.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from cmfsep.arrays import Flags
from cmfsep.diarization import clustering, counting, frames, resegmentation
from cmfsep.diarization.resegmentation import Cues
from fitting.confidence import diarized
from fitting.corpus import Corpus
from fitting.examples import gather
from fitting.job import Job
from fitting.scenes import Scene, is_right, scenes_of
from fitting.simulation.casting import Casting
from fitting.simulation.conversations import conversation

CLUSTERED_SCENES = 450
RESEGMENTED_SCENES = 160
CLEAR_GAIN = 0.02  # A value must lower the error by this share of it, or the constant stays as it is.

CLUSTERING = {
    "VOICE_WEIGHT": (0.4, 0.7, 1.2),
    "COLOUR_WEIGHT": (0, 0.1, 0.17, 0.3),
    "SHARPNESS_NATS": (45, 90, 180),
    "SWITCH_NATS": (5, 8, 12),
}
COUNTING = {"DISTINCT": (0.6, 1.2, 1.8), "MORE_DISTINCT": (1, 1.65, 2.3)}
RESEGMENTATION = {
    "CLASSIFIER_WEIGHT": (0.4, 0.6, 0.85, 1.2),
    "SILENCE_WEIGHT": (0, 0.2, 0.45, 0.7),
    "SPEECH_WEIGHT": (0.25, 0.45, 0.7),
    "SECOND_VOICE_WEIGHT": (0.15, 0.3, 0.5, 0.7),
    "OVERLAP_NATS": (0, 0.2, 0.5),
    "CLUSTER_NATS": (0.3, 0.6, 0.9, 1.3),
    "SURE_MARGIN_NATS": (3, 10, 30),
    "SCARCE_NATS": (0, 0.3, 0.6, 0.9),
}


class Resegmented(NamedTuple):
    """speaking: (talkers, frames), the truth."""

    cues: Cues
    speaking: Flags


def search(module: ModuleType, grid: dict[str, Sequence[float]], error: Callable[[], float]) -> Iterator[str]:
    """Leave each of the module's constants at its best value, and yield a line about it."""
    least = error()
    for name, values in grid.items():
        errors = {getattr(module, name): least}
        for value in set(values) - errors.keys():
            with patch.object(module, name, value):
                errors[value] = error()
        best = min(errors, key=errors.get)
        if errors[best] < (1 - CLEAR_GAIN) * least:
            least = errors[best]
            setattr(module, name, best)
        tried = ", ".join(f"{value:g} gives {errors[value]:.2%}" for value in sorted(errors))
        yield f"{name} = {getattr(module, name):g} ({tried})"


def misplaced_speech(scenes: Sequence[Scene]) -> float:
    """The mean share of a talker that is outside their cluster, given the count."""
    shares = []
    for scene in scenes:
        clusterer = clustering.Clusterer.by_voice(scene.segments, scene.no_anchors)
        partition = clusterer.first()
        for _ in range(scene.heard.shape[1] - 1):
            partition = next(iter(clusterer.with_one_more(partition)), partition)
        table = scene.by_cluster(partition.labels)
        shares.append(table[linear_sum_assignment(table, maximize=True)].sum() / table.shape[1])
    return 1 - float(np.mean(shares))


def wrong_results(scenes: Sequence[Scene]) -> float:
    """With no hint."""
    found = (counting.count_talkers(scene.segments, scene.no_anchors, 1, 16).chosen for scene in scenes)
    shares = (scene.by_cluster(clusters.labels) for scene, clusters in zip(scenes, found, strict=True))
    return 1 - float(np.mean([is_right(table) for table in shares]))


def diarisation_error(scenes: Sequence[Resegmented]) -> float:
    """The mean of each scene's, frame by frame."""
    errors = []
    for cues, truth in scenes:
        found = (cues.hmm.decode(cues.evidence()) @ cues.hmm.speaking).T > 0.5
        agreement = found.astype(np.float32) @ truth.T
        right = agreement[linear_sum_assignment(agreement, maximize=True)].sum()
        errors.append((np.maximum(found.sum(axis=0), truth.sum(axis=0)).sum() - right) / truth.sum())
    return float(np.mean(errors))


def resegmented(casting: Casting, corpus: Corpus, random: Generator) -> Iterator[Resegmented]:
    """The cues from which cmfsep decodes a conversation of several people, given their number."""
    talk = conversation(casting, corpus, random)
    while len(talk.people) == 1:
        talk = conversation(casting, corpus, random)
    with (
        patch.object(frames, "CHUNK_FRAMES", talk.powers.shape[1]),
        patch.object(Cues, "evidence", autospec=True, side_effect=Cues.evidence) as spy,
    ):
        diarized(talk, len(talk.people), [])
    if spy.called:
        yield Resegmented(spy.call_args.args[0], talk.speaking)


def fit(job: Job) -> str:
    corpus, scenes = job.corpora["calibrate"], scenes_of("calibrate", job)[:CLUSTERED_SCENES]
    make = partial(resegmented, Casting(corpus.voices), corpus)
    decoded = gather(make, job.scaled(RESEGMENTED_SCENES), job.work / "resegmented")
    for module, grid, error in (
        (clustering, CLUSTERING, partial(misplaced_speech, scenes)),
        (counting, COUNTING, partial(wrong_results, scenes)),
        (resegmentation, RESEGMENTATION, partial(diarisation_error, decoded)),
    ):
        for line in search(module, grid, error):
            print(f"{module.__name__}.{line}", flush=True)
    wrong = wrong_results(scenes_of("test", job))
    return f"with these, {wrong:.0%} of held-out conversations are clustered wrongly"
