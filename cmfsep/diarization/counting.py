"""Speaker counting: add a cluster for as long as all of them are still different people."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cmfsep.arrays import Real, norms, shares
from cmfsep.diarization.clustering import Owners, Partition, Space, cluster_means
from cmfsep.diarization.embedding import Segments
from cmfsep.diarization.verification import pairwise_distinctness

JUDGED = 3  # of the likeliest guesses at each count
RARE = 0.05  # of the segments. So many more guesses are judged that have a cluster smaller than this.
PATIENCE = 2  # counts that fail in a row before the search ends
DISTINCT = 0.9  # log-odds that each pair of three or more needs: of many guesses, one passes 0 by chance
LONG, PLENTY = 2.0, (20, 50)  # and that any pair needs with so many seconds each, when a mood alone shows
NEARLY = 0.4  # less than they need, at which the user is told that there may be one more
SAME = -4.0  # under which two clusters are one voice, even if the user counted two
SURE, MISSED = 2.0, 5  # log-odds and seconds, from which a voice beyond the count is reported
BRIEFEST = 1.5  # seconds of speech. Less is a laugh or an aside more often than another person.
APART = 5.5  # two seats' squared distance, over the spread within one. A head that moves gives up to 4.


class Clusters(NamedTuple):
    """distinctness: (clusters, clusters). weakest: the lowest of it, but for that between two labels.

    margin: the least by which a pair passes what it needs, and so positive if all are different people.
    """

    owners: Owners
    distinctness: Real
    weakest: float
    margin: float
    seconds: Real

    @property
    def distinct(self) -> bool:
        return self.margin > 0

    @property
    def substantial(self) -> int:
        """How many of them surely say enough to be missed."""
        return int(np.sum((self.seconds > MISSED) & (self.distinctness.min(axis=1) > SURE)))


def count_talkers(segments: Segments, anchors: Real, least: int, most: int) -> tuple[Clusters, int]:
    """The best clusters within these bounds, and how many voices there may be if that is more.

    anchors: (segments, labels), how much of each segment each label covers. They are the first clusters.
    """
    found = list(_partitions(Space(segments, anchors), least, most + PATIENCE))
    free = next(each for each in reversed(found) if each.distinct)
    allowed = [each for each in found if len(each.seconds) <= most]
    chosen = next(each for each in reversed(allowed) if each.distinct)
    if len(free.seconds) > most:
        return allowed[-1], free.substantial
    for each in allowed[len(chosen.seconds) - len(found[0].seconds) + 1 :]:
        if len(each.seconds) <= least and each.weakest > SAME:
            chosen = each
    # People change seats, so position says who is who only where the voices cannot.
    if least > len(free.seconds) and segments.place.size and (seats := _by_seat(segments, anchors, least)):
        return seats, 0
    likely = [len(each.seconds) for each in allowed if each.margin > -NEARLY and each.seconds.min() > MISSED]
    return chosen, max(likely, default=0)


def _by_seat(segments: Segments, anchors: Real, count: int) -> Clusters | None:
    """So many clusters by position alone, if the sound comes from that many places."""
    place, weights = segments.place, segments.weights
    *_, seats = _partitions(Space(replace(segments, voice=place, session=place), anchors), count, count)
    members = np.eye(len(seats.seconds), dtype=np.float32)[seats.owners]
    means = cluster_means(place, members, weights)
    spread = shares(weights) @ np.square(norms(place - members @ means))
    apart = all(np.square(a - b).sum() > APART * spread for a, b in combinations(means, 2))
    return seats if apart and len(means) == count else None


def _partitions(space: Space, least: int, most: int) -> Iterator[Clusters]:
    """The best of each count in turn: up to `least` if it can, and then while more may be distinct."""
    labels, misses, owners = space.anchors.shape[1], 0, np.zeros(len(space.points), np.intp)
    if labels:
        owners = (space.points @ (shares(space.anchors).T @ space.points).T + 9 * space.anchors).argmax(
            axis=1
        )
    yield (best := _judge(space, space.refine(owners, max(labels, 1))))
    for count in range(max(labels, 1) + 1, min(most, len(owners)) + 1):
        if count > least and misses >= PATIENCE:
            return
        refined = (space.refine(guess, count) for guess in space.guesses(best.owners, count))
        # By their fit, since the same clusters come in any order.
        if not (ranked := sorted({round(p.fit, 1): p for p in refined if p.whole}.items(), reverse=True)):
            return
        # Halving someone who says much gains more likelihood than finding someone who says little.
        rare = [p for _, p in ranked[JUDGED:] if np.bincount(p.owners).min() < RARE * len(owners)]
        judged = [_judge(space, partition) for partition in [p for _, p in ranked[:JUDGED]] + rare[:JUDGED]]
        yield (best := next((each for each in judged if each.distinct), judged[0]))
        misses = 0 if best.distinct else misses + 1


def _judge(space: Space, partition: Partition) -> Clusters:
    owners, labels = partition.owners, space.anchors.shape[1]
    scores = pairwise_distinctness(space.segments, owners, partition.count)
    seconds = np.bincount(owners, space.segments.seconds, partition.count).astype(np.float32)
    needs = np.interp(np.minimum.outer(seconds, seconds), PLENTY, [DISTINCT * (partition.count > 2), LONG])
    weakest, margin = (float(x[labels:].min(initial=np.inf)) for x in (scores, scores - needs))
    if partition.count > 1 and seconds[labels:].min(initial=np.inf) < BRIEFEST:
        margin = min(margin, -NEARLY)
    return Clusters(owners, scores, weakest, margin, seconds)
