"""Diarization's front end: small spectra, the same at any sample rate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Flags, Real, power
from cmfsep.audio.recording import Recording, windows
from cmfsep.dsp.smoothing import running_maximum
from cmfsep.dsp.stft import Stft
from cmfsep.progress import Progress
from cmfsep.system.threads import Threads

RATE = 16_000
STFT = Stft(1024, overlap=2)
FRAME_RATE = RATE / STFT.hop  # Frame t is centred on sample t * hop.
# The bins up to 1 kHz stay complex, so that two frames add as their sounds would.
LOW_BINS = 64
BANDS = 48
# A recording is worked on in chunks of this many frames, which is about a minute.
CHUNK_FRAMES = 2048
# So many frames are transformed at once, so that their spectra stay in the cache.
PIECE_FRAMES = 128
# A frame is loud if it is within this many dB of the loudest within this many frames of it.
LOUD_DB = 25
PEAK_FRAMES = 16

Places = NDArray[np.intp]  # where frames are in the whole recording
Result = TypeVar("Result")


def mel_bands(stft: Stft, count: int) -> Real:
    """(bins, count): triangles from 60 Hz to 7.6 kHz, evenly spaced in mels."""
    mels = np.log1p(np.arange(stft.bins) * RATE / stft.size / 700)
    centres, width = np.linspace(np.log1p(60 / 700), np.log1p(7600 / 700), count + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / width).astype(np.float32)


MEL = mel_bands(STFT, BANDS)


@dataclass(frozen=True)
class Frames:
    """low: (frames, LOW_BINS), the spectrum. high: (frames, BANDS), the power of the other bins."""

    low: Complex
    high: Real

    @classmethod
    def of(cls, audio: Real) -> "Frames":
        """Of mono audio at RATE."""
        count = STFT.count(len(audio))
        low, high = np.zeros((count, LOW_BINS), np.complex64), np.empty((count, BANDS), np.float32)
        for start in range(0, count, PIECE_FRAMES):
            piece = slice(start, start + PIECE_FRAMES)
            spectrum = STFT.analyse(audio, frames=piece)
            low[piece, 3:] = spectrum[:, 3:LOW_BINS]  # An offset or a rumble is nobody's voice.
            high[piece] = power(spectrum[:, LOW_BINS:]) @ MEL[LOW_BINS:]
        return cls(low, high)

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, which: object) -> "Frames":
        return Frames(self.low[which], self.high[which])  # type: ignore[call-overload]

    @cached_property
    def bands(self) -> Real:
        return power(self.low) @ MEL[:LOW_BINS] + self.high

    @cached_property
    def level(self) -> Real:
        return speech_level(self.bands)

    @cached_property
    def loud(self) -> Flags:
        return near_the_peak(self.level)


def speech_level(bands: Real) -> Real:
    """(frames, mel bands) of power -> (frames,), in dB. The top quarter of the bands is above 4 kHz."""
    return np.asarray(10 * np.log10(bands[:, 1 : bands.shape[1] * 3 // 4].sum(axis=1) + np.float32(1e-20)))


def near_the_peak(level: Real) -> Flags:
    """Which frames are near enough to the loudest around them to tell whose voice it is."""
    return np.asarray(level > running_maximum(level, PEAK_FRAMES) - LOUD_DB)


class Chunk(NamedTuple):
    """audio: (samples, channels), whose first frame is `first` in the whole. own: its frames less context."""

    audio: Real
    first: int
    own: slice


def count_frames(recording: Recording) -> int:
    return STFT.count(recording.length)


def map_chunks(
    work: Callable[[Chunk], Result], recording: Recording, margin: int, threads: Threads, progress: Progress
) -> Iterator[Result]:
    """Over all of a recording at RATE, a few chunks at a time. margin: frames of context on either side."""
    starts = range(0, count_frames(recording), CHUNK_FRAMES)
    firsts = [max(start - margin, 0) for start in starts]
    spans = [
        (first * STFT.hop, (start + CHUNK_FRAMES + margin) * STFT.hop)
        for first, start in zip(firsts, starts, strict=True)
    ]
    chunks = (
        Chunk(audio, first, slice(start - first, start - first + CHUNK_FRAMES))
        for first, start, audio in zip(firsts, starts, windows(recording, spans), strict=True)
    )
    for done, result in enumerate(threads.stream(work, chunks, 2), start=1):
        yield result
        progress(done / len(starts))
