"""Voice activity by the stems' levels, for a recording that was not diarized."""

from collections.abc import Iterable, Sequence

import numpy as np

from cmfsep.arrays import Real, shares
from cmfsep.audio.recording import Recording
from cmfsep.diarization.activity import spans
from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.dsp.levels import audible
from cmfsep.dsp.smoothing import blur
from cmfsep.turns import Turn, within

# A stem is active if it has more than this share of the power. A fit leaks less to a silent source.
MIN_POWER_SHARE = 0.15


def stem_activity(blocks: Iterable[Real], mixture: Recording, names: Sequence[str]) -> list[Turn]:
    """The turns of the first stems, which have these names. Each block is (stems, samples, channels)."""
    duration = mixture.length / mixture.rate
    position = 0
    powers = None
    for block in blocks:
        if powers is None:
            powers = np.zeros((len(block), round(duration * FRAME_RATE) + 1))
        samples = np.arange(position, position + block.shape[1])
        frames = np.rint(samples * (FRAME_RATE / mixture.rate)).astype(np.intp)
        frames, starts = np.unique(frames, return_index=True)
        powers[:, frames] += np.add.reduceat(np.square(block, dtype=np.float64).sum(axis=2), starts, axis=1)
        position += block.shape[1]
    if powers is None or not powers.any():
        return []
    levels = blur((powers / powers.max()).astype(np.float32).T, 4).T
    active = audible(levels.sum(axis=0)) & (shares(levels) > MIN_POWER_SHARE)
    return within(names, map(spans, active[: len(names)]), duration)
