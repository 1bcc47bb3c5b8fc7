"""turns.c: how the phase of each cell turns from its neighbours', for the networks."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Real
from cmfsep.kernels.library import call, complexes, indices, reals


def pooled_turns(spectrum: Complex, expected: Complex, starts: NDArray[np.intp], silence: Real) -> Real:
    """(1 + frames, bins) -> (4, frames, bands), as turns.c says. starts: the first bin of each band."""
    frames, bins = len(spectrum) - 1, spectrum.shape[1]
    turns = np.empty((4, frames, len(starts)), np.float32)
    edges = np.append(starts, bins).astype(np.int32)
    call(
        "phase_turns",
        frames,
        bins,
        complexes(spectrum, 1 + frames, bins),
        complexes(expected, bins),
        len(starts),
        indices(edges, len(edges), below=bins + 1),
        reals(silence, frames),
        turns,
    )
    return turns
