"""Speaker identification: which clusters are the enrolled talkers. A name never goes to a stranger."""

import numpy as np

from cmfsep.arrays import Real
from cmfsep.diarization.counting import DISTINCT, Clusters
from cmfsep.dsp.assignment import best_pairs


def identify(
    clusters: Clusters, matches: Real, labels: int, room: int, least: int = 1, presence: float = 0
) -> list[int]:
    """The talker of each cluster: the labels' first, then the samples', and then at most `room` others.

    matches: (clusters, samples), the log-odds that each is that sample's voice. least: as the user counted.
    presence: log-odds that are added for a name to be given at all.
    """
    (count, samples), distinctness = matches.shape, clusters.distinctness
    talkers = [n if n < labels else -1 for n in range(count)]
    if samples and count > labels:
        # With no room for strangers, the least unlikely names are given.
        scores = (matches[labels:] + presence).clip(0) if room else matches[labels:]
        for row, sample in zip(*best_pairs(scores), strict=True):
            if scores[row, sample] > 0 or not room:
                talkers[labels + row] = labels + sample
        # A voice that was split goes to one name, if its match outweighs what tells the two clusters apart.
        for n in np.argsort(clusters.seconds[labels:]) + labels:
            own = matches[n, talkers[n] - labels] if talkers[n] >= 0 else 0 if count > least else np.inf
            for other, talker in enumerate(talkers):
                most = DISTINCT if talkers[n] >= 0 else np.inf
                if talker >= labels and distinctness[n, other] < min(most, matches[n, talker - labels] - own):
                    talkers[n] = talker
    strangers = sorted((n for n in range(count) if talkers[n] < 0), key=lambda n: -clusters.seconds[n])
    for number, n in enumerate(strangers):
        hosts = strangers[:room] or [other for other in range(count) if other not in strangers]
        nearest = min(hosts, key=lambda other: distinctness[n, other])
        talkers[n] = labels + samples + number if number < room else talkers[nearest]
    return talkers
