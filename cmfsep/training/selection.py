"""Reduce any amount of training audio to one mono signal of at most MAX_SECONDS, in flat memory.

The audio is cut into chunks of a second, and the silent ones are dropped. Reservoir sampling keeps twice as
many of the rest as are needed. Of those, the chunks that most resemble another are dropped.
"""

import heapq
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import soxr

from cmfsep.arrays import Real, norms, power
from cmfsep.audio.recording import Recording, check_spectrum_rate, even_blocks
from cmfsep.bases.limits import MAX_SECONDS, WINDOW
from cmfsep.bases.stored import MAX_RATE
from cmfsep.dsp.levels import audible
from cmfsep.dsp.statistics import Downmix, measure
from cmfsep.dsp.stft import Stft
from cmfsep.errors import CmfsepError
from cmfsep.progress import Progress, nth_part, part_of

FADE_SECONDS = 0.002  # Audio fades for this long on either side of a cut, so that the cut does not click.
TIMBRE_HZ = np.geomspace(
    80, 8000, 49
)  # Chunks are compared by their energy in the bands between these edges.


@dataclass(order=True)
class TrainingChunk:
    """A second of mono audio. Its priority is random, and the reservoir keeps the chunks with the highest."""

    priority: float
    recording: int
    second: int
    rate: int = field(compare=False)
    samples: Real = field(compare=False)

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


@dataclass(frozen=True)
class Selection:
    """The chosen audio, scaled to a peak of one. Messages call it by the name of its last recording."""

    audio: Real
    rate: int
    name: str


def select(recordings: Iterable[Recording], count: int, progress: Progress) -> Selection:
    """Choose from `count` recordings, which are read one after another."""
    priorities = random.Random(0)
    reservoir: list[TrainingChunk] = []
    held_seconds = 0.0
    for index, recording in enumerate(recordings):
        for second, samples in _audible_chunks(recording, nth_part(progress, index, count)):
            chunk = TrainingChunk(priorities.random(), index, second, min(recording.rate, MAX_RATE), samples)
            heapq.heappush(reservoir, chunk)
            held_seconds += chunk.seconds
            while held_seconds > 2 * MAX_SECONDS:
                held_seconds -= heapq.heappop(reservoir).seconds
    if not reservoir:
        raise CmfsepError("no training audio was given")
    in_order = sorted(reservoir, key=lambda chunk: (chunk.recording, chunk.second))
    return Selection(*_join(_drop_repeats(in_order)), recording.name)


def _audible_chunks(recording: Recording, progress: Progress) -> Iterator[tuple[int, Real]]:
    """Each second that is not a pause, as mono at a standard level, so that files need not match."""
    check_spectrum_rate(recording.name, recording.rate)
    measuring, reading = part_of(progress, 0, 0.5), part_of(progress, 0.5, 1)
    statistics = measure(recording, measuring, inclusive=False)
    if not statistics.energy.any():
        raise CmfsepError(f"{recording.name}: is silent; expected sound to learn from")
    lengths = np.diff(np.arange(0, recording.length, recording.rate), append=recording.length)
    powers = statistics.energy / lengths
    wanted = audible(powers)
    gain = np.float32(powers[wanted].mean() ** -0.5)
    for second, block in enumerate(even_blocks(Downmix(recording, statistics), recording.rate)):
        if wanted[second]:
            yield second, _resample(gain * block[:, 0], recording.rate, min(recording.rate, MAX_RATE))
        reading((second + 1) / len(wanted))


def _resample(samples: Real, rate: int, new_rate: int) -> Real:
    return samples if rate == new_rate else np.asarray(soxr.resample(samples, rate, new_rate))


def _timbre(chunk: TrainingChunk) -> Real:
    """The fourth root of the energy in each band, as a unit vector."""
    stft = Stft.lasting(WINDOW, chunk.rate)
    cumulative = np.cumsum(power(stft.analyse(chunk.samples)).sum(axis=0), dtype=np.float64)
    bands = np.diff(np.interp(TIMBRE_HZ, np.arange(stft.bins) * chunk.rate / stft.size, cumulative))
    timbre: Real = (np.abs(bands) ** 0.25).astype(np.float32)
    return timbre / norms(timbre)


def _drop_repeats(chunks: list[TrainingChunk]) -> list[TrainingChunk]:
    """Drop the chunk that is most like an earlier one, then the next such, until the rest fit."""
    excess = sum(chunk.seconds for chunk in chunks) - MAX_SECONDS
    if excess <= 0:
        return chunks
    timbres = np.stack([_timbre(chunk) for chunk in chunks])
    likeness = [(timbres[:i] @ timbre).max(initial=0) for i, timbre in enumerate(timbres)]
    order = np.argsort(likeness, kind="stable")[::-1]
    dropped = order[: np.searchsorted(np.cumsum([chunks[i].seconds for i in order]), excess) + 1]
    return [chunks[i] for i in np.setdiff1d(order, dropped)]


def _join(chunks: list[TrainingChunk]) -> tuple[Real, int]:
    """Join at the highest rate that half of the audio has: bases must not claim a band that most lack."""
    by_rate = sorted(chunks, key=lambda chunk: -chunk.rate)
    seconds = np.cumsum([chunk.seconds for chunk in by_rate])
    rate = by_rate[np.searchsorted(seconds, seconds[-1] / 2)].rate
    runs: list[list[TrainingChunk]] = []  # The chunks of a run followed each other in one recording.
    following = None
    for chunk in chunks:
        if (chunk.recording, chunk.second) != following:
            runs.append([])
        runs[-1].append(chunk)
        following = chunk.recording, chunk.second + 1
    faded = []
    for run in runs:
        samples = _resample(np.concatenate([chunk.samples for chunk in run]), run[0].rate, rate)
        ramp = np.linspace(0, 1, min(round(FADE_SECONDS * rate), len(samples) // 2), dtype=np.float32)
        samples[: len(ramp)] *= ramp
        samples[len(samples) - len(ramp) :] *= ramp[::-1]
        faded.append(samples)
    audio = np.concatenate(faded)
    audio /= max(audio.max(initial=1e-3), -audio.min(initial=0))
    return audio, rate
