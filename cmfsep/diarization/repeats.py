"""Speech that a recording holds more than once, as an advert, an announcement or a loop is.

A repeat is no new evidence. Taken as such, any phrase that comes often enough would pass for one more talker.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import TINY, Flags, norms
from cmfsep.diarization.embedding import Segments
from cmfsep.dsp.smoothing import smooth
from cmfsep.dsp.whitening import whitening

# A repeat's squared distance from its original is less than this share of its squared distance from the mean.
# The same person's other words lie farther.
MAX_REPEAT_DISTANCE = 0.75
# This share of the mean variance is added to each variance before whitening.
SHRINKAGE = 0.3
# This many segments are compared with all earlier ones at once.
BLOCK_SEGMENTS = 256


@dataclass(frozen=True)
class Sounds:
    """first: the segments in which a sound is first heard. index: for each segment, which of those it is."""

    segments: Segments
    first: NDArray[np.intp]
    index: NDArray[np.intp]

    @classmethod
    def of(cls, segments: Segments, labelled: Flags) -> "Sounds":
        """A repeat that has a label on it counts as a sound of its own."""
        originals = np.where(labelled, np.arange(len(segments)), first_heard(segments))
        return cls(segments, *np.unique(originals, return_inverse=True))

    @cached_property
    def unique(self) -> Segments:
        return self.segments[self.first]


def first_heard(segments: Segments) -> NDArray[np.intp]:
    """For each segment, the earliest one with the same sound: most often itself."""
    points = np.hstack([segments.session, segments.voice])
    points -= points.mean(axis=0)
    # Who speaks fills a few directions. Whitened, those count no more than the many of what is said.
    points = points @ whitening(points, ridge=SHRINKAGE * points.var() + TINY)
    squares = np.square(norms(points))
    nearest = np.zeros(len(points), np.intp)
    distances = np.zeros_like(squares)
    for start in range(1, len(points), BLOCK_SEGMENTS):
        block = np.s_[start : start + BLOCK_SEGMENTS]
        table = points[block] @ (-2 * points[: block.stop].T) + squares[: block.stop]
        table[:, start:][np.triu_indices(len(table))] = np.inf
        nearest[block] = table.argmin(axis=1)
        distances[block] = table.min(axis=1) + squares[block]
    # A rare talker is far from the mean, and so near to their own other words by comparison.
    ratios = distances / (np.minimum(squares, np.median(squares)) + TINY)
    # The first segment has no earlier one, so it gets the ratio of any two that are unrelated.
    ratios[0] = 2
    first = np.arange(len(points))
    # A repeat may be cut at other places, so its neighbours have a say.
    for n in np.flatnonzero(np.minimum(ratios, smooth(ratios, 0)) < MAX_REPEAT_DISTANCE):
        first[n] = first[nearest[n]]
    return first
