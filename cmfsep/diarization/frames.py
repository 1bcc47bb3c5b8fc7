"""Diarization's front end: small spectra, the same at any sample rate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Flags, Real, power
from cmfsep.audio.recording import Recording, windows
from cmfsep.dsp.smoothing import nearby
from cmfsep.dsp.stft import Stft
from cmfsep.progress import Progress
from cmfsep.system.threads import Threads

RATE = 16_000
STFT = Stft(1024, overlap=2)
FRAME_RATE = RATE / STFT.hop  # frame t is centred on sample t * hop
LOW = 64  # bins up to 1 kHz stay complex, so that two frames add as their sounds would
BANDS = 48
CHUNK, PIECE = 2048, 256  # frames that are worked on at once, and transformed at once
RANGE = np.float32(1e-5)  # of a frame's mean power: how deep a valley in its spectrum can be
CONTEXT = 16  # frames on either side, against the loudest of which a frame's level is taken
LOUD = np.log(10**-3.5) / 4 + 1  # that feature, at 25 dB under it
MARGIN = 64  # frames of context on either side of a chunk

Places = NDArray[np.intp]  # where frames are in the whole recording
Result = TypeVar("Result")


def _mel_bands() -> Real:
    """(bins, BANDS): triangles from 60 Hz to 7.6 kHz."""
    mels = np.log1p(np.arange(STFT.bins) * RATE / STFT.size / 700)
    centres, width = np.linspace(np.log1p(60 / 700), np.log1p(7600 / 700), BANDS + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / width).astype(np.float32)


MEL = _mel_bands()


@dataclass(frozen=True)
class Frames:
    """low: (frames, LOW), the spectrum. high: (frames, BANDS), the power of the other bins."""

    low: Complex
    high: Real

    @classmethod
    def of(cls, audio: Real) -> "Frames":
        """Of mono audio at RATE."""
        starts = range(0, STFT.count(len(audio)), PIECE)
        parts = [cls.of_spectrum(STFT.analyse(audio, frames=slice(n, n + PIECE))) for n in starts]
        return cls(np.vstack([part.low for part in parts]), np.vstack([part.high for part in parts]))

    @classmethod
    def of_spectrum(cls, spectrum: Complex) -> "Frames":
        """Of STFT's bins, as many as the audio's rate has."""
        low, high = np.zeros((len(spectrum), LOW), np.complex64), spectrum[:, LOW:]
        low[:, 3 : spectrum.shape[1]] = spectrum[:, 3:LOW]  # an offset or a rumble is nobody's voice
        return cls(low, power(high) @ MEL[LOW:][: high.shape[1]])

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, which: object) -> "Frames":
        return Frames(self.low[which], self.high[which])  # type: ignore[call-overload]

    @cached_property
    def bands(self) -> Real:
        return power(self.low) @ MEL[:LOW] + self.high

    @cached_property
    def features(self) -> Real:
        """For the networks: the log spectrum's shape, and its level in its context. No gain changes them."""
        mean = self.bands.mean(axis=1, keepdims=True) + np.float32(1e-25)
        peak = nearby(mean, CONTEXT, 0).max(axis=-1)
        ratios = np.hstack([power(self.low[:, 3:]) / mean, self.bands / mean, mean / peak / 10])
        return np.asarray(np.log(ratios + RANGE) / 4 + 1)

    @property
    def loud(self) -> Flags:
        """Which are near enough to the loudest around them to tell whose voice it is."""
        return np.asarray(self.features[:, -1] > LOUD)

    @cached_property
    def level(self) -> Real:
        """In dB, from 100 Hz to 4 kHz."""
        return np.asarray(10 * np.log10(self.bands[:, 1:37].sum(axis=1) + np.float32(1e-20)))


def whitening(rows: Real, ridge: float) -> Real:
    """The matrix that takes rows halfway to white. All the way, their faintest directions would rule."""
    centred = rows - rows.mean(axis=0)
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(rows))
    variances = np.maximum(variances, 0) + ridge
    return np.asarray(axes * variances**-0.25 / np.sqrt(np.sqrt(variances).mean()), np.float32)


class Chunk(NamedTuple):
    """audio: (samples, channels), whose first frame is `first` in the whole. own: its frames less context."""

    audio: Real
    first: int
    own: slice


def count_frames(recording: Recording) -> int:
    return STFT.count(recording.length)


def map_chunks(
    work: Callable[[Chunk], Result], recording: Recording, threads: Threads, progress: Progress
) -> Iterator[Result]:
    """Over all of a recording at RATE, a few chunks at a time."""
    starts = range(0, count_frames(recording), CHUNK)
    firsts = [max(start - MARGIN, 0) for start in starts]
    spans = [(first * STFT.hop, (first + CHUNK + 2 * MARGIN) * STFT.hop) for first in firsts]
    chunks = (
        Chunk(audio, first, slice(start - first, start - first + CHUNK))
        for first, start, audio in zip(firsts, starts, windows(recording, spans), strict=True)
    )
    for done, result in enumerate(threads.stream(work, chunks, 2), start=1):
        yield result
        progress(done / len(starts))
