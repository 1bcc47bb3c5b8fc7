"""Speaker counting: add a cluster for as long as all of them are still different people."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cmfsep.arrays import Real, norms, shares
from cmfsep.diarization.clustering import Clusterer, Labels, Partition, cluster_means
from cmfsep.diarization.embedding import Segments
from cmfsep.diarization.verification import distinctness
from cmfsep.dsp.smoothing import runs

# fitting/tuning.py sets the next two, on simulated conversations.
# Two clusters are two talkers if their log-odds of being different people are above this.
DISTINCT = 1.2
# Among three or more, each pair needs this, as some of the many pairs and guesses would pass by chance.
MORE_DISTINCT = 1.65

# Under these log-odds, one chance in fifty, two clusters are one voice whatever the user counted.
SAME_LOG_ODDS = -4.0
# Less speech than this is a laugh or an aside more often than it is another person.
BRIEFEST_SECONDS = 2.0
# So many counts must fail in a row before the search ends, as a cluster may hold several people.
PATIENCE = 2
# Two seats' squared distance is this many times the spread within one. A head that moves gives up to 4.
SEATS_APART = 5.5


def needed_distinctness(talkers: int) -> float:
    return DISTINCT if talkers <= 2 else MORE_DISTINCT


@dataclass(frozen=True)
class Clusters:
    """distinctness: (clusters, clusters). seconds: each one's speech. labelled: how many come from labels."""

    partition: Partition
    distinctness: Real
    seconds: Real
    labelled: int

    def __len__(self) -> int:
        return len(self.seconds)

    @property
    def labels(self) -> Labels:
        return self.partition.labels

    @property
    def weakest(self) -> float:
        """The distinctness of the most alike pair. Two that the user labelled are known to differ."""
        return float(self.distinctness[self.labelled :].min(initial=np.inf))

    @property
    def plausibility(self) -> float:
        """`weakest`, or minus infinity if a cluster with no label is too brief to be a talker."""
        if len(self) > 1 and self.seconds[self.labelled :].min(initial=np.inf) < BRIEFEST_SECONDS:
            return -np.inf
        return self.weakest

    @property
    def distinct(self) -> bool:
        return self.plausibility > needed_distinctness(len(self))


class Count(NamedTuple):
    """rival: the most plausible clusters that are more than those chosen, if there are any."""

    chosen: Clusters
    rival: Clusters | None


def count_talkers(segments: Segments, anchors: Real, least: int, most: int) -> Count:
    """The best clusters within these bounds. anchors: as for `Clusterer`."""
    clusterer = Clusterer.by_voice(segments, anchors)
    path = list(_best_of_each_count(segments, clusterer, least, most + 1))
    chosen = [clusters for clusters in path if clusters.distinct][-1]
    if len(chosen) > most:
        # The path ends one past `most`.
        chosen = _without_announcer(segments, clusterer, chosen) or path[-2]
    elif len(chosen) < least:
        # The voices are split towards the user's count, unless a pair is surely one voice.
        allowed = [each for each in path if len(each) <= least and each.weakest > SAME_LOG_ODDS]
        chosen = max([chosen, *allowed], key=len)
        seats = _by_seat(segments, anchors, least)
        if seats and not _outweighs(chosen, seats):
            return Count(seats, None)
    more = [clusters for clusters in path if len(clusters) > len(chosen)]
    return Count(chosen, max(more, key=lambda clusters: clusters.plausibility, default=None))


def _best_of_each_count(
    segments: Segments, clusterer: Clusterer, least: int, most: int
) -> Iterator[Clusters]:
    """Up to `least` if there are segments enough, and then for as long as more may be distinct."""
    labelled, failures = clusterer.anchors.shape[1], 0
    best = judge(segments, clusterer.first(), labelled)
    yield best
    while len(best) < most and (len(best) <= least or failures < PATIENCE):
        partitions = clusterer.with_one_more(best.partition)
        if not partitions:
            return
        # Halving someone who says much gains more likelihood than finding someone who says little. So the
        # likeliest partition of distinct people is taken, or up to the user's count, of probable ones.
        judged = [judge(segments, partition, labelled) for partition in partitions]
        passing = (each for each in judged if (each.weakest > 0 if len(each) <= least else each.distinct))
        best = next(passing, judged[0])
        failures = 0 if best.distinct else failures + 1
        yield best


def _without_announcer(segments: Segments, clusterer: Clusterer, clusters: Clusters) -> Clusters | None:
    """If the one who says least speaks only once, it is they whom the user did not count."""
    briefest = clusters.labelled + int(clusters.seconds[clusters.labelled :].argmin())
    if len(runs(clusters.labels == briefest)) > 1:
        return None
    scores = clusterer.scores(clusters.partition.posteriors)
    others = np.delete(np.arange(len(clusters)), briefest)
    nearest = others[scores[clusters.labels == briefest][:, others].sum(axis=0).argmax()]
    labels = np.searchsorted(others, np.where(clusters.labels == briefest, nearest, clusters.labels))
    # It is not refined, or the odd voice could take a cluster back from two who are alike.
    partition = Partition(labels, -np.inf, np.eye(len(others), dtype=np.float32)[labels])
    return judge(segments, partition, clusters.labelled)


def judge(segments: Segments, partition: Partition, labelled: int) -> Clusters:
    seconds = np.bincount(partition.labels, segments.seconds, partition.count).astype(np.float32)
    return Clusters(partition, distinctness(segments, partition.labels, partition.count), seconds, labelled)


def _outweighs(voices: Clusters, seats: Clusters) -> bool:
    """Whether the voices are probably so many people, and differ more than those in the seats do.

    People change seats, so position says who is who only where the voices cannot.
    """
    return len(voices) == len(seats) and voices.weakest > max(seats.weakest, 0)


def _by_seat(segments: Segments, anchors: Real, count: int) -> Clusters | None:
    """So many clusters by position alone, if the sound comes from that many places."""
    if not segments.place.size:
        return None
    clusterer = Clusterer(segments, segments.place, anchors)
    seats = clusterer.first()
    while seats.count < count:
        if not (partitions := clusterer.with_one_more(seats)):
            return None
        seats = partitions[0]
    members = np.eye(count, dtype=np.float32)[seats.labels]
    means = cluster_means(segments.place, members, segments.weights)
    spread = shares(segments.weights) @ np.square(norms(segments.place - members @ means))
    if any(np.square(a - b).sum() <= SEATS_APART * spread for a, b in combinations(means, 2)):
        return None
    return judge(segments, seats, anchors.shape[1])
