"""position.c: in each cell, a source's covariance across the channels is its power times its shape.

spectra is (channels, frames, bins), and parts (sources, frames, bins): the sources in a downmix of those.
"""

from typing import NamedTuple

import numpy as np

from cmfsep.arrays import Complex, Real
from cmfsep.kernels.library import LANES, Argument, call, complexes, reals

MAX_CHANNELS = 4
# A source's shape is constant over a block of this many frames.
BLOCK_FRAMES = 8


class Constants(NamedTuple):
    """The fields of the struct of this name in position.c, in its order."""

    # Whitening does not raise a direction that has less than this share of a bin's power.
    whitening: float = 1e-3
    # Cells with less than this share of their bin's mean power count for less.
    faint: float = 0.03
    # A source that fills its frame may claim this share of a cell's power, whatever the downmix's split says.
    open: float = 0.15
    # The downmix's split has this weight at each step.
    trust: float = 0.1
    # This share of a source's sound may come from any direction, which is diagonal loading.
    loading: float = 3e-3
    # Where the sources cancel to below this share of their power, the downmix says little of their ratios.
    cancelling: float = 0.1
    # No shapes are fitted where the separability is no more than this in every frame.
    idle: float = 0.02


class Sides(NamedTuple):
    """Sums over each block of frames. The sides are what the downmix does not predict of the channels.

    crosses: (sources, channels, blocks, bins), of the sides times each part's conjugate.
    own: (sources, blocks, bins), of the parts' powers.
    there: (blocks, bins), of a side's power, plus `Constants.faint`.
    """

    crosses: Complex
    own: Real
    there: Real


def sides(spectra: Complex, parts: Complex, bins: range, stride: int) -> Sides:
    """The sums for every `stride`th run of LANES of these bins."""
    blocks = -(-spectra.shape[1] // BLOCK_FRAMES)
    width = int(np.count_nonzero(np.arange(len(bins)) // LANES % stride == 0))
    found = Sides(
        np.zeros((len(parts), len(spectra), blocks, width), np.complex64),
        np.zeros((len(parts), blocks, width), np.float32),
        np.zeros((blocks, width), np.float32),
    )
    call("sides", *_common_arguments(spectra, parts, bins), stride, width, *found)
    return found


def place(
    spectra: Complex,
    parts: Complex,
    bins: range,
    images: Complex,
    *,
    presence: Real,
    memory: Real,
    steps: int,
    told: Real,
    band: int,
    ratios: bool,
) -> None:
    """Fill these bins of images, (all sources but the last, channels, frames, bins).

    presence: (sources, frames), each source's share of each frame.
    memory: (sources, blocks, blocks), the weight of each block in each block's shape.
    told: (bands, sources, frames), the separability: how far position is trusted over the downmix's split.
    band: the width of those bands in bins, which is a multiple of LANES.
    ratios: whether to overwrite those sources' parts with their complex shares of the downmix.
    """
    sources, frames, _ = parts.shape
    blocks = -(-spectra.shape[1] // BLOCK_FRAMES)
    call(
        "place",
        *_common_arguments(spectra, parts, bins),
        reals(presence, sources, frames),
        reals(memory, sources, blocks, blocks),
        steps,
        reals(told, max(len(told), 1), sources, frames),
        len(told),
        max(band, 1),
        int(ratios),
        complexes(images, sources - 1, *spectra.shape),
    )


def _common_arguments(spectra: Complex, parts: Complex, bins: range) -> list[Argument]:
    channels, *cells = spectra.shape
    sources = len(parts)
    if not (2 <= channels <= MAX_CHANNELS and 0 <= bins.start <= bins.stop <= cells[1]):
        raise ValueError(
            f"a kernel was given {bins} of {spectra.shape}; expected 2 to {MAX_CHANNELS} channels"
        )
    arrays = complexes(spectra, channels, *cells), complexes(parts, sources, *cells)
    return [
        channels,
        sources,
        *cells,
        BLOCK_FRAMES,
        np.array(Constants(), np.float32),
        *arrays,
        bins.start,
        bins.stop,
    ]
