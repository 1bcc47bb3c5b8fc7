"""The user's labels as the first clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Flags, Real
from cmfsep.diarization.embedding import Segments
from cmfsep.diarization.label_prior import LabelPrior
from cmfsep.turns import Turn

# A frame counts for this little where it is labelled with another name too.
SHARED_WEIGHT = np.float32(0.1)


@dataclass(frozen=True)
class Anchors:
    """heard: the names whose labels lie on speech. cover: (segments, heard), how much of each they mark.

    unheard: the other names. They have no cluster, and are learned from their own frames alone.
    alone: by name, the frames that have no other name's label.
    """

    heard: list[str]
    cover: Real
    unheard: list[str]
    alone: dict[str, Flags]

    @classmethod
    def of(cls, labels: Sequence[Turn], segments: Segments, length: int) -> "Anchors":
        names = list(dict.fromkeys(turn.name for turn in labels))
        marked = LabelPrior.of(names, labels, length).depth > 0
        alone = marked & (marked.sum(axis=0) == 1)
        cover = segments.means((alone + SHARED_WEIGHT * marked).T)
        is_heard = cover.max(axis=0) >= SHARED_WEIGHT
        return cls(
            [name for name, heard in zip(names, is_heard, strict=True) if heard],
            cover[:, is_heard],
            [name for name, heard in zip(names, is_heard, strict=True) if not heard],
            dict(zip(names, alone, strict=True)),
        )
