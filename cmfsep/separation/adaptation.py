"""Attune a solver to one recording, before any of it is separated."""

import numpy as np

from cmfsep.audio.recording import Recording
from cmfsep.core.solver import Solver
from cmfsep.dsp.noise_floor import track_floor
from cmfsep.dsp.statistics import Statistics, sample_spectra
from cmfsep.dsp.stft import Stft
from cmfsep.progress import Progress

SAMPLE_SECONDS = 60  # spread evenly over the recording


def adapt_to(
    solver: Solver, recording: Recording, levels: Statistics, stft: Stft, progress: Progress, *, adapt: bool
) -> Solver:
    """A solver that knows this recording. The given one is left as it is, to serve other recordings.

    adapt: whether the trained sources may change too, and not only the catch-all.
    """
    if not (solver.has_background(adapt=adapt) and levels.downmix.any()):
        return solver
    grid = solver.grid
    spectra = sample_spectra(recording, levels, stft, grid, SAMPLE_SECONDS, progress)
    observed = np.concatenate([grid.detail.pool(np.abs(spectrum)) for spectrum in spectra])
    # Frames that share no samples are enough to learn from, and silent ones teach nothing.
    kept = np.flatnonzero(observed.any(axis=1))[:: grid.overlap]
    if not len(kept):
        return solver
    scale = 1 / float(np.linalg.norm(levels.downmix.astype(np.float64)))
    return solver.adapted(observed[kept], track_floor(observed, grid)[kept], scale, adapt=adapt)
