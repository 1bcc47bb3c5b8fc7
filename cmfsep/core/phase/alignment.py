"""Slide training waveforms along a frame until their pitch pulses line up with a source's."""

from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Complex, Indices, Real, largest, planes, shares
from cmfsep.core.dictionary import Dictionary
from cmfsep.kernels.library import LANES
from cmfsep.kernels.phase import align
from cmfsep.system.threads import Threads

# Delays are tried this far apart, for so many steps either way. They span a period of a 90 Hz voice.
DELAY_STEP_SECONDS = 0.375e-3
REACH = LANES - 1
# The best delay is then interpolated to one in so many parts of a step.
SUBSTEPS = 6
# Whether a source's waveforms repeat is judged on its loudest so many frames, with so many atoms for each.
PROBE_FRAMES = 128
PROBE_ATOMS = 16
# Noise matches as well upside down, with a contrast near zero. A voice in a dry room has 0.07 to 0.2.
NO_CONTRAST = 0.01
CLEAR_CONTRAST = 0.09


@dataclass(frozen=True)
class Coherence:
    """How a source's waveforms in this mixture relate to those in its training audio.

    cosine: the amplitude and phase of their match, as the waveforms are turned.
    """

    cosine: complex = 0

    @property
    def rotation(self) -> complex:
        """The phase, as a unit number, that the recording chain adds at all frequencies; -1 if it inverts."""
        return self.cosine / abs(self.cosine) if self.cosine else 1

    @property
    def incoherence(self) -> float:
        """0 where the waveforms clearly repeat, 1 where they match no better than chance."""
        return float(np.interp(abs(self.cosine), [NO_CONTRAST, CLEAR_CONTRAST], [1, 0]))


class Aligner:
    def __init__(self, dictionary: Dictionary, threads: Threads) -> None:
        self.atoms, self.threads = dictionary.atoms, threads
        radians = 2 * np.pi * DELAY_STEP_SECONDS * dictionary.grid.spacing * np.arange(dictionary.grid.low)
        angles = np.outer(radians, np.arange(REACH + 1)).astype(np.float32)
        self.cosines, self.sines = np.cos(angles), np.sin(angles)
        delays = np.arange(-REACH * SUBSTEPS, REACH * SUBSTEPS + 1) / SUBSTEPS
        self.ramps: Complex = np.exp(-1j * np.outer(delays, radians)).astype(np.complex64)

    def align(self, target: Complex, emphasis: Real, rows: Indices) -> tuple[Indices, Real]:
        """For each atom of `rows`, (frames, a multiple of 4): its best row of `ramps`, and its match."""
        delays, matches = align(
            planes(target), emphasis, rows, self.atoms, self.cosines, self.sines, threads=self.threads
        )
        return np.rint((delays + REACH) * SUBSTEPS).astype(np.int32).clip(0, len(self.ramps) - 1), matches

    def coherence(
        self, target: Complex, emphasis: Real, rows: Indices, prior: Real, level: Real
    ) -> Coherence:
        """Match the loudest frames under four quarter turns. If phase repeats, the scores trace a cosine."""
        loud = largest(level, PROBE_FRAMES)
        rows = np.take_along_axis(rows[loud], largest(prior[loud], PROBE_ATOMS), axis=1)
        cosine = 0j
        for rotation in (1, 1j, -1, -1j):
            _, matches = self.align(target[loud] / rotation, emphasis[loud], rows)
            cosine += rotation * float(matches.max(axis=1) @ shares(level[loud])) / 2
        return Coherence(cosine)
