"""A recording's timeline, where its timestamps and its samples disagree, as they do in recorded calls.

Laid end to end, such samples would fall out of step with the picture, and with the other callers' tracks.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.audio.recording import Block, BlockReader
from cmfsep.audio.resampling import resample_blocks
from cmfsep.errors import first_of

Jump = tuple[float, float]  # When the timestamps jump, and how far forwards, both in seconds.

NOTICEABLE_SECONDS = 0.04  # One frame of a video at 25 a second. Smaller disagreements are left alone.
MIN_STEP_SECONDS = 0.015  # A gap or an overlap is longer than this, as a lost packet lasts 20 ms.
JITTER_SECONDS = 0.5  # Timestamps that are off for a shorter while are at fault, and not the audio.
MAX_JITTER_FRAMES = 200  # This bounds the median filter's work where frames are very short.
RESET_SECONDS = 10  # A longer step back is a clock that was reset.
MAX_DRIFT = 0.25  # In seconds a second. Timestamps that run further off than this are not followed.
MAX_LISTED = 10  # One message names at most so many gaps.


@dataclass(frozen=True)
class Timeline:
    """How to lay decoded samples out so that they agree with their timestamps.

    steps: pairs of a decoded sample and a count. So many samples of silence go in there, or, if the count is
    negative, so many samples are left out. stretch: the factor by which the result is then lengthened.
    start: the first sample's time, in seconds on the file's clock.
    """

    steps: tuple[tuple[int, int], ...] = ()
    stretch: float = 1.0
    start: float = 0.0

    @classmethod
    def of(cls, sample_times: ArrayLike, stamps: ArrayLike, rate: int, picture_start: float | None) -> Self:
        """Compare each frame's time as counted from the samples before it with its timestamp, in seconds.

        With no picture to keep in step with, gaps are filled, but no sample is changed or left out.
        """
        sample_times = np.asarray(sample_times)
        if not len(sample_times):
            return cls()
        offsets = np.asarray(stamps) - sample_times
        start = float(offsets[0])
        jumps, drift = _jumps_and_drift(sample_times, offsets)
        if picture_start is None:
            return cls(_in_samples([(at, size) for at, size in jumps if size > 0], rate), start=start)

        jumps = [(at, size) for at, size in jumps if size > -RESET_SECONDS]
        if start - picture_start > MIN_STEP_SECONDS:
            jumps.insert(0, (0, start - picture_start))
            start = picture_start
        steps = _in_samples(jumps, rate)
        duration = sample_times[-1] + sum(size for _, size in steps) / rate
        if NOTICEABLE_SECONDS < abs(drift) < MAX_DRIFT * duration:
            return cls(steps, 1 + drift / duration, start)
        return cls(steps, start=start)

    def length(self, decoded: int) -> int:
        """The samples that so many decoded ones become."""
        return round(sum(silence + kept for _, silence, kept in self._pieces(decoded)) * self.stretch)

    def follow(self, blocks: Iterable[Block], decoded: int, channels: int, rate: int) -> Iterator[Block]:
        """Lay out blocks that hold `decoded` samples in all."""

        def stepped() -> Iterator[Block]:
            reader = BlockReader(blocks, channels)
            for skipped, silence, kept in self._pieces(decoded):
                for _ in reader.blocks(skipped):
                    pass
                yield from BlockReader([], channels).blocks(silence)
                yield from reader.blocks(kept)
            reader.finish()

        stretched = BlockReader(resample_blocks(stepped(), channels, rate, rate * self.stretch), channels)
        yield from stretched.blocks(self.length(decoded))
        stretched.finish()

    def notes(self, rate: int) -> Iterator[str]:
        """Lines that tell the user what was changed."""
        gaps: list[str] = []
        overlaps: list[str] = []
        added = 0
        for at, size in self.steps:
            if at > 0:
                where = (at + added) * self.stretch / rate
                (gaps if size > 0 else overlaps).append(f"{abs(size) / rate:.3f} s at {where:.1f} s")
            elif size > NOTICEABLE_SECONDS * rate:
                yield f"its audio starts {size / rate:.3f} s after its picture, and silence is put before it"
            added += size
        if gaps:
            yield f"its audio lacks {first_of(gaps, MAX_LISTED)}, which is filled with silence"
        if overlaps:
            yield f"its audio overruns by {first_of(overlaps, MAX_LISTED)}, which is left out"
        if self.stretch != 1:
            way = "slower" if self.stretch < 1 else "faster"
            yield f"its audio runs {abs(self.stretch - 1):.2%} {way} than its timestamps, and is resampled"

    def _pieces(self, decoded: int) -> Iterator[tuple[int, int, int]]:
        """From each step to the next: the samples to skip, the silence to add, and the samples to keep."""
        ends = [*(at for at, _ in self.steps), decoded]
        excess = 0  # An overlap that is longer than its piece is carried over to the next.
        for (at, size), end in zip([(0, 0), *self.steps], ends, strict=True):
            available = max(min(end, decoded) - at, 0)
            excess -= size
            silence = max(-excess, 0)
            skipped = min(max(excess, 0), available)
            excess += silence - skipped
            yield skipped, silence, available - skipped


def _jumps_and_drift(sample_times: np.ndarray, offsets: np.ndarray) -> tuple[list[Jump], float]:
    """Split the change in the timestamps' offsets into sudden jumps, and the seconds of slow drift."""
    if np.ptp(offsets) <= NOTICEABLE_SECONDS:
        return [], 0.0
    from scipy.ndimage import median_filter

    reach = min(round(JITTER_SECONDS * len(sample_times) / sample_times[-1]), MAX_JITTER_FRAMES)
    changes = np.diff(median_filter(offsets, 2 * reach + 1, mode="nearest"))
    frame_seconds = np.diff(sample_times)
    slope = np.median(changes / np.maximum(frame_seconds, 1e-9))
    if abs(slope) >= MAX_DRIFT:
        slope = 0.0
    expected = slope * frame_seconds
    is_jump = np.abs(changes - expected) > MIN_STEP_SECONDS
    jumps = list(zip(sample_times[1:][is_jump], (changes - expected)[is_jump], strict=True))
    return jumps, float(np.where(is_jump, expected, changes).sum())


def _in_samples(jumps: list[Jump], rate: int) -> tuple[tuple[int, int], ...]:
    return tuple((round(at * rate), round(size * rate)) for at, size in jumps)
