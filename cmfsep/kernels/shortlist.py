"""shortlist.c: the bases that each frame may need."""

import numpy as np

from cmfsep.arrays import Indices, Real
from cmfsep.kernels.library import call_by_frame, indices, reals
from cmfsep.system.threads import Threads


def shortlist(
    target: Real,
    bases: Real,
    spans: Indices,
    places: Indices,
    *,
    steps: int,
    neglect: float,
    threads: Threads,
) -> tuple[Indices, Real]:
    """Each frame's most promising bases, and their shares of it: both (frames, places[-1]).

    target: (frames, bands), each frame summing to one. bases: (rows, bands), each divided by its cost.
    Source j owns the rows spans[j, 0] to spans[j, 1], and fills the columns places[j] to places[j + 1].
    """
    frames, bands = target.shape
    rows = len(bases)
    sources = len(spans)
    indices(spans, sources, 2, below=rows + 1)
    indices(places, sources + 1, below=rows + 1)
    if places[0] or (np.diff(spans.ravel()) < 0).any() or (np.diff(places) < 0).any():
        raise ValueError("a kernel was given spans or places that do not rise")
    chosen = np.tile(np.repeat(spans[:, 0], np.diff(places)), (frames, 1))
    shares = np.zeros(chosen.shape, np.float32)
    call_by_frame(
        "shortlist",
        threads,
        [reals(target, frames, bands), chosen, shares],
        reals(bases, rows, bands),
        bands,
        sources,
        spans,
        places,
        steps,
        float(neglect),
    )
    return chosen, shares
