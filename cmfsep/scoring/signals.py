"""Recordings of one shape, read in step."""

from collections.abc import Iterator, Sequence

import numpy as np

from cmfsep.audio.recording import Block, Recording, even_blocks
from cmfsep.errors import CmfsepError
from cmfsep.scoring.metrics import CHUNK, Floats

_MAX_CACHED_SAMPLES = 1 << 21  # They take 8 MB, and last two minutes at 16 kHz.


class Derived:
    """The base of a Recording that is computed from another, and has the same rate and shape."""

    def __init__(self, model: Recording, name: str) -> None:
        self.name, self.rate, self.channels, self.length = name, model.rate, model.channels, model.length


class Sum(Derived):
    def __init__(self, parts: Sequence[Recording], gains: Sequence[float] | None = None) -> None:
        super().__init__(parts[0], " + ".join(part.name for part in parts))
        self.parts, self.gains = parts, np.ones(len(parts)) if gains is None else np.array(gains)

    def blocks(self) -> Iterator[Block]:
        for chunk in chunks(self.parts):
            yield np.einsum("k,kct->tc", self.gains, chunk).astype(np.float32)


class _Cached(Derived):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording, recording.name)
        self._blocks = list(recording.blocks())

    def blocks(self) -> Iterator[Block]:
        return iter(self._blocks)


def cached(recording: Recording) -> Recording:
    """Scoring takes several passes, so a short recording is decoded or computed only once."""
    return _Cached(recording) if recording.length * recording.channels <= _MAX_CACHED_SAMPLES else recording


def chunks(recordings: Sequence[Recording]) -> Iterator[Floats]:
    """Read the recordings in step, as arrays of (recordings, channels, samples)."""
    streams = [even_blocks(recording, CHUNK) for recording in recordings]
    return (np.array([part.T for part in parts], np.float64) for parts in zip(*streams, strict=True))


def products(recordings: Sequence[Recording]) -> Floats:
    """The Gram matrix: the inner product of each recording with each."""
    total = np.zeros((len(recordings), len(recordings)))
    for chunk in chunks(recordings):
        rows = chunk.reshape(len(chunk), -1)
        total += rows @ rows.T
    return total


def likeness(inner: Floats) -> Floats:
    """From `products`, the share of each recording's energy that each other one explains."""
    norms = np.sqrt(inner.diagonal())
    norms = np.where(norms > 0, norms, 1)
    return np.asarray(np.minimum((inner / norms / norms[:, None]) ** 2, 1))


def check_alike(recordings: Sequence[Recording], mixture: Recording | None) -> None:
    """Refuse recordings that differ in rate, channels or length."""
    first, *others = recordings
    if mixture:
        others.append(mixture)
    for other in others:
        for found, expected, what in (
            (other.rate, first.rate, "a sample rate of {} Hz"),
            (other.channels, first.channels, "{} channel(s)"),
            (other.length, first.length, "a length of {} samples"),
        ):
            if found != expected:
                raise CmfsepError(
                    f"{other.name}: has {what.format(found)}, but {first.name} has {expected}; "
                    "expected the mixture, stems and sources as `cmfsep mix --references` writes them"
                )
