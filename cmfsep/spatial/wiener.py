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
from cmfsep.kernels.position import BLOCK_FRAMES, MAX_CHANNELS, place, sides
from cmfsep.spatial.channels import Channels
from cmfsep.spatial.filters import covariances, filtered
from cmfsep.spatial.separability import BAND_BINS, separability

# Most of a room's response must fit in one frame.
WINDOW_SECONDS = 0.384
# So many frames cover each sample. Four take a third longer, and gain 0.1 dB.
OVERLAP = 3
# The spectrum is cut into spans of this width, and a source's presence is judged in each.
SPAN_HZ = 8000
# In each span, lowest first, separability is judged on one bin in so many. Higher spans get no spatial model.
SPAN_STRIDES = 1, 4, 8
# A span with less than this share of the energy gets no spatial model.
MIN_SPAN_SHARE = 1e-8
# More steps than this would fit the room's noise.
FIT_STEPS = 7
# A principal component with less than this share of the strongest one's energy is rounding error.
MIN_COMPONENT_SHARE = 1e-10
# A source with less than this share of the strongest one's energy is given no position.
MIN_SOURCE_SHARE = 1e-6
# A source is taken to keep still for about this many blocks while it sounds.
MEMORY_BLOCKS = 3
# What is known of a source's position ages this many times as fast while it is silent.
SILENT_AGEING = 8
# Every block of the segment has at least this weight in a source's covariance, however distant it is.
DISTANT_WEIGHT = 0.2


def spatialise(stems: Real, downmix: Real, channels: Channels, rate: int, *, whole: bool) -> Iterator[Real]:
    """Yield each channel's stems, (sources, samples), given those of the mix with the weights `downmix`.

    whole: whether the stems sum to the mix. If not they are models, and all are panned as the mix is.
    """
    spread = channels.covariance @ downmix
    panning = (spread / (spread @ downmix + TINY)).astype(np.float32)
    axes, strengths = channels.axes()
    axes = axes[strengths > MIN_COMPONENT_SHARE][:MAX_CHANNELS]
    energies = np.einsum("js,js->j", stems, stems)
    # The loudest source comes last, because its image is what the others leave.
    sounding = [
        j for j in np.argsort(energies, kind="stable") if energies[j] >= MIN_SOURCE_SHARE * energies.max()
    ]
    if not whole or len(axes) < 2 or len(sounding) < 2:
        yield from (gain * stems for gain in panning)
        return
    stft = Stft.lasting(WINDOW_SECONDS, rate, OVERLAP)
    # With fewer principal components than channels, the model is fitted to the components.
    reduced = len(axes) < len(panning)
    spectra = stft.analyse(channels.mixed(axes) if reduced else channels.samples)
    parts = stft.analyse(stems[sounding])
    images = _images(spectra, parts, max(round(rate / 2 / SPAN_HZ), 1), reduced)
    if reduced:
        products = covariances(spectra, spectra).astype(np.complex128)
        floor = 1e-9 * np.einsum("fii->f", products).real + TINY
        inverse = np.linalg.inv(products + floor[:, None, None] * np.eye(len(axes)))
    for channel, (gain, samples) in enumerate(zip(panning, channels.samples, strict=True)):
        placed = gain * stems
        if reduced:
            # A channel is a filtered sum of the components, plus a rest that is shared as the mix was.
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
    """The images of all sources but the last. `ratios` is as in `position.place`, and overwrites `parts`."""
    images = np.empty((len(parts) - 1, *spectra.shape), np.complex64)
    edges = np.linspace(0, spectra.shape[2], spans + 1).astype(int).tolist()
    planes = [parts[..., start:stop].view(np.float32) for start, stop in pairwise(edges)]
    span_energies = np.array([np.einsum("jtf,jtf->jt", each, each) for each in planes])
    for span, (start, stop) in enumerate(pairwise(edges)):
        bins = range(start, stop)
        presence = shares(smooth(span_energies[span], -1))
        memory = _memory(presence)
        stride = SPAN_STRIDES[min(span, len(SPAN_STRIDES) - 1)]
        separable = np.zeros((1, *presence.shape), np.float32)
        if span < len(SPAN_STRIDES) and span_energies[span].sum() > MIN_SPAN_SHARE * span_energies.sum():
            separable = separability(sides(spectra, parts, bins, stride), presence, memory)
        place(
            spectra,
            parts,
            bins,
            images,
            presence=presence,
            memory=memory,
            steps=FIT_STEPS,
            told=separable,
            band=BAND_BINS * stride,
            ratios=ratios,
        )
    return images


def _memory(presence: Real) -> Real:
    """(sources, frames) -> (sources, blocks, blocks): each block's weight in each block's covariance."""
    frame_ageing = np.where(presence > 0.05, 1, SILENT_AGEING) / (BLOCK_FRAMES * MEMORY_BLOCKS)
    block_ageing = np.add.reduceat(frame_ageing, np.arange(0, frame_ageing.shape[1], BLOCK_FRAMES), axis=1)
    ages = block_ageing.cumsum(axis=1) - block_ageing / 2
    return np.asarray(np.exp(-np.abs(ages[:, :, None] - ages[:, None])) + DISTANT_WEIGHT, np.float32)
