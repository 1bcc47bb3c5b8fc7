"""Channel gating, for sources that are not in every channel, as the two ends of a call are not.

What a filter gives a source of such a channel is the others' leak, which may still dwarf a quiet source.
"""

import numpy as np

from cmfsep.arrays import TINY, Flags, Real, power
from cmfsep.dsp.downmix import FAINTEST
from cmfsep.dsp.stft import Stft

STRAY = 0.01  # of a channel; a source that has all of another and this much of it is half leak there
LEAST = 8  # moments alone, from which a talker's channels are known
LOPSIDED = 0.25  # of its best share; a source's lesser share of a channel may be only the split's error
WINDOW = 0.064  # seconds
LULLS, DIP = 0.1, 15  # in this share of the cells, a room takes a source down by about this factor or more
ABSENT = 2e-3  # of a channel's usual level, against the same in the talker's own channel; a room gives more


def active_channels(powers: Real, alone: Flags) -> Flags:
    """(talkers, channels): whether each may be in each.

    powers: (moments, channels), through a whole recording. alone: (talkers, moments).
    """
    relative = powers / (np.quantile(powers, 0.99, axis=0) + FAINTEST * powers.max() + TINY)
    best = relative.max(axis=1)
    within = np.ones((len(alone), powers.shape[1]), bool)
    for own, loud in zip(within, alone & (best > 0.03), strict=True):
        if loud.sum() >= LEAST:
            own[:] = np.quantile(relative[loud] / best[loud, None], 0.8, axis=0) > ABSENT
    return within


def gate_channels(stems: Real, within: Flags | None, rate: int) -> Flags:
    """Leave a source only a panned copy of itself in the channels that it is not in, in place.

    stems: (sources, channels, samples). within: (sources, channels), what the whole recording says of that.
    Returns the same for this segment.
    """
    energies = np.einsum("jcs,jcs->jc", stems, stems) + TINY
    held = energies / (energies.sum(axis=0) + FAINTEST * energies.max())
    best, borne_out = held.max(axis=1, keepdims=True), _borne_out(stems, energies, held, rate)
    present = 1 / (1 + np.minimum(STRAY * best**2 / (borne_out + TINY), 1e4) ** 4)
    if within is None:
        within = np.ones(held.shape, bool)
    else:
        # A source that has most of another's channel, and nothing of its own, has changed sides.
        moved = (held > 0.5) & (within * held < STRAY).all(axis=1, keepdims=True)
        within = within | moved
        present = present * within
    for stem, home, kept in zip(stems, (present * held).argmax(axis=1), present, strict=True):
        for channel in np.flatnonzero(kept < 0.99):
            copy = stem[channel] @ stem[home] / (stem[home] @ stem[home] + TINY) * stem[home]
            copy *= copy @ copy / (stem[channel] @ stem[channel] + TINY)  # a poor likeness is leak too
            stem[channel] = copy + kept[channel] * (stem[channel] - copy)
    return within


def _borne_out(stems: Real, energies: Real, held: Real, rate: int) -> Real:
    """`held`, bounded: a source's gain in a channel is at most their ratio of powers in any cell."""
    stft, result = Stft.lasting(WINDOW, rate, 2), held.copy()
    doubtful, homes = held < LOPSIDED * held.max(axis=1, keepdims=True), held.argmax(axis=1)
    cells = {j: power(stft.analyse(stems[j, homes[j]])) for j in np.flatnonzero(doubtful.any(axis=1))}
    for channel in np.flatnonzero(doubtful.any(axis=0)):
        there = power(stft.analyse(stems[:, channel].sum(axis=0)))
        for j in np.flatnonzero(doubtful[:, channel]):
            home, loud = stems[j, homes[j]], cells[j] >= cells[j].mean()
            lull = float(np.quantile(there[loud] / (cells[j][loud] + TINY), LULLS))
            result[j, channel] *= min(DIP * float(home @ home) * lull / energies[j, channel], 1)
    return result
