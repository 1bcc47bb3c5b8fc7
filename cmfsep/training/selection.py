"""Reduce any amount of training audio to one mono signal of at most MAX_SECONDS, in flat memory.

Audio is cut into pieces of a second. Silent ones go. Of the rest a fair sample is kept, twice as large as is
needed, and from that the pieces that most resemble another are dropped.
"""

import heapq
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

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
from cmfsep.progress import Progress, part_of

FADE_SECONDS = 0.002  # where pieces that did not follow each other are joined
TIMBRE_HZ = np.geomspace(80, 8000, 49)  # edges of the bands in which pieces are compared


@dataclass(order=True)
class Piece:
    luck: float  # the luckiest pieces make the fair sample
    place: tuple[int, int]  # which recording, which second
    rate: int = field(compare=False)
    samples: Real = field(compare=False)

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


@dataclass(frozen=True)
class Selection:
    audio: Real  # with a peak of one
    rate: int
    name: str  # of the last recording, for messages


def select(recordings: Iterable[Recording], progress: Progress) -> Selection:
    """`progress` is told how many recordings are done, with fractions."""
    luck = random.Random(0)
    pool: list[Piece] = []
    held = 0.0
    for index, recording in enumerate(recordings):
        for second, samples in _audible_pieces(recording, lambda done, at=index: progress(at + done)):  # type: ignore[misc]
            piece = Piece(luck.random(), (index, second), min(recording.rate, MAX_RATE), samples)
            heapq.heappush(pool, piece)
            held += piece.seconds
            while held > 2 * MAX_SECONDS:
                held -= heapq.heappop(pool).seconds
    if not pool:
        raise CmfsepError("no training audio was given")
    pool = _drop_repeats(sorted(pool, key=lambda piece: piece.place))
    return Selection(*_join(pool), recording.name)


def _audible_pieces(recording: Recording, progress: Progress) -> Iterator[tuple[int, Real]]:
    """Each second that is not a pause, as mono at a standard level, so that files need not match."""
    check_spectrum_rate(recording.name, recording.rate)
    statistics = measure(recording, part_of(progress, 0, 0.5), inclusive=False)
    if not statistics.energy.any():
        raise CmfsepError(f"{recording.name}: is silent; expected sound to learn from")
    lengths = np.diff(np.arange(0, recording.length, recording.rate), append=recording.length)
    powers = statistics.energy / lengths
    wanted = audible(powers)
    gain = np.float32(powers[wanted].mean() ** -0.5)
    for second, block in enumerate(even_blocks(Downmix(recording, statistics), recording.rate)):
        if wanted[second]:
            yield second, _resample(gain * block[:, 0], recording.rate, min(recording.rate, MAX_RATE))
        progress(0.5 + (second + 1) / len(wanted) / 2)


def _resample(samples: Real, rate: int, new_rate: int) -> Real:
    return samples if rate == new_rate else np.asarray(soxr.resample(samples, rate, new_rate))


def _timbre(piece: Piece) -> Real:
    stft = Stft.lasting(WINDOW, piece.rate)
    running = np.cumsum(power(stft.analyse(piece.samples)).sum(axis=0), dtype=np.float64)
    bands = np.diff(np.interp(TIMBRE_HZ, np.arange(stft.bins) * piece.rate / stft.size, running))
    timbre: Real = (np.abs(bands) ** 0.25).astype(np.float32)
    return timbre / norms(timbre)


def _drop_repeats(pieces: list[Piece]) -> list[Piece]:
    """Drop the piece that is most like an earlier one, then the next such, until the rest fit."""
    excess = sum(piece.seconds for piece in pieces) - MAX_SECONDS
    if excess <= 0:
        return pieces
    timbres = np.stack([_timbre(piece) for piece in pieces])
    likeness = [(timbres[:i] @ timbre).max(initial=0) for i, timbre in enumerate(timbres)]
    order = np.argsort(likeness, kind="stable")[::-1]
    dropped = order[: np.searchsorted(np.cumsum([pieces[i].seconds for i in order]), excess) + 1]
    return [pieces[i] for i in np.setdiff1d(order, dropped)]


def _join(pieces: list[Piece]) -> tuple[Real, int]:
    """Join at the highest rate that half of the audio has: bases must not claim a band that most lack."""
    by_rate = sorted(pieces, key=lambda piece: -piece.rate)
    seconds = np.cumsum([piece.seconds for piece in by_rate])
    rate = by_rate[np.searchsorted(seconds, seconds[-1] / 2)].rate
    runs = []
    for _, group in groupby(enumerate(pieces), lambda item: (item[1].place[0], item[1].place[1] - item[0])):
        run = [piece for _, piece in group]
        samples = _resample(np.concatenate([piece.samples for piece in run]), run[0].rate, rate)
        ramp = np.linspace(0, 1, min(round(FADE_SECONDS * rate), len(samples) // 2), dtype=np.float32)
        samples[: len(ramp)] *= ramp
        samples[len(samples) - len(ramp) :] *= ramp[::-1]
        runs.append(samples)
    audio = np.concatenate(runs)
    audio /= max(audio.max(initial=1e-3), -audio.min(initial=0))
    return audio, rate
