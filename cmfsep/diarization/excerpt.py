"""A recording as diarization reads it: first an excerpt to learn from, and then all of it in chunks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from cmfsep.arrays import Flags, Real
from cmfsep.audio.recording import windows
from cmfsep.diarization.activity import Activity
from cmfsep.diarization.classifier import Places
from cmfsep.diarization.frames import RATE, STFT, Frames
from cmfsep.diarization.resegmentation import Resegmenter
from cmfsep.diarization.spatial_features import SpatialFeatures, spatial_spectra
from cmfsep.dsp.excerpts import PIECE_SECONDS, choose_pieces, read_pieces
from cmfsep.dsp.smoothing import runs
from cmfsep.dsp.statistics import Downmix
from cmfsep.progress import Progress
from cmfsep.turns import Turn

CHUNK, MARGIN = 2048, 128  # frames that are followed at once, and heard on either side of them
FADE = 64  # samples, where stretches that did not decode each other are joined


@dataclass(frozen=True)
class Sample:
    """Pieces of the downmix, end to end. places: (frames,), where each frame is in the whole."""

    audio: Real
    frames: Frames
    places: Places
    spatial: SpatialFeatures | None = None

    def variants(self, shifts: Sequence[float]) -> list[tuple[Frames, Places]]:
        """The frames at other pitches, each with the one that it comes from."""
        shifted = [Frames.of(soxr.resample(self.audio, RATE * shift, RATE, "MQ")) for shift in shifts]
        return [
            (some, np.linspace(0, len(self.frames) - 1, len(some)).round().astype(np.intp))
            for some in shifted
        ]

    def cut(self, which: Flags) -> Real:
        """The audio of these frames, end to end."""
        parts = [np.zeros(0, np.float32)]
        for start, stop in runs(which):
            part = self.audio[max(start * STFT.hop - STFT.hop // 2, 0) : stop * STFT.hop - STFT.hop // 2]
            edge = np.minimum(np.arange(len(part)), np.arange(len(part))[::-1])
            parts.append(part * np.minimum(edge / FADE, 1).astype(np.float32))
        return np.concatenate(parts)


def take_sample(downmix: Downmix, seconds: float, labels: Sequence[Turn], progress: Progress) -> Sample:
    """About so many seconds, evenly spread, with some of every labelled talker in them."""
    parts, places, spectra = [], [], []
    for piece, block in read_pieces(downmix, choose_pieces(downmix.statistics, seconds, labels), progress):
        parts.append(block[:, 0].copy())
        places.append(piece * PIECE_SECONDS * RATE // STFT.hop + np.arange(-(-len(block) // STFT.hop)))
        if downmix.channels > 1:
            spectra.append(spatial_spectra(block)[:, : len(places[-1])])
    audio = np.concatenate(parts)
    spatial = SpatialFeatures.of(np.hstack([*spectra, spectra[-1][:, -1:]])) if spectra else None
    return Sample(audio, Frames.of(audio), np.concatenate([*places, places[-1][-1:] + 1]), spatial)


def decode(downmix: Downmix, resegmenter: Resegmenter, progress: Progress) -> Activity:
    """Through the whole recording."""
    starts, parts = range(0, count_frames(downmix), CHUNK), []
    firsts = [max(start - MARGIN, 0) for start in starts]
    spans = [
        (first * STFT.hop, (start + CHUNK + MARGIN) * STFT.hop)
        for first, start in zip(firsts, starts, strict=True)
    ]
    for first, start, audio in zip(firsts, starts, windows(downmix, spans), strict=True):
        frames = Frames.of(audio[:, 0])
        places = np.minimum(first + np.arange(len(frames)), count_frames(downmix) - 1)
        activity = resegmenter.decode(
            frames, places, SpatialFeatures.of(spatial_spectra(audio)) if downmix.channels > 1 else None
        )
        parts.append(activity.part(slice(start - first, start - first + CHUNK)))
        progress(min((start + CHUNK) / count_frames(downmix), 1))
    return Activity.join(parts)


def count_frames(downmix: Downmix) -> int:
    return -(-downmix.length // STFT.hop) + 1
