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

FAIR = 0.15  # of the power. A fit leaks less than this to sources that are silent.


def stem_activity(blocks: Iterable[Real], mixture: Recording, names: Sequence[str]) -> list[Turn]:
    """blocks: each (stems, samples, channels). names: of the first stems, whose turns are wanted."""
    duration, done, powers = mixture.length / mixture.rate, 0, None
    for block in blocks:
        if powers is None:
            powers = np.zeros((len(block), round(duration * FRAME_RATE) + 1))
        frames = np.rint(np.arange(done, done + block.shape[1]) * (FRAME_RATE / mixture.rate)).astype(np.intp)
        frames, starts = np.unique(frames, return_index=True)
        powers[:, frames] += np.add.reduceat(np.square(block, dtype=np.float64).sum(axis=2), starts, axis=1)
        done += block.shape[1]
    if powers is None or not powers.any():
        return []
    levels = blur((powers / powers.max()).astype(np.float32).T, 4).T
    heard = audible(levels.sum(axis=0)) & (shares(levels) > FAIR)
    return within(names, map(spans, heard[: len(names)]), duration)
