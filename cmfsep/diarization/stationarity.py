"""What the sources' levels in a plain separation say of their turns. `powers` is (sources, frames)."""

import numpy as np

from cmfsep.arrays import TINY, Flags, Real, shares
from cmfsep.dsp.smoothing import dilate, nearby

FAIR = 0.15  # of the power. A fit leaks less than this to sources that are silent.
STOPPED = 0.35  # of its power when alone: a source that falls below this has stopped
LEAKED = 0.1  # and so has one that is never alone, below this share of its mean
GAPS = 0.15  # the share of speech that is the gaps between its words


def goes_on(powers: Real, solo: Flags) -> Flags:
    """(sources,): which go on while the others speak, as a noise or an accompaniment does.

    solo: (sources, frames), where each seems to be alone. What only leaks into a source from the others
    stops whenever they do, so the gaps between their words tell.
    """
    result = np.zeros(len(solo), bool)
    for j, own in enumerate(solo):
        theirs = dilate(np.delete(solo, j, axis=0).sum(axis=0) > 0, 3)
        if theirs.any():
            mine, rest = powers[j, theirs], np.delete(powers, j, axis=0).sum(axis=0)[theirs]
            in_gaps = mine[rest <= np.quantile(rest, GAPS)]
            if own.any():
                result[j] = np.median(in_gaps) > STOPPED * np.median(powers[j, own])
            else:
                result[j] = in_gaps.mean() > LEAKED * mine.mean()
    return result


def sounding(powers: Real) -> Flags:
    """Where each source holds a fair share of a sound that is not a pause."""
    levels = nearby(powers, 3).mean(axis=-1)
    audible = levels > 1e-3 * np.percentile(levels.sum(axis=0), 95) + TINY
    return np.asarray(audible & (shares(levels) > FAIR))
