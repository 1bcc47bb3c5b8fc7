"""The multichannel Wiener filter: from the stems of a downmix to their images in every channel.

The image of source j is v_j R_j (Σ_k v_k R_k)⁻¹ x, with powers v and spatial covariances R (Duong, Vincent
and Gribonval, 2010). It is blended with the downmix's own split as far as the sources are not separable.
The fit starts from that split. Unlike the usual model's, R_j may change with time, since people move.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from cmfsep.arrays import TINY, Complex, Real, shares
from cmfsep.dsp.smoothing import smooth
from cmfsep.dsp.stft import Stft
from cmfsep.kernels.position import BLOCK, MAX_CHANNELS, place, sides
from cmfsep.spatial.channels import Channels
from cmfsep.spatial.filters import covariances, filtered
from cmfsep.spatial.separability import BAND, separability

WINDOW = 0.384  # seconds: most of a room's response must fit in one frame
SPAN = 8000  # Hz that share their sources' presence
STRIDES = 1, 4, 8  # in each, one in so many bins tell if the sources are apart. Higher spans have no model,
EMPTY = 1e-8  # nor has one with less of the energy
STEPS = 7  # more would fit the room's noise
ABSENT = 1e-10  # a component with less of the strongest one's energy is rounding error
SILENT = 1e-6  # and a source with less of the strongest one's has no position
MEMORY = 3.5  # blocks of sound over which a source is taken to keep still
RESTLESS = 8  # times as fast as that is how it moves while silent
ALWAYS = 0.02  # the weight of the rest of the segment
CROWDED = 0.02  # the weight of a frame that a source does not have to itself


def spatialise(stems: Real, downmix: Real, channels: Channels, rate: int, *, whole: bool) -> Iterator[Real]:
    """Yield each channel's stems, (sources, samples), given those of the mix with the weights `downmix`.

    whole: whether those sum to the mix. If not they are models, and all get its place in the image.
    """
    spread = channels.covariance @ downmix
    panning = (spread / (spread @ downmix + TINY)).astype(np.float32)
    axes, strengths = channels.axes()
    axes = axes[strengths > ABSENT][:MAX_CHANNELS]
    energies = np.einsum("js,js->j", stems, stems)
    # The loudest comes last, and is what the others leave.
    sounding = [j for j in np.argsort(energies, kind="stable") if energies[j] >= SILENT * energies.max()]
    if not whole or len(axes) < 2 or len(sounding) < 2:
        yield from (gain * stems for gain in panning)
        return
    stft, reduced = Stft.lasting(WINDOW, rate), len(axes) < len(panning)
    spectra = stft.analyse(channels.mixed(axes if reduced else np.eye(len(axes), dtype=np.float32)))
    parts = stft.analyse(stems[sounding])
    images = _images(spectra, parts, max(round(rate / 2 / SPAN), 1), reduced)
    if reduced:
        products = covariances(spectra, spectra).astype(np.complex128)
        floor = 1e-9 * np.einsum("fii->f", products).real + TINY
        inverse = np.linalg.inv(products + floor[:, None, None] * np.eye(len(axes)))
    for channel, gain in enumerate(panning):
        placed, samples = gain * stems, channels.one(channel)
        if reduced:  # a channel is a filtered sum of the components, and a rest that is shared as the mix was
            rest = stft.analyse(samples)[None]
            filters = (covariances(rest, spectra) @ inverse).astype(np.complex64)
            rest -= filtered(filters, spectra)
        for source, image, ratio in zip(sounding[:-1], images, parts, strict=False):
            own = (filtered(filters, image) + ratio * rest)[0] if reduced else image[channel]
            placed[source] = stft.synthesise(own, len(samples))
        placed[sounding[-1]] = 0
        placed[sounding[-1]] = samples - placed.sum(axis=0)
        yield placed


def _images(spectra: Complex, parts: Complex, spans: int, ratios: bool) -> Complex:
    """As `position.place` makes them."""
    images = np.empty((len(parts) - 1, *spectra.shape), np.complex64)
    edges = np.linspace(0, spectra.shape[2], spans + 1).astype(int).tolist()
    planes = [parts[..., start:stop].view(np.float32) for start, stop in pairwise(edges)]
    heard = np.array([np.einsum("jtf,jtf->jt", each, each) for each in planes])
    for span, bins in enumerate(map(range, edges, edges[1:])):
        presence = shares(smooth(heard[span], -1))
        memory, stride = _memory(presence), STRIDES[min(span, len(STRIDES) - 1)]
        told = np.zeros((1, *presence.shape), np.float32)
        if span < len(STRIDES) and heard[span].sum() > EMPTY * heard.sum():
            told = separability(sides(spectra, parts, bins, stride), presence, memory)
        place(
            *(spectra, parts, bins, images),
            presence=presence,
            weights=CROWDED + presence**8,
            memory=memory,
            steps=STEPS,
            told=told,
            band=BAND * stride,
            ratios=ratios,
        )
    return images


def _memory(presence: Real) -> Real:
    """(sources, frames) -> (sources, blocks, blocks): the weight of each block in each one's shape."""
    moves = np.where(presence > 0.05, 1, RESTLESS) / (BLOCK * MEMORY)
    steps = np.add.reduceat(moves, np.arange(0, moves.shape[1], BLOCK), axis=1)
    ages = steps.cumsum(axis=1) - steps / 2
    return np.asarray(np.exp(-np.abs(ages[:, :, None] - ages[:, None])) + ALWAYS, np.float32)
