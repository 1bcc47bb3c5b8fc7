"""position.c: in each cell, a source's covariance across the channels is its power times its shape.

spectra is (channels, frames, bins), and powers (sources, frames, bins). spatial is (blocks, sources,
channels², bins), with one shape for each `block` of frames, laid out as `outer` lays out a frame.
"""

import numpy as np

from cmfsep.arrays import Complex, Real, power
from cmfsep.kernels.library import Argument, call, complexes, reals

MAX_CHANNELS = 4


def outer(spectra: Complex) -> Real:
    """(channels, ...) -> (channels², ...), each x xᴴ by rows, with imaginary parts mirrored above."""
    count = len(spectra)
    planes = np.empty((count, *spectra.shape), np.float32)
    for i in range(count):
        planes[i, i] = power(spectra[i])
        for k in range(i):
            product = spectra[i] * spectra[k].conj()
            planes[i, k], planes[k, i] = product.real, product.imag
    return planes.reshape(-1, *spectra.shape[1:])


def improve(
    spectra: Complex,
    spatial: Real,
    powers: Real,
    block: int,
    *,
    priors: Real,
    trust: float,
    frame_weights: Real,
    cell_weights: Real,
) -> Real:
    """One step on the powers, in place, which ends `trust` of the way to the priors.

    Returns each block's sum of the sources' second moments under the old powers, like `spatial`. Each is
    over the cell's whole power, and is weighted by the source's share of that, by frame_weights,
    (sources, frames), and by cell_weights, (frames, bins).
    """
    moments = np.empty_like(spatial)
    weights = reals(frame_weights, *powers.shape[:2]), reals(cell_weights, *powers.shape[1:])
    model = _model(spectra, spatial, powers, block)
    call("improve_positions", *model, reals(priors, *powers.shape), float(trust), *weights, moments)
    return moments


def wiener(spectra: Complex, spatial: Real, powers: Real, block: int) -> Complex:
    """Each source's expected part of every channel: (sources, channels, frames, bins)."""
    images = np.empty((len(powers), *spectra.shape), np.complex64)
    call("wiener", *_model(spectra, spatial, powers, block), images)
    return images


def _model(spectra: Complex, spatial: Real, powers: Real, block: int) -> list[Argument]:
    (channels, frames, bins), sources = spectra.shape, len(powers)
    if not 2 <= channels <= MAX_CHANNELS:
        raise ValueError(f"a kernel was given {channels} channels; expected 2 to {MAX_CHANNELS}")
    return [
        *(channels, sources, frames, bins, block),
        complexes(spectra, channels, frames, bins),
        reals(spatial, -(-frames // block), sources, channels**2, bins),
        reals(powers, sources, frames, bins),
    ]
