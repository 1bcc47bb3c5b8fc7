"""Speaker identification: which clusters are the enrolled talkers."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cmfsep.arrays import Real
from cmfsep.diarization.counting import Clusters
from cmfsep.dsp.assignment import best_pairs

# The probability that a name needs if its owner may be away. A name on a stranger is taken to cost
# about twice as much as a number on its owner.
SURE = 0.66
# These are the log-odds that a sample's owner is in the recording, if the user said so.
EXPECTED_LOG_ODDS = 2.0
JOINABLE_LOG_ODDS = 3.0  # Clusters more distinct than this are two people who are both like the sample.


class Match(NamedTuple):
    """The talker who is most like a sample, and the probability that they are its owner."""

    talker: int
    probability: float


class Naming(NamedTuple):
    """talkers: the talker of each cluster. names: each talker's, or None. matches: by the sample's name."""

    talkers: list[int]
    names: list[str | None]
    matches: dict[str, Match]


def identify(
    clusters: Clusters, labelled: Sequence[str], ratios: dict[str, Real], strangers: int, *, expected: bool
) -> Naming:
    """labelled: the names of the first clusters. strangers: how many talkers may have no name.

    ratios: for each sample, each cluster's log-likelihood ratio of being its owner.
    expected: whether the samples' owners were said to be there.
    """
    table = np.array(list(ratios.values())).reshape(len(ratios), len(clusters)).T
    groups = _rejoined(clusters, table, has_strangers=strangers > 0)
    names: list[str | None] = [*labelled, *[None] * (len(groups) - len(labelled))]
    matches = {}

    if ratios and (candidates := groups[len(labelled) :]):
        best = np.array([table[group].max(axis=0) for group in candidates])
        chances = ownership(best + EXPECTED_LOG_ODDS if expected else best)
        # With no stem for a stranger, the least unlikely names are given, however unlikely they are.
        for row, column in zip(*best_pairs(chances if strangers else best), strict=True):
            name, talker = list(ratios)[column], len(labelled) + int(row)
            matches[name] = Match(talker, float(chances[row, column]))
            # An expected owner need only be someone here. One who may be away must surely be this talker.
            is_likely = chances[:, column].sum() > 0.5 if expected else chances[row, column] > SURE
            if is_likely or not strangers:
                names[talker] = name
    return _without_surplus(strangers, clusters, groups, names, matches)


def ownership(log_odds: Real) -> Real:
    """(talkers, samples): the probability that each is each sample's owner, given all of their log-odds.

    A sample has one owner at most, and a talker one sample. The marginals of such a matching come from belief
    propagation (Williams and Lau, 2014). A sample's prior is shared among the talkers.
    """
    odds = np.exp(log_odds.astype(np.float64).clip(-15, 25)) / len(log_odds)
    # This is how far the other talkers leave each sample free for each talker.
    free = np.ones_like(odds)
    for _ in range(50):
        claims = odds / (1 + (odds * free).sum(axis=1, keepdims=True) - odds * free)
        free = 1 / (1 + claims.sum(axis=0) - claims)
    return np.asarray(odds * free / (1 + (odds * free).sum(axis=1, keepdims=True)), np.float32)


def _rejoined(clusters: Clusters, table: Real, *, has_strangers: bool) -> list[list[int]]:
    """Groups of clusters. A sampled voice may have been split by a mood, or to make up the count.

    Two clusters are joined if one sample explains both better than two people and their distinctness do.
    """
    groups = [[n] for n in range(len(clusters))]
    for a, b in combinations(range(clusters.labelled, len(clusters)) if table.size else (), 2):
        # Where there is room for strangers, a cluster need not be any sample's.
        alternatives = table[[a, b]].clip(0) if has_strangers else table[[a, b]]
        advantage = (table[a] + table[b]).max() - alternatives[best_pairs(alternatives)].sum()
        if clusters.distinctness[a, b] < min(advantage, JOINABLE_LOG_ODDS):
            first, second = (next(group for group in groups if n in group) for n in (a, b))
            if first is not second:
                first += second
                groups.remove(second)
    return groups


def _without_surplus(
    allowed: int,
    clusters: Clusters,
    groups: list[list[int]],
    names: list[str | None],
    matches: dict[str, Match],
) -> Naming:
    """Only so many strangers have a stem. The others, who say least, join whoever is most like them."""
    strangers = [n for n, name in enumerate(names) if name is None]
    strangers.sort(key=lambda n: -clusters.seconds[groups[n]].sum())
    kept = [n for n in range(len(groups)) if n not in strangers[allowed:]]
    hosts = strangers[:allowed] or kept

    def talker_of(group: int) -> int:
        if group not in kept:
            group = min(hosts, key=lambda host: clusters.distinctness[groups[group][0], groups[host][0]])
        return kept.index(group)

    talkers = {cluster: talker_of(n) for n, group in enumerate(groups) for cluster in group}
    return Naming(
        [talkers[cluster] for cluster in range(len(clusters))],
        [names[n] for n in kept],
        {name: match._replace(talker=talker_of(match.talker)) for name, match in matches.items()},
    )
