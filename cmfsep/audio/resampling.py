"""A stream of audio at another rate."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from cmfsep.audio.recording import Block, block_length


def resample_blocks(blocks: Iterable[Block], channels: int, rate: float, new_rate: float) -> Iterator[Block]:
    """Blocks of (samples, channels), without delay. Some of those that come out may be empty."""
    if rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, new_rate, channels, dtype="float32")
    step = max(1, int(block_length(channels) * rate / new_rate))  # This bounds the size of what comes out.
    for block in blocks:
        for start in range(0, len(block), step):
            yield resampler.resample_chunk(np.ascontiguousarray(block[start : start + step], np.float32))
    yield resampler.resample_chunk(np.zeros((0, channels), np.float32), last=True)
