"""Voice activity detection and speaker embeddings: one pass over a recording with the two fitted networks.

Speech is cut at its pauses into segments of under a second. Each gets two embeddings. The voice's is meant to
be the same through any channel. The session's also follows the talker's seat, microphone or line, which is
the stronger evidence within one recording.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import TINY, Flags, Real
from cmfsep.audio.recording import Recording
from cmfsep.diarization.calibration import softmax
from cmfsep.diarization.frames import FRAME_RATE, Chunk, Frames, map_chunks
from cmfsep.diarization.spatial_features import directions
from cmfsep.dsp.levels import audible, loud_level, ramp
from cmfsep.dsp.smoothing import blur, dilate, erode, nearby, runs
from cmfsep.dsp.tdnn import fitted
from cmfsep.progress import Progress, no_progress
from cmfsep.system.threads import Threads

VOICE = 64  # of the speaker network's outputs. The rest are the session's.
SHORTEST, LONGEST = 4, 24  # frames of a segment
CLEAR = np.array([0, 1, 0.3], np.float32)  # the weight of a frame with no voice, one, and more
CONTEXT, AMID = 5 * FRAME_RATE, 12  # frames on either side, and nats against speech if they hold none
FAINT, AUDIBLE = -48, -36  # dB under the recording's loud speech: from another room's, to a quiet talker's


@dataclass(frozen=True)
class Segments:
    """spans: (segments, 2), the start and stop of each, in frames. weights: their frames of one clear voice.

    voice, session, place: (segments, any), their embeddings. place is empty for one channel. level: in dB.
    """

    spans: NDArray[np.intp]
    weights: Real
    voice: Real
    session: Real
    place: Real
    level: Real

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, which: object) -> "Segments":
        return Segments(*(array[which] for array in vars(self).values()))

    @property
    def seconds(self) -> Real:
        return np.asarray(np.diff(self.spans)[:, 0] / FRAME_RATE, np.float32)

    def means(self, values: Real) -> Real:
        """(frames, any) -> (segments, any)."""
        sums = np.add.reduceat(np.pad(values, ((0, 1), (0, 0))), self.spans.ravel())[::2]
        return np.asarray(sums / np.diff(self.spans), np.float32)

    def cover(self, owners: NDArray[np.intp], count: int, length: int) -> Flags:
        """(count, length): the frames of each one's segments."""
        covered = np.zeros((count, length), bool)
        for owner, (start, stop) in zip(owners, self.spans, strict=True):
            covered[owner, start:stop] = True
        return covered


@dataclass(frozen=True)
class Scan:
    """voices: (frames, 3), as from `count_voices`.

    sounding: (frames,), which are no pause, whatever their sound is.
    """

    voices: NDArray[np.float16]
    sounding: NDArray[np.bool_]
    segments: Segments

    @cached_property
    def lone(self) -> float:
        """The share of the speech in which, for a second or so, one person is clearly alone."""
        _, one, more = blur(self.voices.astype(np.float32), FRAME_RATE / 2).T
        return float((np.sum((one + more) * (more < 0.4 * (one + more))) + 1) / (np.sum(one + more) + 1))


def count_voices(frames: Frames) -> Real:
    """The speech detector: (frames, 3), the probability that nobody speaks, one person, or more."""
    return softmax(fitted("speech")(frames.features))


def scan(downmix: Recording, threads: Threads, progress: Progress = no_progress) -> Scan:
    """downmix: at RATE, with any sides after it."""
    posteriors, level, *arrays = map(
        np.concatenate, zip(*map_chunks(_scan, downmix, threads, progress), strict=True)
    )
    found = Segments(*arrays)
    if len(found):
        speech = _in_context(1 - posteriors[:, 0].astype(np.float32), level - loud_level(found.level))
        posteriors[:, 1:] *= (speech / (posteriors[:, 1:].sum(axis=1) + np.float32(1e-4)))[:, None]
        posteriors[:, 0] = 1 - speech
        found = found[found.means(speech[:, None])[:, 0] > 0.5]
    return Scan(posteriors, audible(10 ** (level / 10)), found)


def _in_context(speech: Real, level: Real) -> Real:
    """The detector's probability, given more than the second that it hears. level: in dB, of loud speech."""
    # Amid other loud sounds, such as a fit of crying, something like a word is more often one of them.
    loud = ramp(level, -30, -20)
    others = blur(loud * (1 - speech), CONTEXT) / (blur(loud, CONTEXT) + np.float32(0.05))
    odds = speech * np.exp(-AMID * others**2)
    # It ignores level, so it would also hear a television next door.
    return np.asarray(
        odds / (odds + 1 - speech) * ramp(nearby(level, 8).max(axis=1), FAINT, AUDIBLE), np.float32
    )


def embed(frames: Frames, spans: NDArray[np.intp], weights: Real) -> list[Real]:
    """The voice's and the session's embedding of each span, with its frames so weighted."""
    network, pooling = fitted("speakers"), _pooling(spans, weights)
    voice, session = np.hsplit(pooling @ network(frames.features), [VOICE])
    return [voice, session + pooling @ frames.features @ network.stored["skip"]]


def _scan(chunk: Chunk) -> tuple[NDArray[Any], ...]:
    frames, own = Frames.of(chunk.audio[:, 0]), chunk.own
    voices = count_voices(frames)
    spans = np.array([*_cut((frames.loud & (voices[:, 0] < 0.5))[own])], np.intp).reshape(-1, 2) + own.start
    pooling = _pooling(spans, clear := np.asarray(frames.loud * (voices @ CLEAR), np.float32))
    embeddings = *embed(frames, spans, clear), pooling @ directions(chunk.audio), pooling @ frames.level
    return (
        voices[own].astype(np.float16),
        frames.level[own],
        spans + chunk.first,
        (pooling > 0) @ clear,
        *embeddings,
    )


def _pooling(spans: NDArray[np.intp], weights: Real) -> Real:
    """(spans, frames), with rows that sum to one."""
    places = np.arange(len(weights))
    rows = np.asarray((spans[:, :1] <= places) * (places < spans[:, 1:]) * weights, np.float32)
    return np.asarray(rows / (rows.sum(axis=1, keepdims=True) + TINY))


def _cut(speech: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """At pauses of three frames or more, and then into equal parts."""
    for start, stop in runs(erode(dilate(speech, 1), 1)):
        if stop - start >= SHORTEST:
            yield from pairwise(np.linspace(start, stop, 1 - (start - stop) // LONGEST).round().astype(int))
