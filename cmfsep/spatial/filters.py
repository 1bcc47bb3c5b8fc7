"""Linear filters across channels, one in each bin. Spectra are (channels, frames, bins)."""

import numpy as np

from cmfsep.arrays import TINY, Complex

WHITENING = 1e-3  # of a bin's power; a fainter direction is not raised to the level of the others


def covariances(rows: Complex, columns: Complex) -> Complex:
    """Two of (channels, frames, bins) -> (bins, rows, columns): their covariance in each bin."""
    sums = [[np.mean(row * column, axis=0) for row in rows] for column in columns.conj()]
    return np.array(sums).T


def filtered(filters: Complex, spectra: Complex) -> Complex:
    """(bins, outputs, inputs) times (inputs, frames, bins) -> (outputs, frames, bins)."""
    by_input = np.ascontiguousarray(filters.T)[:, :, None]
    mixed: Complex = by_input[0] * spectra[0]
    for weights, spectrum in zip(by_input[1:], spectra[1:], strict=True):
        mixed += weights * spectrum
    return mixed


def whitening(spectra: Complex) -> Complex:
    """(bins, channels, channels): after it, the microphones' spacing and gains no longer matter."""
    products = covariances(spectra, spectra).astype(np.complex128)
    products[1:-1] += products[:-2] + products[2:]
    floor = WHITENING * np.einsum("fii->f", products).real + TINY
    factors = np.linalg.cholesky(products + floor[:, None, None] * np.eye(len(spectra)))
    return np.linalg.inv(factors).astype(np.complex64)
