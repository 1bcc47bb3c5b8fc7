"""The multichannel Wiener filter: from the stems of a downmix to their images in every channel.

The image of source j is v_j R_j (Σ_k v_k R_k)⁻¹ x, with powers v and spatial covariances R (Duong, Vincent
and Gribonval, 2010). It is blended with the downmix's own split as far as the sources are not separable.
"""

from collections.abc import Iterator
from itertools import pairwise
from types import EllipsisType

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, power, shares
from cmfsep.dsp.stft import Stft
from cmfsep.kernels.position import MAX_CHANNELS, wiener
from cmfsep.spatial.channels import Channels
from cmfsep.spatial.covariances import BLOCK, fit_covariances
from cmfsep.spatial.filters import covariances, filtered, whitening
from cmfsep.spatial.separability import separability

WINDOW = 0.384  # seconds: most of a room's response must fit in one frame
BAND, MOST_BANDS = 8000, 3  # Hz that are modelled at once. Above them, all is shared as the downmix was.
EMPTY = 1e-8  # and so is a band with less of the energy
ABSENT = 1e-10  # a component with less of the strongest one's energy is rounding error
SILENT = 1e-6  # and a source with less of the strongest one's has no position
CANCELLING = 0.1  # of its sources' power; a downmix that has less in a cell says little of their ratios


def spatialise(stems: Real, downmix: Real, channels: Channels, rate: int, *, whole: bool) -> Iterator[Real]:
    """Yield each channel's stems, (sources, samples), given those of the mix with the weights `downmix`.

    whole: whether those sum to the mix. If not they are models, and all get its place in the image.
    """
    spread = channels.covariance @ downmix
    panning = (spread / (spread @ downmix + TINY)).astype(np.float32)
    axes, strengths = channels.axes()
    axes = axes[strengths > ABSENT][:MAX_CHANNELS]
    energies = np.einsum("js,js->j", stems, stems)
    sounding = np.flatnonzero(energies >= SILENT * energies.max())
    if not whole or len(axes) < 2 or len(sounding) < 2:
        yield from (gain * stems for gain in panning)
        return
    stft = Stft.lasting(WINDOW, rate)
    components = channels.mixed(np.eye(len(axes), dtype=np.float32) if len(panning) == len(axes) else axes)
    spectra, ratios = (np.stack([stft.analyse(x) for x in rows]) for rows in (components, stems[sounding]))
    del components
    # A band at a time and in place, to bound the memory: spectra are whitened, and parts become ratios.
    bands: list[tuple[tuple[EllipsisType, slice], Complex, Complex]] = []
    total = sum(float(power(spectrum).sum()) for spectrum in spectra)
    count = max(round(rate / 2 / BAND), 1)
    for edges in pairwise(np.linspace(0, stft.bins, count + 1).astype(int)):
        bins = np.s_[..., slice(*edges)]
        parts = ratios[bins].copy()
        ratios[bins] = _ratios(parts)
        if len(bands) < MOST_BANDS and power(spectra[bins]).sum() > EMPTY * total:
            spectra[bins] = whitened = filtered(whitening(spectra[bins]), spectra[bins])
            products = covariances(whitened, whitened) + 1e-6 * np.eye(len(axes), dtype=np.float32)
            bands.append((bins, _images(whitened, parts, ratios[bins]), np.linalg.inv(products)))
    # Every channel is a filtered sum of the components, and a rest that is shared as the downmix was.
    for channel, gain in enumerate(panning):
        rest, placed = stft.analyse(channels.one(channel))[None], gain * stems
        filters = [covariances(rest[bins], spectra[bins]) @ inverse for bins, _, inverse in bands]
        for (bins, *_), own in zip(bands, filters, strict=True):
            rest[bins] -= filtered(own, spectra[bins])
        for index, source in enumerate(sounding):
            part = ratios[index] * rest
            for (bins, images, _), own in zip(bands, filters, strict=True):
                part[bins] += filtered(own, images[index])
            placed[source] = stft.synthesise(part[0], stems.shape[1])
        yield placed


def _ratios(parts: Complex) -> Complex:
    """Each source's complex share of the downmix. Sources in one place have the same of every channel."""
    ratios: Complex = parts * parts.sum(axis=0).conj() + CANCELLING * power(parts) + TINY
    ratios *= 1 / ratios.real.sum(axis=0)
    return ratios


def _images(whitened: Complex, parts: Complex, ratios: Complex) -> Complex:
    """Each source's part of each component, from its part of the downmix."""
    heard, mixed = power(parts), parts.sum(axis=0, keepdims=True)
    spatial, powers = fit_covariances(whitened, heard)
    images = wiener(whitened, spatial, powers, BLOCK)
    # Where position tells little, the downmix's own split is better: it knows the sources' waveforms.
    steering = (covariances(whitened, mixed)[:, :, 0] / (power(mixed[0]).mean(axis=0)[:, None] + TINY)).T[
        :, None
    ]
    side, moved = whitened - steering * mixed, np.zeros_like(whitened)
    for image, part, ratio, told in zip(images, parts, ratios, separability(side, parts, heard), strict=True):
        change = steering * part + ratio * side - image
        change *= 1 - told
        image += change
        moved += change
    for image, share in zip(images, shares(powers), strict=True):
        image -= share * moved
    return images
