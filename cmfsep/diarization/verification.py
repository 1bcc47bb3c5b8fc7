"""Speaker verification: the statistics that say whether two sets of segments are of one person.

Within a recording they give the calibrated log-odds that two clusters are different people. That is a small
perceptron, as is the match to a sample from elsewhere. fitting/verification.py fits both.
"""

import numpy as np

from cmfsep.arrays import TINY, Real, norms
from cmfsep.diarization.clustering import Labels
from cmfsep.diarization.embedding import Segments
from cmfsep.networks.inference import fitted

# More reliable segments than this make no score surer, as what still differs is mood or seat.
PLENTY_SEGMENTS = 20.0
PHRASE_FRAMES = 6  # A shorter pause lies within a phrase.


def distinctness(segments: Segments, labels: Labels, count: int) -> Real:
    """(clusters, clusters), symmetric, and infinite on the diagonal."""
    statistics = pair_statistics(segments, labels, count)
    scores = fitted("verification")(statistics.reshape(count * count, -1)).reshape(count, count)
    np.fill_diagonal(scores, np.inf)
    return scores


def pair_statistics(segments: Segments, labels: Labels, count: int) -> Real:
    """(clusters, clusters, statistics), the same whichever cluster comes first."""
    members = np.eye(count, dtype=np.float32)[labels]
    weights = members * segments.reliability[:, None]
    sizes = np.log(weights.sum(axis=0).clip(0.1, PLENTY_SEGMENTS))
    # A cluster of overlaps, or of some other sound, has few frames of one clear voice.
    clarity = np.log((segments.weights @ members + 0.1) / (np.diff(segments.spans)[:, 0] @ members + 1))
    # A raised voice is unlike its talker's usual one, but it is the lesser cluster, and it is louder.
    totals = weights.sum(axis=0) + TINY
    levels = segments.level @ weights / totals
    louder = np.subtract.outer(levels, levels).clip(-15, 15) * np.sign(totals - totals[:, None])
    statistics = [
        louder,
        *(np.minimum.outer(sizes, sizes), np.maximum.outer(sizes, sizes)),
        *(np.minimum.outer(clarity, clarity), np.maximum.outer(clarity, clarity)),
        *_separation(segments.voice, weights),
        *_separation(segments.session, weights),
        *_alternation(segments, members),
        *_same_seat(segments.ripple, weights),
    ]
    return np.stack(statistics, axis=2, dtype=np.float32)


def match_statistics(sample: Segments, talker: Segments) -> Real:
    """Of a sample and a talker in another recording, who take no turns with each other."""
    weights = np.zeros((len(sample) + len(talker), 2), np.float32)
    weights[: len(sample), 0], weights[len(sample) :, 1] = sample.reliability, talker.reliability
    statistics = list(np.log(weights.sum(axis=0).clip(0.1, PLENTY_SEGMENTS)))
    for points in np.vstack([sample.voice, talker.voice]), np.vstack([sample.session, talker.session]):
        statistics += [table[0, 1] for table in _separation(points, weights)]
    return np.array(statistics, np.float32)


def _separation(points: Real, weights: Real) -> list[Real]:
    """Logarithms, each (clusters, clusters): how far apart the means are, beyond what chance gives; the
    spread within the two clusters; and that spread along the line between the means.

    points: (segments, any), of unit norm. weights: (segments, clusters), zero outside each cluster.
    """
    totals = weights.sum(axis=0) + TINY
    means = weights.T @ points / totals[:, None]
    products = means @ means.T
    squares = products.diagonal()
    distances = (squares[:, None] + squares - 2 * products).clip(1e-6)

    # A cluster of a few segments does not show its own spread, so all start from the recording's.
    usual = (totals @ (1 - squares)).clip(1e-3) / max(totals.sum() - len(totals), 1)
    spreads = _both(totals * (1 - squares) + usual).clip(1e-3) / _both(totals)
    chance = spreads * _both(np.square(weights).sum(axis=0) / np.square(totals))

    along = np.zeros_like(distances)
    for cluster, own in enumerate(weights.T):
        deviations = points[own > 0] - means[cluster]
        along[cluster] = own[own > 0] @ np.square(deviations @ (means[cluster] - means).T)
    along = (along + along.T) / distances + usual / 8
    lengths = np.sqrt(np.outer(squares, squares)) + 1e-3
    return [
        np.log((distances - chance).clip(0) / lengths + 0.02),
        np.log(spreads),
        np.log(along / _both(totals)),
    ]


def _same_seat(ripples: Real, weights: Real) -> list[Real]:
    """The cosine between two clusters' mean ripples, and the cosine that one seat would give.

    That is under one because a few segments show a ripple only roughly, and in a dry recording not at all.
    """
    sums = weights.T @ ripples
    lengths = norms(sums)
    # Unrelated segments would give a sum whose squared length is that of their weights.
    clearness = np.sqrt((1 - np.square(weights).sum(axis=0) / np.square(lengths + 1e-3)).clip(0, 1))
    cosines, expected = (
        sums @ sums.T / np.outer(lengths + 1e-3, lengths + 1e-3),
        np.outer(clearness, clearness),
    )
    return [cosines, expected, (cosines / (expected + 0.1)).clip(-0.2, 1.2)]


def _alternation(segments: Segments, members: Real) -> list[Real]:
    """How often the two follow each other, against chance and as a count, and how often within a phrase.

    People change at pauses, and again and again. Halves of one voice change anywhere, or only once.
    """
    joined = segments.spans[1:, 0] - segments.spans[:-1, 1] < PHRASE_FRAMES
    follows = members[:-1].T @ members[1:]
    follows_at_once = members[:-1][joined].T @ members[1:][joined]
    changes, at_once = follows + follows.T, follows_at_once + follows_at_once.T
    counts = members.sum(axis=0)
    by_chance = 2 * np.outer(counts, counts) / len(members)
    expected = changes * joined.sum() / max(len(joined), 1)
    return [
        np.log((changes + 0.5) / (by_chance + 0.5)),
        np.log(np.minimum(changes, PLENTY_SEGMENTS) + 0.5),
        np.log((at_once + 1) / (expected + 1)),
    ]


def _both(values: Real) -> Real:
    """(clusters,) -> (clusters, clusters), the sum for each pair."""
    return np.asarray(np.add.outer(values, values))
