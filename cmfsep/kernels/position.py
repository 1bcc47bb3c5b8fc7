"""position.c: in each cell, a source's covariance across the channels is its power times its shape.

spectra is (channels, frames, bins), and parts (sources, frames, bins): the sources in a downmix of those.
"""

from typing import NamedTuple

import numpy as np

from cmfsep.arrays import Complex, Real
from cmfsep.kernels.library import LANES, Argument, call, complexes, reals

MAX_CHANNELS = 4
BLOCK = 8  # frames that share a shape


class Constants(NamedTuple):
    whitening: float = 1e-3  # of a bin's power; a fainter direction is not raised to the level of the others
    faint: float = 0.03  # of a bin's mean power; fainter cells count for less
    open: float = 0.15  # of a cell's power is open to a source that fills its frame, whatever the split says
    trust: float = 0.1  # in the downmix's split, at each step
    loading: float = 3e-3  # of a source's sound may come from anywhere
    cancelling: float = 0.1  # of its sources' power; a downmix that has less says little of their ratios
    idle: float = 0.02  # where position has no more say than this in any frame, no shapes are fitted


class Sides(NamedTuple):
    """Sums over each block of frames. The sides are what the downmix does not predict of the channels.

    crosses: (sources, channels, blocks, bins), of the sides times each part's conjugate.
    own: (sources, blocks, bins), of the parts' powers. there: (blocks, bins), of a side's, plus `faint`.
    """

    crosses: Complex
    own: Real
    there: Real


def sides(spectra: Complex, parts: Complex, bins: range, stride: int) -> Sides:
    """Of every `stride`th run of LANES of these bins."""
    blocks, width = -(-spectra.shape[1] // BLOCK), int(np.sum(np.arange(len(bins)) // LANES % stride == 0))
    found = Sides(
        np.zeros((len(parts), len(spectra), blocks, width), np.complex64),
        np.zeros((len(parts), blocks, width), np.float32),
        np.zeros((blocks, width), np.float32),
    )
    call("sides", *_scene(spectra, parts, bins), stride, width, *found)
    return found


def place(
    spectra: Complex,
    parts: Complex,
    bins: range,
    images: Complex,
    *,
    presence: Real,
    weights: Real,
    memory: Real,
    steps: int,
    told: Real,
    band: int,
    ratios: bool,
) -> None:
    """Fill these bins of images, (all sources but the last, channels, frames, bins).

    presence, weights: (sources, frames), each one's share of a frame, and the frame's weight in its shape.
    memory: (sources, blocks, blocks), the weight of each block in each one's shape.
    told: (any number, sources, frames), the say of position in each `band` bins, a multiple of LANES.
    ratios: whether to leave in the parts each of those sources' complex share of the downmix.
    """
    (sources, frames, _), blocks = parts.shape, -(-spectra.shape[1] // BLOCK)
    fit = (
        reals(presence, sources, frames),
        reals(weights, sources, frames),
        reals(memory, sources, blocks, blocks),
    )
    blend = reals(told, max(len(told), 1), sources, frames), len(told), max(band, 1), int(ratios)
    call(
        "place",
        *_scene(spectra, parts, bins),
        *fit,
        steps,
        *blend,
        complexes(images, sources - 1, *spectra.shape),
    )


def _scene(spectra: Complex, parts: Complex, bins: range) -> list[Argument]:
    (channels, *cells), sources = spectra.shape, len(parts)
    if not (2 <= channels <= MAX_CHANNELS and 0 <= bins.start <= bins.stop <= cells[1]):
        raise ValueError(
            f"a kernel was given {bins} of {spectra.shape}; expected 2 to {MAX_CHANNELS} channels"
        )
    arrays = complexes(spectra, channels, *cells), complexes(parts, sources, *cells)
    return [
        channels,
        sources,
        *cells,
        BLOCK,
        np.array(Constants(), np.float32),
        *arrays,
        bins.start,
        bins.stop,
    ]
