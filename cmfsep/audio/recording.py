"""Audio that can be read in blocks, as often as needed, whether it lies in a file or in memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cmfsep.arguments import check_number, check_type, check_whole
from cmfsep.errors import CmfsepError

Block = NDArray[np.float32]  # Its shape is (samples, channels), and all its samples are finite.

BLOCK_BYTES = 1 << 20
MAX_CHANNELS = 64
MIN_RATE = 1000  # In Hz. Only training and separating need this much.
MAX_RATE = 768_000  # In Hz, the fastest that audio converters run.
MAX_AMPLITUDE = 1e30  # This leaves float32 room for the sums that a Fourier transform takes.


class Recording(Protocol):
    @property
    def name(self) -> str:
        """What error messages call it."""

    @property
    def rate(self) -> int: ...

    @property
    def channels(self) -> int: ...

    @property
    def length(self) -> int:
        """In samples a channel."""

    def blocks(self) -> Iterator[Block]:
        """All `length` samples from the start. If it has fewer, it raises a CmfsepError."""


def block_length(channels: int) -> int:
    return BLOCK_BYTES // (4 * channels)


def check_shape(name: str, rate: int, channels: int) -> None:
    """Refuse an impossible rate or number of channels. The rate may be 16e3, or what np.load gives."""
    hertz: Any = rate.item() if isinstance(rate, np.ndarray | np.generic) and not rate.ndim else rate
    if isinstance(hertz, bool) or not isinstance(hertz, Real) or hertz % 1:
        raise CmfsepError(f"{name}: the sample rate is {hertz!r}; expected a whole number of Hz")
    if not 1 <= rate <= MAX_RATE:
        raise CmfsepError(f"{name}: the sample rate is {rate} Hz; expected 1 to {MAX_RATE}")
    check_whole("channels", channels, 0)
    if not 1 <= channels <= MAX_CHANNELS:
        raise CmfsepError(f"{name}: has {channels} channels; expected 1 to {MAX_CHANNELS}")


def as_samples(audio: ArrayLike, name: str) -> NDArray[Any]:
    """A caller's audio as an array of (samples, channels), in its own type."""
    expected = "expected floats or signed integers of shape (samples,) or (samples, channels)"
    if np.ma.is_masked(audio):
        raise CmfsepError(f"{name}: has masked samples; fill them first")
    try:
        samples = np.asarray(audio)
    except (ValueError, TypeError, RuntimeError) as error:  # It is a ragged list, or a tensor on a GPU.
        raise CmfsepError(f"{name}: cannot be made an array ({error}); {expected}") from error
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi":
        raise CmfsepError(f"{name}: is a {samples.dtype} array of shape {samples.shape}; {expected}")
    return samples[:, None] if samples.ndim == 1 else samples


def check_spectrum_rate(name: str, rate: int) -> None:
    """Training and separating need a higher rate than reading and mixing do."""
    if rate < MIN_RATE:
        raise CmfsepError(f"{name}: the sample rate is {rate} Hz; expected {MIN_RATE} or more")


class ArrayRecording:
    """An array of shape (samples,) or (samples, channels) as a Recording."""

    def __init__(self, audio: ArrayLike, rate: int, name: str) -> None:
        check_type("name", name, str, "text")
        self.samples = samples = as_samples(audio, name)
        self.length, self.channels = samples.shape
        if not samples.size:
            raise CmfsepError(f"{name}: is an empty array of shape {np.shape(audio)}; expected audio")
        if self.length <= MAX_CHANNELS < self.channels:
            raise CmfsepError(
                f"{name}: has {self.channels} channels; expected (samples, channels), so transpose it"
            )
        check_shape(name, rate, self.channels)
        self.name, self.rate = name, int(rate)
        if not -MAX_AMPLITUDE <= float(samples.min()) <= float(samples.max()) <= MAX_AMPLITUDE:
            raise CmfsepError(
                f"{name}: holds NaN, infinity or samples past {MAX_AMPLITUDE:g}; expected audio"
            )

    def blocks(self) -> Iterator[Block]:
        step = block_length(self.channels)
        for start in range(0, self.length, step):
            yield self.samples[start : start + step].astype(np.float32)


class RecordingPart:
    """The part of a Recording between two times, in seconds. An end past its last sample is allowed."""

    def __init__(self, whole: Recording, start: float | None, end: float | None) -> None:
        if not all(hasattr(whole, part) for part in ("name", "rate", "channels", "length", "blocks")):
            raise CmfsepError(
                f"the recording is of type {type(whole).__name__}; expected what open_audio gives"
            )
        for name, time in (("start", start), ("end", end)):
            if time is not None:
                check_number(name, time, 0)
        start = float(start or 0)  # A float32 has too few digits to count an hour's samples.
        if end is not None and end <= start:
            raise CmfsepError(
                f"{whole.name}: the time range from {start:g} to {float(end):g} s holds no audio"
            )
        duration = whole.length / whole.rate
        self.whole, self.name, self.rate, self.channels = whole, whole.name, whole.rate, whole.channels
        self.first = round(min(start, duration) * whole.rate)
        end = duration if end is None else min(float(end), duration)
        self.length = round(end * whole.rate) - self.first
        if self.length <= 0:
            raise CmfsepError(f"{self.name}: lasts {duration:.3f} s, so the time range holds no audio")

    def blocks(self) -> Iterator[Block]:
        position, last = 0, self.first + self.length
        for block in self.whole.blocks():
            if position + len(block) > self.first:
                yield block[max(self.first - position, 0) : last - position]
            position += len(block)
            # At the very end, go on so that the reader checks the file.
            if position >= last and last < self.whole.length:
                return


class BlockReader:
    """A stream of blocks in pieces of any length, with zeros for `delay` samples and after its end."""

    def __init__(self, blocks: Iterable[Block], channels: int, delay: int = 0) -> None:
        # This silence is as good as endless, and takes no memory.
        silence = np.broadcast_to(np.float32(0), (1 << 40, channels))
        self._blocks, self._held = chain(blocks, [silence]), silence[:delay]

    def take(self, length: int) -> Block:
        parts = []
        while length > len(self._held):
            parts.append(self._held)
            length -= len(self._held)
            self._held = next(self._blocks)
        last, self._held = self._held[:length], self._held[length:]
        return np.concatenate([*parts, last])

    def blocks(self, length: int, step: int = 0) -> Iterator[Block]:
        """The next so many samples, `step` at a time."""
        step = step or block_length(self._held.shape[1])
        return (self.take(min(step, length - start)) for start in range(0, length, step))

    def finish(self) -> None:
        """Read past the end, where a file's reader makes its last checks."""
        deque(self._blocks, maxlen=0)


def windows(recording: Recording, spans: Iterable[tuple[int, int]]) -> Iterator[Block]:
    """The samples of each (start, stop), in one pass. Spans move forward, leave no gap and may overlap."""
    reader = BlockReader(recording.blocks(), recording.channels)
    held, done = reader.take(0), 0  # `held` ends at the sample `done`.
    for start, stop in spans:
        overlap = held[len(held) - (done - start) :]
        new = reader.take(max(min(stop, recording.length) - done, 0))
        held = np.concatenate([overlap, new]) if len(overlap) else new
        done += len(new)
        if done == recording.length:
            reader.finish()
        yield held[: stop - start]


def even_blocks(recording: Recording, step: int) -> Iterator[Block]:
    """All the samples, `step` at a time, whatever the size of the recording's own blocks."""
    return windows(recording, ((start, start + step) for start in range(0, recording.length, step)))
