"""No-train: factorise the mixture itself, and make each basis a source."""

import numpy as np

from cmfsep.arrays import Complex, norms, power
from cmfsep.core.dictionary import Source, from_factors
from cmfsep.core.magnitude import nmf
from cmfsep.core.phase import kameoka
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import audible
from cmfsep.progress import no_progress
from cmfsep.settings import Settings

NMF_STEPS = 100
# At most this many time-frequency cells are factorised, which is two minutes at 16 kHz.
MAX_CELLS = 1 << 22


def learn_components(
    spectra: list[Complex], grid: Grid, count: int, settings: Settings
) -> list[list[Source]]:
    """Learn `count` sources, lowest centroid first, from the mixture's spectra, each (frames, bins)."""
    stride = -(-sum(part.size for part in spectra) // MAX_CELLS)
    spectrum = np.concatenate([part[::stride] for part in spectra])
    if spectrum.any():  # noqa: SIM108
        spectrum = spectrum[audible(power(spectrum).sum(axis=1))]
    else:
        # Silence cannot be normalised, so a flat spectrum takes its place.
        spectrum = spectrum + 1
    spectrum /= norms(np.abs(spectrum)).mean()
    # A sparsity penalty would favour bases that hold a whole frame, and so several sources.
    bases, weights = nmf.factorise(
        np.abs(spectrum), count, steps=NMF_STEPS, sparsity=0, euclidean=settings.euclidean
    )
    if settings.model == "kameoka":
        bases = kameoka.factorise(spectrum, bases, weights, no_progress)
    centres = np.square(bases) @ np.arange(grid.bins)
    return [[from_factors(bases[[k]], grid)] for k in np.argsort(centres, kind="stable")]
