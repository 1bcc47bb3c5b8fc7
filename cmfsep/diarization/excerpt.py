"""A recording as the search for turns hears it: mixed down, first a sample and then all of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from cmfsep.audio.recording import Block, Recording, even_blocks, windows
from cmfsep.audio.resampling import resample_blocks
from cmfsep.diarization.activity import Activity
from cmfsep.diarization.classifier import Places
from cmfsep.diarization.frames import RATE, STFT, Frames, runs
from cmfsep.diarization.resegmentation import Resegmenter
from cmfsep.diarization.spatial_features import SpatialFeatures, spatial_spectra
from cmfsep.dsp.arrays import Flags, Real
from cmfsep.dsp.statistics import PIECE_SECONDS, Statistics, choose_pieces
from cmfsep.progress import Progress
from cmfsep.turns import Turn

CHUNK, MARGIN = 2048, 128  # frames that are followed at once, and heard on either side of them
FADE = 64  # samples, where stretches that did not decode each other are joined


class Downmix:
    """A Recording at RATE: the downmix, and after it the sides, which tell where its sound comes from."""

    def __init__(self, whole: Recording, levels: Statistics) -> None:
        self.whole, self.levels = whole, levels
        self.name, self.rate, self.channels = whole.name, RATE, 1 + len(levels.sides)
        self.length = max(round(whole.length * RATE / whole.rate), 1)
        self.frames = -(-self.length // STFT.hop) + 1

    def blocks(self) -> Iterator[Block]:
        weights = np.vstack([self.levels.downmix, self.levels.sides]).T
        offset = np.pad([self.levels.offset], (0, self.channels - 1))
        mixes = (np.dot(block, weights) - offset for block in self.whole.blocks())
        left = self.length
        for block in resample_blocks(mixes, self.channels, self.whole.rate, RATE):
            yield block[:left]
            left = max(left - len(block), 0)
        yield np.zeros((left, self.channels), np.float32)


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
    names, wanted = {turn.name for turn in labels}, []
    for name in names:
        pieces = np.unique(np.concatenate([_pieces(turn) for turn in labels if turn.name == name]))
        room = max(int(seconds / 2 / len(names) / PIECE_SECONDS), 1)
        wanted += (PIECE_SECONDS * pieces[:: max(-(-len(pieces) // room), 1)]).tolist()
    last = len(downmix.levels.energy) - 1
    kept = choose_pieces(downmix.levels, seconds, np.minimum(wanted, last).tolist())
    step, parts, places, spectra = PIECE_SECONDS * RATE, [], [], []
    for piece, block in enumerate(even_blocks(downmix, step)):
        if piece in kept:
            parts.append(block[:, 0].copy())
            places.append(piece * step // STFT.hop + np.arange(-(-len(block) // STFT.hop)))
            if downmix.channels > 1:
                spectra.append(spatial_spectra(block)[:, : len(places[-1])])
        progress(min((piece + 1) * step / downmix.length, 1))
    audio = np.concatenate(parts)
    spatial = SpatialFeatures.of(np.hstack([*spectra, spectra[-1][:, -1:]])) if spectra else None
    return Sample(audio, Frames.of(audio), np.concatenate([*places, places[-1][-1:] + 1]), spatial)


def decode(downmix: Downmix, resegmenter: Resegmenter, progress: Progress) -> Activity:
    """Through the whole recording."""
    starts, parts = range(0, downmix.frames, CHUNK), []
    firsts = [max(start - MARGIN, 0) for start in starts]
    spans = [
        (first * STFT.hop, (start + CHUNK + MARGIN) * STFT.hop)
        for first, start in zip(firsts, starts, strict=True)
    ]
    for first, start, audio in zip(firsts, starts, windows(downmix, spans), strict=True):
        frames = Frames.of(audio[:, 0])
        places = np.minimum(first + np.arange(len(frames)), downmix.frames - 1)
        activity = resegmenter.decode(
            frames, places, SpatialFeatures.of(spatial_spectra(audio)) if downmix.channels > 1 else None
        )
        parts.append(activity.part(slice(start - first, start - first + CHUNK)))
        progress(min((start + CHUNK) / downmix.frames, 1))
    return Activity.join(parts)


def _pieces(turn: Turn) -> Places:
    return np.arange(int(turn.start // PIECE_SECONDS), int(turn.end // PIECE_SECONDS) + 1)
