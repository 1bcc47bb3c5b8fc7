"""A recording's timeline, where its timestamps and its samples disagree, as they do in recorded calls.

Laid end to end, such samples would fall out of step with the picture, and with the other callers' tracks.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.audio.recording import Block, BlockReader
from cmfsep.audio.resampling import resample_blocks

NOTICEABLE = 0.04  # seconds out of step
STEP = 0.015  # the least that is a gap or an overlap: a lost packet is 20 ms
JITTER = 0.5  # seconds on either side. A timestamp that is off for less is wrong, and not the audio.
RESTART = 10  # a longer step back is a clock that was reset
MOST_DRIFT = 0.25
LISTED = 10  # gaps in one message


@dataclass(frozen=True)
class Timeline:
    """steps: at each of these decoded samples, so many of silence go in, or if it is negative are left out.

    stretch: the factor on the length of that. start: the first sample's time, on the file's clock.
    """

    steps: tuple[tuple[int, int], ...] = ()
    stretch: float = 1.0
    start: float = 0.0

    @classmethod
    def of(cls, places: ArrayLike, stamps: ArrayLike, rate: int, picture: float | None) -> "Timeline":
        """From each frame's time by the samples before it, and by its stamp; and the start of any picture.

        With no picture to keep in step with, no sample is changed or left out.
        """
        places, stamps = np.asarray(places), np.asarray(stamps)
        if not len(places):
            return cls()
        offsets, steps, drift = stamps - places, [], 0.0
        start = float(offsets[0])
        if np.ptp(offsets) > NOTICEABLE:
            from scipy.ndimage import median_filter

            reach, lengths = min(round(JITTER * len(places) / places[-1]), 200), np.diff(places)
            jumps = np.diff(median_filter(offsets, 2 * reach + 1, mode="nearest"))
            slope = np.median(jumps / np.maximum(lengths, 1e-9))
            usual = slope * lengths * (abs(slope) < MOST_DRIFT)
            sudden = np.abs(jumps - usual) > STEP
            drift = float(np.where(sudden, usual, jumps).sum())
            for n in np.flatnonzero(sudden):
                if (size := jumps[n] - usual[n]) > 0 or (picture is not None and size > -RESTART):
                    steps.append((round(places[n + 1] * rate), round(size * rate)))
        if picture is not None and start - picture > STEP:
            steps, start = [(0, round((start - picture) * rate)), *steps], picture
        span = places[-1] + sum(size for _, size in steps) / rate
        drifts = picture is not None and NOTICEABLE < abs(drift) < MOST_DRIFT * span
        return cls(tuple(steps), 1 + drift / span if drifts else 1.0, start)

    def length(self, decoded: int) -> int:
        return round(sum(silence + kept for _, silence, kept in self._pieces(decoded)) * self.stretch)

    def follow(self, blocks: Iterable[Block], decoded: int, channels: int, rate: int) -> Iterator[Block]:
        """So many decoded samples, on this timeline."""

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
        moved, gaps, overlaps = 0, list[str](), list[str]()
        for at, size in self.steps:
            if at:
                where = (at + moved) * self.stretch / rate
                (gaps if size > 0 else overlaps).append(f"{abs(size) / rate:.3f} s at {where:.1f} s")
            elif size > NOTICEABLE * rate:
                yield f"its audio starts {size / rate:.3f} s after its picture, and silence is put before it"
            moved += size
        for found, text in (
            (gaps, "lacks {}, which is filled with silence"),
            (overlaps, "overruns by {}, which is left out"),
        ):
            if found:
                more = f" and {len(found) - LISTED} more" if len(found) > LISTED else ""
                yield "its audio " + text.format(", ".join(found[:LISTED]) + more)
        if self.stretch != 1:
            way = "slower" if self.stretch < 1 else "faster"
            yield f"its audio runs {abs(self.stretch - 1):.2%} {way} than its timestamps, and is resampled"

    def _pieces(self, decoded: int) -> Iterator[tuple[int, int, int]]:
        """In turn: the samples to skip, the silence to add, and the samples to keep."""
        steps, owed = [(0, 0), *self.steps], 0
        for (at, size), end in zip(steps, [*(at for at, _ in self.steps), decoded], strict=True):
            count, owed = max(min(end, decoded) - at, 0), owed - size
            silence, skipped = max(-owed, 0), min(max(owed, 0), count)
            owed += silence - skipped
            yield skipped, silence, count - skipped
