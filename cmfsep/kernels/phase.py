"""phase.c: training waveforms, slid into place and fitted to a complex spectrum.

A spectrum is (2, bins): its real parts, then its imaginary parts. atoms is (rows, 2, bins).
"""

import numpy as np

from cmfsep.arrays import Indices, Real
from cmfsep.kernels.library import LANES, call_by_frame, indices, reals
from cmfsep.system.threads import Threads

# These kernels take this many atoms together.
BATCH_ATOMS = 4


def align(
    targets: Real, emphases: Real, rows: Indices, atoms: Real, cosines: Real, sines: Real, *, threads: Threads
) -> tuple[Real, Real]:
    """For each atom of `rows`, (frames, places): its best delay in steps, and how well it matches there.

    targets: (frames, 2, bins). emphases: (frames, bins). cosines, sines: (bins, LANES), a column a step.
    """
    frames, places = rows.shape
    bins = atoms.shape[2]
    indices(rows, frames, _in_batches(places), below=len(atoms))
    delays, matches = np.empty((2, frames, places), np.float32)
    call_by_frame(
        "align",
        threads,
        [reals(targets, frames, 2, bins), reals(emphases, frames, bins), rows, delays, matches],
        places,
        reals(atoms, len(atoms), 2, bins),
        bins,
        reals(cosines, bins, LANES),
        reals(sines, bins, LANES),
    )
    return delays, matches


def project(
    mixture: Real,
    whitening: Real,
    rows: Indices,
    delays: Indices,
    variances: Real,
    atoms: Real,
    ramps: Real,
    *,
    solves: int,
    focus: float,
    threads: Threads,
) -> tuple[Real, Real]:
    """The delayed atoms' most probable gains, and each source's sum of them: (frames, sources, 2, bins).

    mixture: (frames, 2, bins). whitening: (frames, bins), one over the noise's standard deviation.
    rows, delays, variances and the gains: (frames, sources, places). A delay is a row of ramps.
    """
    frames, sources, places = rows.shape
    bins = atoms.shape[2]
    indices(rows, frames, sources, _in_batches(places), below=len(atoms))
    indices(delays, *rows.shape, below=len(ramps))
    reals(variances, *rows.shape)
    gains = np.empty_like(variances)
    parts = np.empty((frames, sources, 2, bins), np.float32)
    call_by_frame(
        "project",
        threads,
        [
            reals(mixture, frames, 2, bins),
            reals(whitening, frames, bins),
            rows,
            delays,
            variances,
            gains,
            parts,
        ],
        sources,
        places,
        reals(atoms, len(atoms), 2, bins),
        bins,
        reals(ramps, len(ramps), 2, bins),
        solves,
        float(focus),
    )
    return gains, parts


def _in_batches(places: int) -> int:
    return -(-places // BATCH_ATOMS) * BATCH_ATOMS
