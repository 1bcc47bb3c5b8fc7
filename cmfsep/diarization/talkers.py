"""The talkers as the clusters have them, once they are named and before their turns are refined."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Flags, Real
from cmfsep.diarization.clustering import Clusterer, Labels
from cmfsep.diarization.counting import Count
from cmfsep.diarization.embedding import Segments
from cmfsep.diarization.naming import Naming
from cmfsep.diarization.repeats import Sounds
from cmfsep.diarization.verification import distinctness


@dataclass(frozen=True)
class Talkers:
    """clustered, margins, distinctness, rival: as in `Evidence`. divisible: who would then be two people."""

    names: list[str | None]
    clustered: Flags
    margins: Real
    distinctness: Real
    rival: float
    divisible: int | None

    @classmethod
    def of(
        cls, naming: Naming, unheard: Sequence[str], count: Count, sounds: Sounds, length: int
    ) -> "Talkers":
        """unheard: labelled names that have no cluster. length: of the recording, in frames."""
        names, labels = [*naming.names, *unheard], np.array(naming.talkers)[count.chosen.labels]
        margins = np.zeros((len(names), length), np.float32)
        by_segment = _margins(sounds.unique, labels, len(names))[sounds.index]
        for margin, (start, stop) in zip(by_segment, sounds.segments.spans, strict=True):
            margins[:, start:stop] = margin[:, None]
        # Nothing shows that a talker with no cluster is like any other.
        scores = distinctness(sounds.unique, labels, len(naming.names))
        scores = np.pad(scores, (0, len(unheard)), constant_values=np.inf)

        # Strangers who had to share a stem are evidence of more talkers too.
        strangers = sum(naming.names[talker] is None for talker in naming.talkers)
        rival = count.chosen if strangers > naming.names.count(None) else count.rival
        return cls(
            names,
            sounds.segments.cover(labels[sounds.index], len(names), length),
            margins,
            scores,
            rival.plausibility if rival else -np.inf,
            _divided(labels, rival.labels) if rival else None,
        )


def _margins(segments: Segments, labels: Labels, count: int) -> Real:
    """(segments, talkers): by how many nats each talker's mean fits a segment better than any other's."""
    if count == 1:
        return np.zeros((len(labels), 1), np.float32)
    clusterer = Clusterer.by_voice(segments, anchors=np.zeros((len(segments), 0), np.float32))
    scores = clusterer.scores(np.eye(count, dtype=np.float32)[labels])
    second, best = np.sort(scores, axis=1)[:, -2:].T
    return np.asarray(scores - np.where(scores == best[:, None], second[:, None], best[:, None]))


def _divided(labels: Labels, finer: Labels) -> int:
    """The label that has the most segments outside its largest finer cluster."""
    table = np.zeros((labels.max() + 1, finer.max() + 1), np.intp)
    np.add.at(table, (labels, finer), 1)
    return int((table.sum(axis=1) - table.max(axis=1)).argmax())
