"""Channel gating, for sources that are not in every channel, as the two ends of a call are not.

In such a channel a filter gives the source only the others' leak, which may still dwarf a quiet source.
"""

import numpy as np

from cmfsep.arrays import TINY, Flags, Real, power
from cmfsep.dsp.downmix import MIN_CHANNEL_SHARE
from cmfsep.dsp.stft import Stft

# A source that has all of one channel, and this share of another, is taken to be half leak in the other.
LEAK_SHARE = 0.01
# A talker's channels are judged only once they have been heard alone in this many moments.
MIN_SOLO_MOMENTS = 8
# A source's share of a channel may be only the split's error if it is below this fraction of its best share.
DOUBTFUL_SHARE = 0.25
WINDOW_SECONDS = 0.064
# In DIP_QUANTILE of the cells, a room takes a source's power down by about DIP_FACTOR or more.
DIP_QUANTILE = 0.1
DIP_FACTOR = 15
# A talker is absent from a channel whose relative level is below this fraction of their own channel's.
# Any room gives more.
ABSENT_LEVEL_RATIO = 2e-3


def active_channels(powers: Real, alone: Flags) -> Flags:
    """(talkers, channels): whether each talker may be in each channel.

    powers: (moments, channels), through a whole recording. alone: (talkers, moments).
    """
    relative = powers / (np.quantile(powers, 0.99, axis=0) + MIN_CHANNEL_SHARE * powers.max() + TINY)
    best = relative.max(axis=1)
    within = np.ones((len(alone), powers.shape[1]), bool)
    for own, loud in zip(within, alone & (best > 0.03), strict=True):
        if loud.sum() >= MIN_SOLO_MOMENTS:
            own[:] = np.quantile(relative[loud] / best[loud, None], 0.8, axis=0) > ABSENT_LEVEL_RATIO
    return within


def gate_channels(stems: Real, within: Flags | None, rate: int) -> Flags:
    """Leave a source only a panned copy of itself in the channels that it is not in, in place.

    stems: (sources, channels, samples).
    within: (sources, channels), whether each source may be in each channel, judged on the whole recording.
    Returns `within` as it holds for this segment.
    """
    energies = np.einsum("jcs,jcs->jc", stems, stems) + TINY
    channel_shares = energies / (energies.sum(axis=0) + MIN_CHANNEL_SHARE * energies.max())
    best = channel_shares.max(axis=1, keepdims=True)
    bounded = _bounded_shares(stems, energies, channel_shares, rate)
    present = 1 / (1 + np.minimum(LEAK_SHARE * best**2 / (bounded + TINY), 1e4) ** 4)
    if within is None:
        within = np.ones(channel_shares.shape, bool)
    else:
        # A source that has most of another's channel, and nothing of its own, has changed sides.
        moved = (channel_shares > 0.5) & (within * channel_shares < LEAK_SHARE).all(axis=1, keepdims=True)
        within = within | moved
        present = present * within
    homes = (present * channel_shares).argmax(axis=1)
    for stem, home, kept in zip(stems, homes, present, strict=True):
        for channel in np.flatnonzero(kept < 0.99):
            copy = stem[channel] @ stem[home] / (stem[home] @ stem[home] + TINY) * stem[home]
            # A copy that explains little of the channel is leak too, so it is turned down.
            copy *= copy @ copy / (stem[channel] @ stem[channel] + TINY)
            stem[channel] = copy + kept[channel] * (stem[channel] - copy)
    return within


def _bounded_shares(stems: Real, energies: Real, channel_shares: Real, rate: int) -> Real:
    """Bound the doubtful shares. A source's gain into a channel is at most their power ratio in any cell."""
    stft = Stft.lasting(WINDOW_SECONDS, rate, 2)
    result = channel_shares.copy()
    doubtful = channel_shares < DOUBTFUL_SHARE * channel_shares.max(axis=1, keepdims=True)
    homes = channel_shares.argmax(axis=1)
    cells = {j: power(stft.analyse(stems[j, homes[j]])) for j in np.flatnonzero(doubtful.any(axis=1))}
    for channel in np.flatnonzero(doubtful.any(axis=0)):
        channel_power = power(stft.analyse(stems[:, channel].sum(axis=0)))
        for j in np.flatnonzero(doubtful[:, channel]):
            home = stems[j, homes[j]]
            loud = cells[j] >= cells[j].mean()
            low_ratio = float(np.quantile(channel_power[loud] / (cells[j][loud] + TINY), DIP_QUANTILE))
            result[j, channel] *= min(DIP_FACTOR * float(home @ home) * low_ratio / energies[j, channel], 1)
    return result
