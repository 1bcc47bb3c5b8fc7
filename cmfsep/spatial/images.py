"""From one segment's samples to its sources' spatial images: a downmix is split, and then spatialised."""

from collections.abc import Callable, Sequence

import numpy as np

from cmfsep.arrays import TINY, Complex, Flags, Real, shares
from cmfsep.core.rendering import split_audio
from cmfsep.dsp.stft import Stft
from cmfsep.spatial.channel_gating import gate_channels
from cmfsep.spatial.channels import Channels
from cmfsep.spatial.wiener import spatialise

# A Split takes the downmix's spectrum and what its samples were divided by, and gives each source's.
Split = Callable[[Complex, float], Sequence[Complex]]


def separate_segment(
    split: Split,
    sources: int,
    stft: Stft,
    audio: Real,
    rate: int,
    downmix: Real,
    *,
    whole: bool,
    within: Flags | None = None,
    bins: int | None = None,
) -> Real:
    """(samples, channels) -> (sources, samples, channels). If `whole`, the stems sum to the audio.

    downmix: (channels,), the weights of the mix that is split.
    within: (sources, channels), whether each source may be in each channel, if that is known.
    bins: how many of the lowest bins are split, or None for all.
    """
    channels = Channels(audio)
    stems = np.zeros((sources, *audio.shape[::-1]), np.float32)
    if channels.peak:
        mix = channels.mixed(downmix)
        mono = split_audio(
            lambda x: split(x, float(channels.peak)), mix, stft, bins or stft.bins, whole=whole
        )
        for channel, placed in enumerate(spatialise(mono, downmix, channels, rate, whole=whole)):
            stems[:, channel] = placed
    within = gate_channels(stems, within, rate)
    energies = np.einsum("jcs,jcs->cj", stems, stems)
    stems *= channels.peak
    stems += (shares(energies.T) * channels.offset)[:, :, None]
    if whole:
        # In each channel, the loudest source that may be there takes what the others leave.
        claims = np.where(within.T, 1, 1e-20) * (energies + 1e-6 * energies.sum(axis=0) + TINY)
        for channel, loudest in enumerate(claims.argmax(axis=1)):
            stems[loudest, channel] = 0
            stems[loudest, channel] = audio[:, channel] - stems[:, channel].sum(axis=0)
    return stems.transpose(0, 2, 1)
