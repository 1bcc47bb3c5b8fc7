"""What the speech detector and the speaker network hear: a log mel spectrogram that no gain changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmfsep.arrays import Real, power
from cmfsep.diarization.frames import PIECE_FRAMES, STFT, mel_bands, speech_level
from cmfsep.dsp.smoothing import blur, running_maximum
from cmfsep.dsp.stft import Stft

# Two of these windows, 8 ms before and 8 ms after its centre, make one of diarization's frames.
HALVES = Stft(768, overlap=3)
BANDS = 64
MEL = mel_bands(HALVES, BANDS)

SYLLABLE_FRAMES = 12  # A frame is measured against the loudest within this reach, which is a syllable.
TURN_FRAMES = 96  # That syllable is measured against the loudest within this reach, which is a turn's.
DEPTH = np.float32(1e-5)  # Power that is this far under the syllable's counts as silence.


@dataclass(frozen=True)
class Spectrogram:
    """bands: (frames, BANDS, 2), the power in each half of each frame."""

    bands: Real

    @classmethod
    def of(cls, audio: Real) -> "Spectrogram":
        """Of mono audio at diarization's rate."""
        count = STFT.count(len(audio))
        audio = np.pad(audio, (0, STFT.hop))
        pieces = [
            power(HALVES.analyse(audio, frames=slice(2 * start, 2 * min(start + PIECE_FRAMES, count)))) @ MEL
            for start in range(0, count, PIECE_FRAMES)
        ]
        return cls(np.concatenate(pieces).reshape(count, 2, BANDS).swapaxes(1, 2))

    def __len__(self) -> int:
        return len(self.bands)

    @cached_property
    def level(self) -> Real:
        return speech_level(self.bands[..., 0] + self.bands[..., 1])

    @cached_property
    def _peaks(self) -> Real:
        """The mean power of the loudest frame near each."""
        loudest = running_maximum(self.bands.mean(axis=(1, 2)), SYLLABLE_FRAMES)
        return np.asarray(blur(loudest, SYLLABLE_FRAMES / 2) + np.float32(1e-25))

    @cached_property
    def for_speakers(self) -> Real:
        """(frames, BANDS, 2), from about −2 to 2."""
        return np.asarray(np.log(self.bands / self._peaks[:, None, None] + DEPTH) / 4 + 1.25)

    @property
    def for_speech(self) -> Real:
        """(frames, BANDS / 4, 9): the same, and with each step the syllable's level against the turn's.

        Without that level, a faint babble in a pause would look as loud as the talker.
        """
        steps = self.for_speakers.reshape(len(self.bands), BANDS // 4, -1)
        level = np.log(self._peaks / running_maximum(self._peaks, TURN_FRAMES) + DEPTH) / 3
        return np.dstack([steps, np.broadcast_to(level[:, None], steps.shape[:2])])
