"""Cut the graph of similar sounds into voices.

Anchors are (blocks, talkers): how surely a hint gives each block to each talker. Owners are (blocks,).
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import TINY, Real, norms, shares

Owners = NDArray[np.intp]

STARTS, STEPS = 20, 10  # of k-means
SPREAD, SPREAD_STEPS = 0.9, 30  # of a block's ownership that comes from its links, and not from its anchor


def cluster(links: Real, anchors: Real, count: int) -> Owners:
    """Among `count` talkers, of whom the first have these anchors."""
    roots = np.sqrt(links.sum(axis=1))
    points = np.linalg.eigh(links / roots / roots[:, None])[1][:, -count:].astype(np.float32)
    points /= norms(points)[:, None]
    random = np.random.default_rng(0)
    starts = STARTS if anchors.shape[1] < count else 1  # anchors for all leave nothing to chance
    tries = [_k_means(points, anchors, count, random) for _ in range(starts)]
    return max(tries, key=lambda owners: float(shares(ties(links, owners, count), axis=1).trace()))


def ties(links: Real, owners: Owners, count: int) -> Real:
    """(talkers, talkers): the weight of the links between each two."""
    members = np.eye(count, dtype=np.float32)[owners]
    return np.asarray(members.T @ links @ members)


def merge_scores(votes: Real, owners: Owners, count: int) -> Real:
    """(talkers, talkers), below the diagonal: near 1 if two groups are one voice, and 0 if they are two.

    The halves of one voice vote for each other, and take turns with each syllable.
    """
    received, result = votes @ np.eye(count, dtype=np.float32)[owners], np.zeros((count, count), np.float32)
    for first, second in combinations(range(count), 2):
        inside, either = owners == first, (owners == first) | (owners == second)
        if not inside.any() or not (either & ~inside).any():
            result[second, first] = 1
            continue
        table = np.array(
            [received[group][:, [first, second]].sum(axis=0) for group in (inside, either & ~inside)]
        )
        confusion = (table[0, 1] * table.sum() + TINY) / (table.sum(axis=1).prod() + TINY)
        leaning = shares(received[:, [first, second]] + np.float32(1e-3), axis=1)[:, 0]
        leaning -= leaning[either].mean()
        before, after = (part[either[1:] & either[:-1]] for part in (leaning[:-1], leaning[1:]))
        persistence = 2 * (before @ after) / (before @ before + after @ after + TINY)
        result[second, first] = (confusion + 1 - persistence) / 2
    return result


def propagate(links: Real, anchors: Real) -> Owners:
    """Let the anchors seep along the links, with each talker's reach scaled to what it then holds."""
    flow, held = shares(links, axis=1), anchors.sum(axis=1, keepdims=True).clip(0, 1)
    sources = anchors / np.sqrt(anchors.sum(axis=0) + TINY)
    owned = sources
    for _ in range(SPREAD_STEPS):
        owned = SPREAD * (1 - held / 2) * (flow @ owned) + sources
    return np.asarray((owned / np.sqrt(owned.sum(axis=0) + TINY)).argmax(axis=1))


def _k_means(points: Real, anchors: Real, count: int, random: np.random.Generator) -> Owners:
    """On a sphere, from the anchors and then from points that are far from the centres so far."""
    sums = list(anchors.T @ points)
    while len(sums) < count:
        nearest = np.max([points @ centre / norms(centre) for centre in sums] or [0 * points[:, 0]], axis=0)
        posteriors = (1 - nearest.astype(np.float64)) ** 2 + 1e-12
        sums.append(points[random.choice(len(points), p=posteriors / posteriors.sum())])
    centres, pull = np.array(sums), np.pad(anchors, ((0, 0), (0, count - anchors.shape[1])))
    for _ in range(STEPS):
        owners: Owners = (points @ centres.T / norms(centres) + 2 * pull).argmax(axis=1)
        centres = np.eye(count, dtype=np.float32)[owners].T @ points
    return owners
