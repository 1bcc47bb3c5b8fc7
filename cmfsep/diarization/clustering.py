"""Speaker clustering: many first guesses, each refined by an HMM, and a calibrated score to judge them.

A talker is a mean m in the space of embeddings, and a segment u of weight w has the log-likelihood
w (u · m − |m|² / 2), as in VBx (Landini and others, 2022). A segment is left out of the mean that judges it,
or every guess would confirm itself. The likelihood picks the best guess of each size, but rises with each
further talker. So the count is left to `verification.distinctness`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real, norms, shares
from cmfsep.diarization.embedding import Segments
from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.kernels.markov import forward_backward

Owners = NDArray[np.intp]  # (segments,), the cluster of each

VOICE_WEIGHT = 0.8  # of the voice's embedding, against the session's
LEVEL_WEIGHT = 0.02  # and of a dB
FULL = 8  # frames, at which a segment has half of the weight of an endless one
SHARPNESS = 60.0  # nats for a unit of u · m, in such a one
SHRINK = 1.0  # the weight with which a mean is drawn towards that of all
SWITCH = 5.0  # nats for a change of talker within a phrase
PAUSE = 0.4  # seconds of pause, in which that falls by e
LABEL = 12.0  # nats for keeping a labelled segment with its label
MINOR = 0.2  # of the segments. Who has fewer takes fewer turns; favouring the rest too would wear them away.
STEPS = 5
SEEDS = 3
DIMENSIONS = 64  # principal components, to which a long recording's embeddings are cut


@dataclass(frozen=True)
class Partition:
    """fit: its log-likelihood. scores: (segments, clusters), each one's under each mean."""

    owners: Owners
    fit: float
    scores: Real

    @property
    def count(self) -> int:
        return len(self.scores.T)

    @property
    def whole(self) -> bool:
        """Whether no cluster has died out."""
        return bool(np.bincount(self.owners, minlength=self.count).all())


class Space:
    """The segments as unit vectors about their mean. anchors: as in `count_talkers`."""

    def __init__(self, segments: Segments, anchors: Real) -> None:
        self.segments, self.anchors = segments, anchors
        self.weights = segments.weights / (segments.weights + FULL) + np.float32(1e-3)
        self.views = [self.unit(segments.session), self.unit(segments.voice)]
        level = LEVEL_WEIGHT * self.centred(segments.level[:, None]).clip(-15, 15)
        self.points = self.unit(np.hstack([self.views[0], VOICE_WEIGHT * self.views[1], level]))
        if len(self.points) > 6 * DIMENSIONS:
            self.points = _principal(self.points, self.weights, DIMENSIONS)
        gaps = (segments.spans[1:, 0] - segments.spans[:-1, 1]) / FRAME_RATE
        self.costs = (1 + (SWITCH - 1) * np.exp(-gaps / PAUSE)).astype(np.float32)  # of a change after each

    def centred(self, rows: Real) -> Real:
        return np.asarray(rows - shares(self.weights) @ rows)

    def unit(self, rows: Real) -> Real:
        rows = self.centred(rows)
        return np.asarray(rows / norms(rows)[:, None])

    def smoothed(self, rows: Real, reach: int = 1) -> Real:
        """Each weighed with its neighbours, as far as those are likely to be the same talker's."""
        ties = (self.costs / SWITCH)[:, None] / 2
        sums = np.column_stack([rows, np.ones_like(self.weights)]) * self.weights[:, None]
        for _ in range(reach):
            sums = (
                sums + np.pad(ties * sums[1:], ((0, 1), (0, 0))) + np.pad(ties * sums[:-1], ((1, 0), (0, 0)))
            )
        return np.asarray(sums[:, :-1] / sums[:, -1:])

    def refine(self, owners: Owners, count: int) -> Partition:
        """Expectation-maximisation from a guess."""
        posteriors = np.eye(count, dtype=np.float32)[owners]
        prior = LABEL * np.pad(self.anchors, ((0, 0), (0, count - self.anchors.shape[1])))
        for _ in range(STEPS):
            scores = self._scores(posteriors)
            posteriors = self._decode(scores + prior, posteriors.mean(axis=0))
            if np.array_equal(owners, owners := posteriors.argmax(axis=1)):
                break
        scores = self._scores(np.eye(count, dtype=np.float32)[owners])
        fit = (scores + prior)[np.arange(len(owners)), owners].sum() - self.costs @ (np.diff(owners) != 0)
        return Partition(owners, float(fit), scores)

    def _scores(self, posteriors: Real) -> Real:
        points = self.points
        own, squares = posteriors * self.weights[:, None], np.square(norms(points))[:, None]
        sums, sizes = own.T @ points, own.sum(axis=0) - own + np.float32(SHRINK)
        dots = points @ sums.T
        lengths = np.square(norms(sums)) - own * (2 * dots - own * squares)
        scores = (dots - own * squares) / sizes - lengths / (2 * sizes * sizes)
        return np.asarray(SHARPNESS * self.weights[:, None] * scores)

    def _decode(self, scores: Real, sizes: Real) -> Real:
        """Between each two segments lies a step with one more state, through which the talker may change."""
        count = scores.shape[1]
        likelihoods = np.full((2 * len(scores) - 1, count + 1), 1e-20, np.float32)
        likelihoods[::2, :-1] = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -20))
        likelihoods[1::2, :-1], likelihoods[1::2, -1] = 1, np.exp(-self.costs)
        transitions = np.eye(count + 1, dtype=np.float32) + np.float32(1e-12)
        transitions[:, -1], transitions[-1, :-1] = 1, np.minimum(sizes / MINOR, 1) + 1e-3
        return forward_backward(likelihoods, transitions)[::2, :-1]

    def guesses(self, fewer: Owners, count: int) -> Iterator[Owners]:
        """Of `count` clusters: afresh, and by adding one to a partition that has one fewer."""
        random, members = np.random.default_rng(count), np.eye(count - 1, dtype=np.float32)[fewer]
        for view in self.points, *self.views:
            leading = _principal(smooth := self.smoothed(view), self.weights, count + 1)
            for axes in leading[:, : count - 1], leading:
                yield _k_means(axes, self.weights, self.anchors, count, random)
            rest = smooth - members @ cluster_means(smooth, members, self.weights)
            for own in members.T[members.sum(axis=0) > 1] * self.weights:
                side = _principal(rest, own, 1)[:, 0] > 0
                side ^= bool(self.anchors.sum(axis=1) @ (own * (2 * side - 1)) > 0)  # labels stay put
                yield np.where((own > 0) & side, count - 1, fewer)
        # Someone who says little moves no principal component, but their segments are far from any mean.
        rest = self.smoothed(self.points - members @ cluster_means(self.points, members, self.weights), 2)
        oddness = (
            norms(rest) ** 2
            * self.smoothed(self.weights[:, None], 2)[:, 0]
            * (self.anchors.sum(axis=1) < 0.5)
        )
        for _ in range(SEEDS + len(rest) // 2000):
            likeness = rest @ rest[seed := oddness.argmax()]
            yield np.where(near := likeness > 0.6 * likeness[seed], count - 1, fewer)
            oddness *= ~near


def cluster_means(rows: Real, members: Real, weights: Real) -> Real:
    return np.asarray(shares(members * weights[:, None]).T @ rows)


def _principal(rows: Real, weights: Real, count: int) -> Real:
    """Their leading principal components, by a few steps of subspace iteration."""
    weighted = rows * weights[:, None]
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], count + 4), np.float32)
    for _ in range(4):
        axes = np.linalg.qr(weighted.T @ (rows @ axes))[0]
    rotation = np.linalg.eigh((weighted @ axes).T @ (rows @ axes))[1]
    return np.asarray(rows @ (axes @ rotation[:, ::-1][:, :count]))


def _k_means(points: Real, weights: Real, anchors: Real, count: int, random: np.random.Generator) -> Owners:
    """k-means++, in which the labelled clusters start from their labels."""
    centres = list(shares(anchors).T @ points)
    while len(centres) < count:
        far = np.min([norms(points - centre) for centre in centres or [0 * points[0]]], axis=0)
        chances = weights * far.astype(np.float64) ** 2
        centres.append(points[random.choice(len(points), p=chances / chances.sum())])
    means = np.array(centres)
    for _ in range(8):
        owners: Owners = (points @ means.T - norms(means) ** 2 / 2).argmax(axis=1)
        means = cluster_means(points, np.eye(count, dtype=np.float32)[owners], weights)
    return owners
