"""The part of a recording that the classifier and the bases learn from: bounded, with every talker in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Flags, Real
from cmfsep.diarization.frames import RATE, STFT, Frames, Places
from cmfsep.diarization.reflections import is_reverberant
from cmfsep.dsp.excerpts import PIECE_SECONDS, choose_pieces, read_pieces
from cmfsep.dsp.noise_floor import pauses
from cmfsep.dsp.smoothing import runs
from cmfsep.dsp.statistics import Downmix
from cmfsep.progress import Progress
from cmfsep.turns import Turn

# Stretches that did not follow each other are faded out and in where they are joined.
FADE_SAMPLES = 64


@dataclass(frozen=True)
class Excerpt:
    """Pieces of the downmix, end to end. places: (frames,), where each frame is in the whole."""

    audio: Real
    frames: Frames
    places: Places
    speech: Flags

    @property
    def pauses(self) -> Flags:
        """The frames that hold only the room, with nobody speaking."""
        level = self.frames.level
        return np.asarray(pauses(10 ** (level / 10)) | (level == level.min()))

    @property
    def reverberant(self) -> bool:
        return is_reverberant(self.frames.level, self.speech)

    def cut(self, which: Flags) -> Real:
        """The audio of these frames, end to end."""
        parts = [np.zeros(0, np.float32)]
        for start, stop in runs(which):
            part = self.audio[max(start * STFT.hop - STFT.hop // 2, 0) : stop * STFT.hop - STFT.hop // 2]
            edge = np.minimum(np.arange(len(part)), np.arange(len(part))[::-1])
            parts.append(part * np.minimum(edge / FADE_SAMPLES, 1).astype(np.float32))
        return np.concatenate(parts)


def take_excerpt(
    downmix: Downmix, voices: NDArray[np.float16], seconds: float, turns: Sequence[Turn], progress: Progress
) -> Excerpt:
    """An evenly spread excerpt of about `seconds`, with some turns of every name. voices: `Scan.voices`."""
    parts, places = [], []
    for piece, block in read_pieces(downmix, choose_pieces(downmix.statistics, seconds, turns), progress):
        parts.append(block[:, 0].copy())
        places.append(piece * PIECE_SECONDS * RATE // STFT.hop + np.arange(-(-len(block) // STFT.hop)))
    audio = np.concatenate(parts)
    # The audio has one frame more than it has hops, which follows the last piece's frames.
    where = np.concatenate([*places, places[-1][-1:] + 1])
    frames = Frames.of(audio)
    return Excerpt(audio, frames, where, frames.loud & (voices[where, 0] < 0.5))
