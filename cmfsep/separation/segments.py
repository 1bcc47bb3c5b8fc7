"""Cutting a recording into overlapping segments, and fading their stems together again."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from cmfsep.arrays import Real
from cmfsep.audio.recording import Block, Recording, windows
from cmfsep.progress import Progress
from cmfsep.system.threads import Threads, serial_blas

# A segment is long enough to judge each source's level, and short enough to follow a changing noise.
SEGMENT_SECONDS = 12
# A segment's stems fit in this much memory, so many channels or sources get shorter segments.
SEGMENT_BYTES = 1 << 24
# With several channels a segment is bounded in samples too, as the spatial model far outweighs the stems.
MAX_MULTICHANNEL_SAMPLES = 450_000
# The overlap is shortened if its stems alone would take more than this.
MAX_OVERLAP_BYTES = 1 << 26
BLOCK_BYTES = 1 << 23
# At most this many segments are worked on at once, to keep memory flat on any number of cores.
AT_ONCE = 2

# Work takes a segment's samples and the index of the first, and returns (sources, samples, channels).
Work = Callable[[Block, int], Real]


def stream_segments(
    recording: Recording, work: Work, sources: int, overlap: int, threads: Threads, progress: Progress
) -> Iterator[Real]:
    """Yield consecutive blocks of (sources, samples, channels). Segments share `overlap` samples."""
    bytes_per_sample = 4 * sources * recording.channels
    overlap = min(overlap, MAX_OVERLAP_BYTES // bytes_per_sample)
    spans = _spans(recording, sources, overlap)
    if bytes_per_sample * 2 * overlap > SEGMENT_BYTES:
        # Even the shortest segment is large, so only one is held at a time.
        threads = Threads(1)
    fade = np.sin(np.linspace(0, np.pi / 2, overlap, dtype=np.float32))[:, None] ** 2
    segments = zip(windows(recording, spans), (start for start, _ in spans), strict=True)
    results = threads.stream(serial_blas()(lambda segment: work(*segment)), segments, AT_ONCE)
    tail = None
    for _, stop in spans:
        stems = next(results)
        if tail is not None:
            for head, last in zip(stems[:, :overlap], tail, strict=True):
                head -= last
                head *= fade
                head += last
            del head, last, tail
        if stop < recording.length:
            tail = stems[:, -overlap:].copy()
            stems = stems[:, :-overlap]
        # Blocks are copies, so that a caller who keeps the last one does not keep all of a large segment.
        # They are copied a channel at a time, which NumPy does eight times as fast.
        step = max(BLOCK_BYTES // bytes_per_sample, 1)
        for first in range(0, stems.shape[1], step):
            yield np.stack(list(stems[:, first : first + step].transpose(2, 0, 1)), axis=2)
        del stems  # Free them before the next segment's are made.
        progress(stop / recording.length)


def _spans(recording: Recording, sources: int, overlap: int) -> list[tuple[int, int]]:
    """Segments of equal length, so that the last is never a scrap and none is shorter than the overlap."""
    affordable = SEGMENT_BYTES // (4 * sources * recording.channels)
    if recording.channels > 1:
        affordable = min(affordable, MAX_MULTICHANNEL_SAMPLES)
    longest = max(min(SEGMENT_SECONDS * recording.rate, affordable), 1)
    count = max(min(-(-recording.length // longest), recording.length // overlap), 1)
    edges = np.linspace(0, recording.length, count + 1).round().astype(int).tolist()
    return [(max(start - overlap, 0), stop) for start, stop in pairwise(edges)]
