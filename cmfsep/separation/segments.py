"""Cutting a recording into overlapping segments, and fading their stems together again."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from cmfsep.arrays import Real
from cmfsep.audio.recording import Block, Recording, windows
from cmfsep.progress import Progress
from cmfsep.system.threads import Threads, serial_blas

SEGMENT_SECONDS = 12  # long enough to judge each source's level, short enough to follow a changing noise
SEGMENT_BYTES = 1 << 24  # of stems; many channels or sources get shorter segments
SPATIAL_SAMPLES = 450_000  # at most with several channels, whose model takes far more room than their stems
SHARED_BYTES = 1 << 26  # and in the end, less overlap
BLOCK_BYTES = 1 << 23
AT_ONCE = 2  # segments at most, to keep memory flat on any number of cores

# A segment's samples and the place of its first -> (sources, samples, channels)
Work = Callable[[Block, int], Real]


def stream_segments(
    recording: Recording, work: Work, sources: int, overlap: int, threads: Threads, progress: Progress
) -> Iterator[Real]:
    """Yield consecutive blocks of (sources, samples, channels). Segments share `overlap` samples."""
    overlap = min(overlap, SHARED_BYTES // (4 * sources * recording.channels))
    spans = _spans(recording, sources, overlap)
    if 4 * sources * recording.channels * 2 * overlap > SEGMENT_BYTES:
        threads = Threads(1)  # even the shortest segment is large
    fade = np.sin(np.linspace(0, np.pi / 2, overlap, dtype=np.float32))[:, None] ** 2
    segments = zip(windows(recording, spans), (start for start, _ in spans), strict=True)
    done, tail = threads.stream(serial_blas()(lambda segment: work(*segment)), segments, AT_ONCE), None
    for _, stop in spans:
        stems = next(done)
        if tail is not None:
            for head, last in zip(stems[:, :overlap], tail, strict=True):
                head -= last
                head *= fade
                head += last
            del head, last, tail
        if stop < recording.length:
            stems, tail = stems[:, :-overlap], stems[:, -overlap:].copy()
        # In copies, so that a caller who keeps the last block does not keep all of a large segment.
        # A channel at a time, which NumPy does eight times as fast.
        step = max(BLOCK_BYTES // (4 * sources * recording.channels), 1)
        for first in range(0, stems.shape[1], step):
            yield np.stack(list(stems[:, first : first + step].transpose(2, 0, 1)), axis=2)
        del stems  # before the next are made
        progress(stop / recording.length)


def _spans(recording: Recording, sources: int, overlap: int) -> list[tuple[int, int]]:
    """Equal segments, so that the last is never a scrap, and none is shorter than what it shares."""
    affordable = SEGMENT_BYTES // (4 * sources * recording.channels)
    if recording.channels > 1:
        affordable = min(affordable, SPATIAL_SAMPLES)
    longest = max(min(SEGMENT_SECONDS * recording.rate, affordable), 1)
    count = max(min(-(-recording.length // longest), recording.length // overlap), 1)
    edges = np.linspace(0, recording.length, count + 1).round().astype(int).tolist()
    return [(max(start - overlap, 0), stop) for start, stop in pairwise(edges)]
