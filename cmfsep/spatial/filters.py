"""Linear filters across channels, one in each bin. Spectra are (channels, frames, bins)."""

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, power
from cmfsep.kernels.position import Constants


def covariances(rows: Complex, columns: Complex) -> Complex:
    """The cross-covariance in each bin, (bins, rows, columns), of two spectra of (channels, frames, bins)."""
    sums = [[np.mean(row * column, axis=0) for row in rows] for column in columns.conj()]
    return np.array(sums).T


def filtered(filters: Complex, spectra: Complex) -> Complex:
    """(bins, outputs, inputs) times (inputs, frames, bins) -> (outputs, frames, bins)."""
    by_input = np.ascontiguousarray(filters.T)[:, :, None]
    mixed: Complex = by_input[0] * spectra[0]
    for weights, spectrum in zip(by_input[1:], spectra[1:], strict=True):
        mixed += weights * spectrum
    return mixed


def outer(spectra: Complex) -> Real:
    """(channels, ...) -> (channels², ...): each x xᴴ, real parts below the diagonal and imaginary above."""
    count = len(spectra)
    planes = np.empty((count, *spectra.shape), np.float32)
    for i in range(count):
        planes[i, i] = power(spectra[i])
        for k in range(i):
            product = spectra[i] * spectra[k].conj()
            planes[i, k], planes[k, i] = product.real, product.imag
    return planes.reshape(-1, *spectra.shape[1:])


def whitening(spectra: Complex) -> Complex:
    """Whitening filters, (bins, channels, channels), which undo the microphones' spacing and gains."""
    products = covariances(spectra, spectra).astype(np.complex128)
    products[1:-1] += products[:-2] + products[2:]
    floor = Constants().whitening * np.einsum("fii->f", products).real + TINY
    factors = np.linalg.cholesky(products + floor[:, None, None] * np.eye(len(spectra)))
    return np.linalg.inv(factors).astype(np.complex64)
