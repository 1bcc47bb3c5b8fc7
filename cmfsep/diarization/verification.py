"""Speaker verification: the calibrated log-odds that two sets of segments are of different people.

The one score counts the talkers, chooses among guesses, matches samples to voices, and says how far to trust
a result. It is a small perceptron on the statistics below, fitted by fitting/verification.py.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real, norms, shares
from cmfsep.diarization.embedding import Segments
from cmfsep.dsp.tdnn import fitted

PLENTY = 1200  # frames. More make no score surer: what still differs then is the talker's mood or seat.
PHRASE = 6  # frames. A shorter pause lies within a phrase.


def distinctness(first: Segments, second: Segments, *, elsewhere: bool = False) -> float:
    """elsewhere: whether they are of two recordings."""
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


def statistics(first: Segments, second: Segments, elsewhere: bool) -> Real:
    """The same whichever comes first."""
    pair = first, second
    weights = [shares(each.weights) for each in pair]
    values = [
        float(elsewhere),
        *np.log(sorted(min(float(each.weights.sum()), PLENTY) / 100 + 0.01 for each in pair)),
    ]
    for embeddings in [each.voice for each in pair], [each.session for each in pair]:
        values += _separation(embeddings, weights)
    a, b = (share @ each.voice for share, each in zip(weights, pair, strict=True))
    values.append(float(a @ b / norms(a) / norms(b)))
    # People change at pauses, and the halves of one voice also within a phrase.
    spans = np.vstack([first.spans, second.spans])
    order = spans[:, 0].argsort()
    joined, changes = spans[order[1:], 0] - spans[order[:-1], 1] < PHRASE, np.diff(order < len(first))
    within = np.log((np.sum(joined & changes) + 0.5) / (min(map(len, pair)) + 1))
    return np.array([*values, 0 if elsewhere else within / 2], np.float32)


def _separation(clusters: list[Real], weights: list[Real]) -> list[float]:
    """The means' squared distance over the variance within, and the sensitivity d′ along the line between."""
    means = [share @ rows for share, rows in zip(weights, clusters, strict=True)]
    rests = [rows - mean for rows, mean in zip(clusters, means, strict=True)]
    axis, sizes = means[0] - means[1], [1 / float(share @ share) for share in weights]
    spread = sum(n * float(w @ norms(rest) ** 2) for n, w, rest in zip(sizes, weights, rests, strict=True))
    variance = spread / max(sum(sizes) - 2, 0.5) + 1e-4 * float(axis @ axis) + 1e-15
    distance = max(float(axis @ axis) / variance - 1 / sizes[0] - 1 / sizes[1], 0)  # less what chance gives
    along = sum(n * float(w @ (rest @ axis) ** 2) for n, w, rest in zip(sizes, weights, rests, strict=True))
    along = (along + variance * float(axis @ axis) / 10) / sum(sizes) + 1e-15
    return [float(np.log(distance + 0.02)), float(np.log(distance * variance / along**0.5 + 0.3))]
