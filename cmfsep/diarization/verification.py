"""Speaker verification: the calibrated log-odds that two sets of segments are of different people.

The one score counts the talkers, chooses among guesses, matches samples to voices, and says how far to trust
a result. It is a small perceptron on the statistics below, fitted by fitting/verification.py.
"""

import math
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real, norms, shares
from cmfsep.diarization.embedding import Segments
from cmfsep.dsp.tdnn import fitted

PLENTY = 1200  # frames. More make no score surer: what still differs then is the talker's mood or seat.
PHRASE = 6  # frames. A shorter pause lies within a phrase.


def distinctness(first: Segments, second: Segments, elsewhere: tuple[float, float] | None = None) -> float:
    """elsewhere: if they are of two recordings, how their channels differ, as from `Sample.as_in`."""
    return float(fitted("verification")(statistics(first, second, elsewhere)[None])[0, 0])


def pairwise_distinctness(segments: Segments, owners: NDArray[np.intp], count: int) -> Real:
    """(clusters, clusters), symmetric, and infinite on the diagonal."""
    scores, clusters = (
        np.full((count, count), np.inf, np.float32),
        [segments[owners == n] for n in range(count)],
    )
    for a, b in combinations(np.unique(owners), 2):
        scores[a, b] = scores[b, a] = distinctness(clusters[a], clusters[b])
    return scores


def statistics(first: Segments, second: Segments, elsewhere: tuple[float, float] | None) -> Real:
    """The same whichever comes first."""
    pair = first, second
    weights = [shares(each.weights) for each in pair]
    values = [
        float(bool(elsewhere)),
        *np.log(sorted(min(float(each.weights.sum()), PLENTY) / 100 + 0.01 for each in pair)),
    ]
    for embeddings in [each.voice for each in pair], [each.session for each in pair]:
        values += _separation(embeddings, weights)
    a, b = (share @ each.voice for share, each in zip(weights, pair, strict=True))
    values.append(float(a @ b / norms(a) / norms(b)))
    # A cluster of overlaps, or of some other sound, has few clear frames.
    values.append(3 * min(float(each.weights.sum() / np.diff(each.spans).sum()) for each in pair))
    # People change at pauses, and the halves of one voice also within a phrase.
    spans = np.vstack([first.spans, second.spans])
    order = spans[:, 0].argsort()
    joined, changes = spans[order[1:], 0] - spans[order[:-1], 1] < PHRASE, np.diff(order < len(first))
    by_chance = 2 * len(first) * len(second) / len(order)
    switches = np.log((np.array([np.sum(joined & changes), changes.sum()]) + 0.5) / (by_chance + 0.5))
    return np.array(
        [*values, *switches / 2 * (not elsewhere), *np.multiply(3, elsewhere or (0, 0))], np.float32
    )


def _separation(clusters: list[Real], weights: list[Real]) -> list[float]:
    """The means' distance against three spreads within: the total, that along the line between them (d′),
    and the largest, along which either would be split next.
    """
    means = [share @ rows for share, rows in zip(weights, clusters, strict=True)]
    axis, sizes = means[0] - means[1], [1 / float(share @ share) for share in weights]
    rests = np.vstack(
        [
            np.sqrt(n * w)[:, None] * (x - m)
            for n, w, x, m in zip(sizes, weights, clusters, means, strict=True)
        ]
    )
    square, chance = float(axis @ axis) + 1e-12, 1 / sizes[0] + 1 / sizes[1]
    variance = float(np.square(rests).sum()) / max(sum(sizes) - 2, 0.5) + 1e-4 * square
    distance = max(square / variance - chance, 0)
    along = (float(np.square(rests @ axis).sum()) + variance * square / 10) / sum(sizes)
    largest = np.linalg.eigvalsh(rests @ rests.T if len(rests) < len(axis) else rests.T @ rests)[-1]
    gap = square / chance / (float(largest) + square / chance / 30)
    return [math.log(distance + 0.02), math.log(distance * variance / along**0.5 + 0.3), math.log(gap + 0.05)]
