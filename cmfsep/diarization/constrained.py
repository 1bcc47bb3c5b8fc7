"""Constrained clustering: give each voice in an excerpt to a talker, by whatever is known of them."""

from dataclasses import dataclass, field

import numpy as np

from cmfsep.arrays import Flags, Real, shares
from cmfsep.diarization.affinity import Graph
from cmfsep.diarization.clustering import Owners, cluster, merge_scores, propagate
from cmfsep.diarization.minority import find_minority
from cmfsep.dsp.smoothing import dilate, erode

PURE = 0.75  # of a block's votes that must stay with its talker for it to count as theirs alone
MARGIN = 4  # frames that are kept clear of another talker
ALIKE = 0.35  # the merge_scores from which two groups may be one voice
SAME = 0.5  # and from which they are,
PLENTY = 70  # if each has this many blocks. Fewer have too few of their own kind to vote for.
MINGLED = 0.66  # from which two sources with bases take no turns: they sound at once, or one is not there

# The talker of each group, the group of each block, and the groups' merge_scores
Grouping = tuple[list[int], Owners, Real]


@dataclass(frozen=True)
class Hints:
    """marked: (talkers, frames), where labels put them.

    trained: (talkers, frames), their power in a fit with bases; zero for those who have none.
    untrained: (frames,), the power that this fit gave to other voices.
    """

    marked: Flags
    trained: Real
    untrained: Real


@dataclass(frozen=True)
class Clusters:
    """solo: (talkers, frames), a first guess at where each is alone. A talker who was not found has none.

    likely: the same shape, where the graph has their voice, alone or not.
    voiced: the talkers who have a voice in the graph, and not only a label.
    alike: the pairs that may be one voice, and their merge_scores.
    """

    solo: Flags
    likely: Flags
    voiced: list[int] = field(default_factory=list)
    alike: dict[tuple[int, int], float] = field(default_factory=dict)


def cluster_with_hints(graph: Graph, hints: Hints) -> Clusters:
    talkers, length = hints.marked.shape
    labelled_alone = hints.marked & (hints.marked.sum(axis=0) == 1)
    if len(graph.blocks) < 2:
        return Clusters(labelled_alone, labelled_alone)
    labelled, trained = (np.asarray(hint.any(axis=1)) for hint in (hints.marked, hints.trained))
    anchors = (labelled_alone + np.float32(0.05) * hints.marked)[:, graph.blocks].mean(axis=2).T
    explained = shares(np.vstack([hints.trained, hints.untrained])[:, graph.blocks].sum(axis=2))[:-1].T
    if (labelled | trained).all():
        # Another room can make one talker's bases suit everything a little better than the other's do.
        by_bases = (explained - np.median(explained, axis=0) / 2 - 0.25).clip(0)
        anchors += by_bases * ~anchors.any(axis=1, keepdims=True)
        order, owners, doubt = _among_known(graph, anchors, explained, labelled)
    else:
        order, owners, doubt = _with_unenrolled(graph, anchors, explained, labelled, trained)
    solo, likely = _solos(graph, np.array(order)[owners], talkers, length)
    near_marks = dilate(hints.marked, MARGIN)
    solo |= erode(labelled_alone, MARGIN) & ~solo.any(axis=0)
    uncontested = near_marks.sum(axis=0) == near_marks  # no label has someone else there
    solo &= uncontested
    missing = ~solo.any(axis=1)
    solo[missing] = labelled_alone[missing]
    return Clusters(
        solo,
        likely & uncontested | solo,
        order[: len(doubt)],
        {(order[b], order[a]): doubt[a, b] for a, b in np.argwhere(doubt > ALIKE)},
    )


def _among_known(graph: Graph, anchors: Real, explained: Real, labelled: Flags) -> Grouping:
    """Every talker has a hint. One with only bases is left out if no group is clearly theirs."""
    order = np.flatnonzero(anchors.any(axis=0)).tolist() or [0]
    while True:
        # Bases anchor nearly every block, which tells more than a cut does.
        known = anchors[:, order]
        owners, doubt = _group(graph, known, len(order)) if labelled.all() else _spread(graph, known)
        mingled = np.unique(np.argwhere(doubt > MINGLED)).tolist()
        claims = {order[n]: explained[owners == n, order[n]].sum() for n in mingled if not labelled[order[n]]}
        if not claims:
            return order, owners, np.zeros_like(doubt)
        order.remove(min(claims, key=claims.__getitem__))


def _with_unenrolled(
    graph: Graph, anchors: Real, explained: Real, labelled: Flags, trained: Flags
) -> Grouping:
    """Some talkers were only counted. If a voice has to be split to make up that count, one of them says
    very little, or there are fewer.
    """
    anchored, free = np.flatnonzero(anchors.any(axis=0)).tolist(), np.flatnonzero(~labelled).tolist()
    count = len(anchored) + max(min(len(free), len(graph.blocks) // 2), 1)
    minority, wanted = find_minority(graph, anchors.sum(axis=1) == 0), count
    while True:
        owners, doubt = _group(graph, anchors[:, anchored], count)
        doubt[: len(anchored)] = 0  # labels vouch for these
        plenty = (np.bincount(owners, minlength=count) >= PLENTY) | (minority.any() and count == wanted)
        if (doubt * np.outer(plenty, plenty)).max() < SAME:
            break
        count -= 1
    if minority.any() and count < wanted:
        # It may be only an odd moment of the talker whose cluster held it.
        doubt = np.pad(doubt, (0, 1))
        doubt[count, np.bincount(owners[minority]).argmax()] = 1
        owners[minority], count = count, count + 1
    if trained[free].any() and count > len(anchored):
        from scipy.optimize import linear_sum_assignment

        members = np.eye(count, dtype=np.float32)[owners][:, len(anchored) :]
        _, columns = linear_sum_assignment(shares(members).T @ explained[:, free], maximize=True)
        free = [free[column] for column in columns]
    return [*anchored, *free], owners, doubt


def _group(graph: Graph, anchors: Real, count: int) -> tuple[Owners, Real]:
    """Each block's group, and the groups' merge_scores.

    An anchor that holds two voices spreads into both, and a cut misses a rare voice. The clearer one wins.
    """
    cut = cluster(graph.links(), anchors, count)
    doubt = merge_scores(graph.votes, cut, count)
    if anchors.shape[1] < count:
        return cut, doubt
    spread, other = _spread(graph, anchors)
    return (cut, doubt) if doubt.max() < min(other.max(), SAME) else (spread, other)


def _spread(graph: Graph, anchors: Real) -> tuple[Owners, Real]:
    owners = propagate(graph.links(), anchors)
    return owners, merge_scores(graph.votes, owners, anchors.shape[1])


def _solos(graph: Graph, owners: Owners, talkers: int, length: int) -> tuple[Flags, Flags]:
    """Where the graph shows each alone, and where at all. A block that holds two voices votes for both."""
    members = np.eye(talkers, dtype=np.float32)[owners]
    loyalty = (shares(graph.votes @ members, axis=1) * members).sum(axis=1)
    owned, pure = np.zeros((2, talkers, length), bool)
    for talker in np.unique(owners):
        own = owners == talker
        owned[talker, graph.blocks[own]] = True
        pure[talker, graph.blocks[own & (loyalty >= min(PURE, np.median(loyalty[own])))]] = True
    apart = dilate(owned, MARGIN).sum(axis=0) == 1
    return erode(dilate(pure, 3), 3) & apart, dilate(owned, 2) & apart
