"""Speaker embeddings. Speech is cut at its pauses into segments of under a second, and each gets two.

The voice's embedding is meant to be the same through any channel. The session's also follows the talker's
seat, microphone or line, which is evidence within one recording. Neither follows the background.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import TINY, Flags, Real, norms, sigmoid
from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.dsp.smoothing import dilate, erode, runs
from cmfsep.networks.inference import fitted
from cmfsep.networks.wiring import VOICE_SIZE
from cmfsep.turns import Turn

Spans = NDArray[np.intp]  # (segments, 2): the start and the stop of each, in frames

# A shorter run of speech than this is no segment.
MIN_SEGMENT_FRAMES = 4
# A segment is no longer than this, so that a quick reply has one of its own.
MAX_SEGMENT_FRAMES = 24
# So many frames of one clear voice, a few syllables, say half of what an endless segment would.
HALF_RELIABLE_FRAMES = 4.0
# A frame says this much of its talker if it has no voice, one voice, and more than one.
CLARITY = np.array([0, 1, 0.3], np.float32)


@dataclass(frozen=True)
class Segments:
    """weights: how many frames of one clear voice each is worth. level: in dB.

    voice, session, ripple: (segments, any), of unit norm. reflections.py explains the last.
    colour: (segments, any), what its mean spectrum says of the talker's line or microphone.
    place: (segments, any), which is empty for one channel.
    """

    spans: Spans
    weights: Real
    voice: Real
    session: Real
    ripple: Real
    colour: Real
    place: Real
    level: Real

    @classmethod
    def join(cls, parts: "Sequence[Segments]") -> "Segments":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, which: object) -> "Segments":
        return Segments(*(array[which] for array in vars(self).values()))

    @property
    def seconds(self) -> Real:
        return np.asarray(np.diff(self.spans)[:, 0] / FRAME_RATE, np.float32)

    @property
    def reliability(self) -> Real:
        """From 0 to 1. It grows ever more slowly with the weight, as a segment's frames err alike."""
        return np.asarray(self.weights / (self.weights + HALF_RELIABLE_FRAMES) + np.float32(1e-3))

    def means(self, values: Real) -> Real:
        """(frames, any) -> (segments, any)."""
        return np.asarray(_sums(values, self.spans) / np.diff(self.spans), np.float32)

    def turns(self, labels: NDArray[np.intp]) -> list[Turn]:
        """Each segment as a turn, which is named after its label."""
        times = (self.spans / FRAME_RATE).tolist()
        return [Turn(start, end, str(label)) for (start, end), label in zip(times, labels, strict=True)]

    def cover(self, labels: NDArray[np.intp], count: int, length: int) -> Flags:
        """(count, length): the frames of the segments that have each label."""
        covered = np.zeros((count, length), bool)
        for label, (start, stop) in zip(labels, self.spans, strict=True):
            covered[label, start:stop] = True
        return covered


def cut(speech: Flags) -> Spans:
    """At pauses of three frames or more, and then into equal parts."""

    def spans() -> Iterator[tuple[int, int]]:
        for start, stop in runs(erode(dilate(speech, 1), 1)):
            if stop - start >= MIN_SEGMENT_FRAMES:
                parts = -(-(stop - start) // MAX_SEGMENT_FRAMES)
                yield from pairwise(np.linspace(start, stop, parts + 1).round().astype(int))

    return np.array(list(spans()), np.intp).reshape(-1, 2)


def embed(
    features: Real, level: Real, voices: Real, ripples: Real, directions: Real, spans: Spans
) -> Segments:
    """features: `Spectrogram.for_speakers`. ripples, directions: (frames, any), which are only averaged."""
    outputs = fitted("speakers")(features)
    weights = (attention_of(outputs) * (voices @ CLARITY))[:, None]
    voice, session = np.hsplit(_sums(weights * outputs[:, :-1], spans), [VOICE_SIZE])
    ripple = _sums(weights * ripples, spans)
    totals = _sums(weights, spans) + TINY
    return Segments(
        spans,
        totals[:, 0],
        voice / norms(voice)[:, None],
        session / norms(session)[:, None],
        ripple / norms(ripple)[:, None],
        fitted("colour")(mean_spectra(features, weights, spans)),
        _sums(weights * directions, spans) / totals,
        (_sums(weights * level[:, None], spans) / totals)[:, 0],
    )


def attention_of(outputs: Real) -> Real:
    """(frames,), from 0 to 1: how much each says of its talker, by the speaker network's outputs."""
    return sigmoid(outputs[:, -1])


def mean_spectra(features: Real, weights: Real, spans: Spans) -> Real:
    """(segments, bands). weights: (frames, 1)."""
    both_halves: Real = np.add(features[..., 0], features[..., 1]) * np.float32(0.5)
    return np.asarray(_sums(weights * both_halves, spans) / (_sums(weights, spans) + TINY))


def _sums(values: Real, spans: Spans) -> Real:
    """(frames, any) -> (segments, any)."""
    return np.asarray(np.add.reduceat(np.pad(values, ((0, 1), (0, 0))), spans.ravel())[::2])
