"""What fitting one spectrum finds. Rendering makes stems of it."""

from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Complex, Real
from cmfsep.dsp.bands import Grid


@dataclass(frozen=True)
class PhaseModel:
    """The sources as complex spectra, in the lowest bins: both arrays are (sources, frames, those bins).

    claims: each source's share of what the waveforms leave unexplained.
    sources: the indices of the sources that have waveforms. The other sources' waveforms are zero.
    """

    waveforms: Complex
    claims: Real
    sources: list[int]

    def estimates(self, spectrum: Complex) -> Complex:
        """The waveforms, made to sum to the spectrum that they were fitted to."""
        residual = spectrum[:, : self.waveforms.shape[2]] - self.waveforms.sum(axis=0)
        estimates: Complex = self.waveforms + self.claims * residual
        return estimates


@dataclass(frozen=True)
class Fit:
    """power: (sources, frames, detail bands), the square of each source's pooled magnitudes.

    phase: None where the sources share the mixture's.
    """

    grid: Grid
    power: Real
    phase: PhaseModel | None = None

    def merged(self, ownership: Real) -> "Fit":
        """Mix the sources into fewer. `ownership` is (new sources, sources), and its columns sum to one."""
        phase = self.phase
        if phase:
            waveforms = np.tensordot(ownership, phase.waveforms, 1).astype(np.complex64)
            claims = np.tensordot(ownership, phase.claims, 1).astype(np.float32)
            phase = PhaseModel(waveforms, claims, list(range(len(ownership))))
        return Fit(self.grid, np.tensordot(ownership, np.sqrt(self.power), 1) ** 2, phase)
