"""Fit the two scores of speaker verification. docs/fitting.md has the method.

The examples come from conversations of talkers whom the speaker network has never heard: the clusters that
cmfsep itself proposes, and samples of those talkers and of like ones, through other channels.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

from cmfsep.diarization.clustering import Clusterer
from cmfsep.diarization.verification import pair_statistics
from fitting.job import Job
from fitting.perceptron import Example, calibration, fit_perceptron
from fitting.scenes import Scene, scenes_of

SURPLUS = 2  # Partitions are proposed with up to so many more clusters than there are talkers.
RANKS = 4  # of the likeliest partitions of each size


def pairs(scenes: Sequence[Scene]) -> Iterator[Example]:
    """Whether two clusters are different people. A partition with many pairs counts no more for them."""
    for scene in scenes:
        clusterer = Clusterer.by_voice(scene.segments, scene.no_anchors)
        partitions = [clusterer.first()]
        while partitions and partitions[0].count < scene.heard.shape[1] + SURPLUS:
            partitions = clusterer.with_one_more(partitions[0])[:RANKS]
            for rank, partition in enumerate(partitions, start=1):
                statistics = pair_statistics(scene.segments, partition.labels, partition.count)
                clusters = range(partition.count)
                who = [scene.heard[partition.labels == n].sum(axis=0).argmax() for n in clusters]
                for a, b in combinations(clusters, 2):
                    yield Example(statistics[a, b], who[a] != who[b], 1 / partition.count / rank)


def matches(scenes: Sequence[Scene]) -> list[Example]:
    """Whether a talker is a sample's owner. Owners weigh as much as strangers, so log-odds are a ratio."""
    trials = [trial for scene in scenes for trial in scene.trials]
    owners = sum(is_owner for _, is_owner in trials)
    return [
        Example(statistics, is_owner, 1 / (owners if is_owner else len(trials) - owners))
        for statistics, is_owner in trials
    ]


def fit(job: Job) -> str:
    scenes, held_out = scenes_of("calibrate", job), scenes_of("test", job)
    verification = fit_perceptron("verification", list(pairs(scenes)), job)
    matching = fit_perceptron("matching", matches(scenes), job)
    return (
        f'on held-out talkers, "different people" is {calibration(verification, list(pairs(held_out)))}; '
        f'"the sample\'s owner" is {calibration(matching, matches(held_out))}'
    )
