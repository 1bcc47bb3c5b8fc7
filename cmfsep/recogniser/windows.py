"""A talker's speech without the silences, packed into the windows that a recogniser hears at once.

Whisper invents words in silence, and takes as long over a window that is nearly empty as over a full one.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cmfsep.arrays import Real
from cmfsep.audio.recording import BlockReader, Recording
from cmfsep.diarization.activity import Activity
from cmfsep.diarization.frames import RATE
from cmfsep.diarization.scanning import scan
from cmfsep.dsp.pauses import cut_at_pauses
from cmfsep.dsp.statistics import Downmix, measure
from cmfsep.system.threads import Threads

Span = tuple[float, float]  # in seconds

# This is all that Whisper hears at once, and a CTC model's memory grows with the square of it.
MAX_SECONDS = 30
# A turn is heard with this much on either side, for a soft consonant at its edge.
MARGIN_SECONDS = 0.2
# Two turns that are less than this apart are heard as one.
PAUSE_SECONDS = 1.0
# Other turns are heard with this much silence between them.
GAP_SECONDS = 0.5


class Window(NamedTuple):
    """pieces: each one's start and end in the audio, and its start in the recording, in seconds."""

    audio: Real
    pieces: list[tuple[float, float, float]]


def one_channel(recording: Recording, rate: int) -> Downmix:
    """At a peak of about one, as Whisper minds level."""
    return Downmix(recording, measure(recording, inclusive=False), rate)


def speech_spans(recording: Recording) -> list[Span]:
    return Activity.of_speech(scan(one_channel(recording, RATE), Threads()).voices).turns[0]


def pack(mono: Recording, turns: Iterable[Span]) -> Iterator[Window]:
    rate, reader, done = mono.rate, BlockReader(mono.blocks(), 1), 0
    audio, pieces = np.zeros(0, np.float32), list[tuple[float, float, float]]()
    for span in _joined(turns):
        start, stop = (min(round(time * rate), mono.length) for time in span)
        for _ in reader.blocks(start - done):
            pass
        for piece in cut_at_pauses(reader.blocks(stop - start), rate, MAX_SECONDS):
            if pieces and len(audio) + len(piece) > MAX_SECONDS * rate:
                yield Window(audio[: -round(GAP_SECONDS * rate)], pieces)
                audio, pieces = audio[:0], []
            if piece.any():
                pieces.append((len(audio) / rate, (len(audio) + len(piece)) / rate, start / rate))
                audio = np.concatenate([audio, piece[:, 0], np.zeros(round(GAP_SECONDS * rate), np.float32)])
            start += len(piece)
        done = stop
    if pieces:
        yield Window(audio[: -round(GAP_SECONDS * rate)], pieces)


def _joined(turns: Iterable[Span]) -> list[Span]:
    spans: list[Span] = []
    for start, end in sorted(turns):
        if spans and start - MARGIN_SECONDS - spans[-1][1] < PAUSE_SECONDS:
            spans[-1] = spans[-1][0], max(spans[-1][1], end + MARGIN_SECONDS)
        elif end > 0:
            spans.append((max(start - MARGIN_SECONDS, 0), end + MARGIN_SECONDS))
    return spans
