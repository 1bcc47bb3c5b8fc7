"""Diarization's front end: small spectra, the same at any sample rate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmfsep.arrays import Complex, Flags, Real, power
from cmfsep.dsp.noise_floor import pauses
from cmfsep.dsp.smoothing import nearby
from cmfsep.dsp.stft import Stft

RATE = 16_000
STFT = Stft(1024, overlap=2)
FRAME_RATE = RATE / STFT.hop  # frame t is centred on sample t * hop
LOW = 64  # bins up to 1 kHz stay complex, so that two frames add as their sounds would
BANDS = 48
CHUNK = 1024  # frames transformed at once
SUDDEN = 14.5  # dB in two frames: one frame of dry speech in twenty ends faster than this
SPEECH_RANGE = 25  # dB under the loudest sound nearby, within which a frame tells whose voice it is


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
        frames, low, high = STFT.frames(audio), [], []
        for start in range(0, len(frames), CHUNK):
            spectrum = STFT.transform(frames[start : start + CHUNK])
            spectrum[:, :3] = 0  # an offset or a rumble is nobody's voice
            low.append(spectrum[:, :LOW].copy())
            high.append(power(spectrum[:, LOW:]) @ MEL[LOW:])
        return cls(np.concatenate(low), np.concatenate(high))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, which: object) -> "Frames":
        return Frames(self.low[which], self.high[which])  # type: ignore[call-overload]

    @cached_property
    def bands(self) -> Real:
        return power(self.low) @ MEL[:LOW] + self.high

    @cached_property
    def level(self) -> Real:
        """In dB, from 100 Hz to 4 kHz."""
        return np.asarray(10 * np.log10(self.bands[:, 1:37].sum(axis=1) + np.float32(1e-20)))

    @cached_property
    def pauses(self) -> Flags:
        """The room with nobody speaking."""
        return np.asarray(pauses(10 ** (self.level / 10)) | (self.level == self.level.min()))

    @cached_property
    def speech(self) -> Flags:
        """Frames that stand well clear of the room. Each is judged nearby, for a quiet talker's sake."""
        floor = self.level[self.pauses].max()
        above = self.level[self.level > floor + 6]
        if not len(above):
            return np.zeros(len(self), bool)
        clear = self.level > floor + 0.35 * (np.percentile(above, 95) - floor)
        return np.asarray(clear & (self.level > nearby(self.level, 30).max(axis=-1) - SPEECH_RANGE))

    @property
    def reverberant(self) -> bool:
        """Whether a room keeps sounds from ending suddenly."""
        falls = (self.level[:-2] - self.level[2:])[self.speech[:-2]]
        return bool(np.sum(falls > SUDDEN) < len(falls) / 20)


def whitening(rows: Real, ridge: float) -> Real:
    """The matrix that takes rows halfway to white. All the way, their faintest directions would rule."""
    centred = rows - rows.mean(axis=0)
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(rows))
    variances = np.maximum(variances, 0) + ridge
    return np.asarray(axes * variances**-0.25 / np.sqrt(np.sqrt(variances).mean()), np.float32)
