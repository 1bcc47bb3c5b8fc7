"""Speaker clustering: add one cluster at a time, from several first guesses that an HMM refines.

A talker is a mean m in the space of embeddings, and a segment u of weight w has the log-likelihood
w (u · m − |m|² / 2), as in VBx (Landini and others, 2022). A segment is left out of the mean that judges it,
or every guess would confirm itself. The likelihood ranks the partitions of one size, but rises with each
further talker, so the count is left to counting.py.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import TINY, Real, norms, shares
from cmfsep.diarization.embedding import Segments
from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.kernels.markov import forward_backward

Labels = NDArray[np.intp]  # (segments,), the cluster of each

# fitting/tuning.py sets the next four on simulated conversations. It would give the colour no weight and a
# change of talker 5 nats, but real calls then have a fifth more of their speech in the wrong cluster.
# The voice's embedding and the colour have these weights, where the session's embedding has a weight of one.
VOICE_WEIGHT = 0.7
COLOUR_WEIGHT = 0.17
# A unit of u · m is worth this much in a segment that is wholly reliable.
SHARPNESS_NATS = 90.0
# A change of talker within a phrase costs this much.
SWITCH_NATS = 8.0

# In a pause this long, the cost of a change of talker falls by a factor of e.
PAUSE_SECONDS = 0.4
# A labelled segment gains this much by staying with its label, which few voices outweigh.
LABEL_NATS = 12.0
# A guess that is any good has settled after this many rounds of expectation-maximisation.
MAX_ROUNDS = 5
# So many outliers each seed a guess, and one more does for each half hour of speech.
OUTLIERS = 3


@dataclass(frozen=True)
class Partition:
    """likelihood: its logarithm. posteriors: (segments, clusters), the probability of each label."""

    labels: Labels
    likelihood: float
    posteriors: Real

    @property
    def count(self) -> int:
        return len(self.posteriors.T)


class Clusterer:
    """points: (segments, any), their embeddings.

    anchors: (segments, names), how much of each segment the user's labels cover. They are the first clusters.
    """

    def __init__(self, segments: Segments, points: Real, anchors: Real) -> None:
        self.anchors, self.weights = anchors, segments.reliability
        centred = points - shares(self.weights) @ points
        self.points = centred / np.sqrt(np.square(norms(centred)).mean() + TINY)
        pauses = (segments.spans[1:, 0] - segments.spans[:-1, 1]) / FRAME_RATE
        # People seldom take over from each other within a phrase.
        self.switch_costs = (1 + (SWITCH_NATS - 1) * np.exp(-pauses / PAUSE_SECONDS)).astype(np.float32)

    @classmethod
    def by_voice(cls, segments: Segments, anchors: Real) -> "Clusterer":
        points = segments.session, VOICE_WEIGHT * segments.voice, COLOUR_WEIGHT * segments.colour
        return cls(segments, np.hstack(points), anchors)

    def first(self) -> Partition:
        """One cluster for each name in the labels, or else one of everything."""
        if not self.anchors.size:
            return self.refine(np.zeros(len(self.points), np.intp), 1)
        likeness = self.points @ (shares(self.anchors).T @ self.points).T
        return self.refine((likeness + LABEL_NATS * self.anchors).argmax(axis=1), self.anchors.shape[1])

    def with_one_more(self, fewer: Partition) -> list[Partition]:
        """The different partitions that the guesses lead to, the likeliest first."""
        count, found = fewer.count + 1, {}
        for joining in self._guesses(fewer):
            partition = self.refine(np.where(joining, count - 1, fewer.labels), count)
            # A cluster of the user's labels stands even if it is empty. Any other has then died out.
            if np.bincount(partition.labels, minlength=count)[self.anchors.shape[1] :].all():
                # The same clusters in another order have the same likelihood.
                found[round(partition.likelihood, 1)] = partition
        return [found[likelihood] for likelihood in sorted(found, reverse=True)]

    def refine(self, labels: Labels, count: int) -> Partition:
        """Expectation-maximisation from a guess."""
        members = np.eye(count, dtype=np.float32)
        prior = LABEL_NATS * np.pad(self.anchors, ((0, 0), (0, count - self.anchors.shape[1])))
        posteriors = members[labels]
        for _ in range(MAX_ROUNDS):
            posteriors = self._decode(self.scores(posteriors) + prior)
            before, labels = labels, posteriors.argmax(axis=1)
            if np.array_equal(before, labels):
                break
        own_scores = (self.scores(members[labels]) + prior)[np.arange(len(labels)), labels]
        likelihood = own_scores.sum() - self.switch_costs @ (np.diff(labels) != 0)
        return Partition(labels, float(likelihood), posteriors)

    def scores(self, posteriors: Real) -> Real:
        """(segments, clusters): each segment's log-likelihood under each mean, if left out of it."""
        own, squares = posteriors * self.weights[:, None], np.square(norms(self.points))[:, None]
        sums = own.T @ self.points
        # Each mean starts from one segment's worth of the whole recording's.
        sizes = own.sum(axis=0) - own + 1
        dots = self.points @ sums.T
        lengths = np.square(norms(sums)) - own * (2 * dots - own * squares)
        scores = (dots - own * squares) / sizes - lengths / (2 * sizes * sizes)
        return np.asarray(SHARPNESS_NATS * self.weights[:, None] * scores)

    def _decode(self, scores: Real) -> Real:
        """Between each two segments lies a step with one more state, through which the talker may change."""
        count = scores.shape[1]
        likelihoods = np.full((2 * len(scores) - 1, count + 1), 1e-20, np.float32)
        likelihoods[::2, :-1] = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -20))
        likelihoods[1::2, :-1], likelihoods[1::2, -1] = 1, np.exp(-self.switch_costs)
        transitions = np.eye(count + 1, dtype=np.float32) + np.float32(1e-12)
        transitions[:, -1], transitions[-1, :-1] = 1, 1
        return forward_backward(likelihoods, transitions)[::2, :-1]

    def _guesses(self, fewer: Partition) -> Iterator[NDArray[np.bool_]]:
        """Which segments might be another talker's: half of a cluster, or those that are like an outlier."""
        members = np.eye(fewer.count, dtype=np.float32)[fewer.labels]
        labelled = self.anchors.sum(axis=1)
        deviations = self._smoothed(self.points - members @ cluster_means(self.points, members, self.weights))
        for inside in members.T > 0:
            side = inside.copy()
            side[inside] = _leading_component(deviations[inside], self.weights[inside]) > 0
            other_side = inside & ~side
            yield side if labelled[side].sum() <= labelled[other_side].sum() else other_side

        # Someone who says little moves no principal component, but their segments are far from any mean.
        deviations = self._smoothed(deviations)
        oddness = (
            np.square(norms(deviations)) * self._smoothed(self.weights[:, None])[:, 0] * (labelled < 0.5)
        )
        for _ in range(OUTLIERS + len(deviations) // 2500):
            likeness = deviations @ deviations[oddness.argmax()]
            alike = likeness > 0.6 * likeness[oddness.argmax()]
            oddness[alike] = 0
            yield alike

    def _smoothed(self, rows: Real) -> Real:
        """Each averaged with its neighbours, as far as those are likely to be the same talker's."""
        ties = (self.switch_costs / SWITCH_NATS)[:, None] / 2
        weighted = np.column_stack([rows, np.ones_like(self.weights)]) * self.weights[:, None]
        sums = weighted.copy()
        sums[:-1] += ties * weighted[1:]
        sums[1:] += ties * weighted[:-1]
        return np.asarray(sums[:, :-1] / sums[:, -1:])


def cluster_means(rows: Real, members: Real, weights: Real) -> Real:
    return np.asarray(shares(members * weights[:, None]).T @ rows)


def _leading_component(rows: Real, weights: Real) -> Real:
    """Each row's place along the first principal axis, by power iteration."""
    axis: Real = np.random.default_rng(0).standard_normal(len(rows.T), np.float32)
    for _ in range(12):
        axis = (weights * (rows @ axis)) @ rows
        axis /= norms(axis)
    return np.asarray(rows @ axis)
