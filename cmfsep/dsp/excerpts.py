"""Analysis excerpts: a bounded part of a recording, spread over all of it, to learn from."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cmfsep.arrays import Complex
from cmfsep.audio.recording import Block, Recording, even_blocks
from cmfsep.dsp.levels import audible
from cmfsep.dsp.statistics import Statistics
from cmfsep.dsp.stft import Stft
from cmfsep.progress import Progress
from cmfsep.turns import Turn

PIECE_SECONDS = 4


def labelled_pieces(labels: Sequence[Turn], seconds: float) -> set[int]:
    """Pieces that hold these labels, of at most about `seconds` in all, shared equally among their names."""
    names = {turn.name for turn in labels}
    chosen: set[int] = set()
    for name in names:
        pieces: set[int] = set()
        for start, end, talker in labels:
            if talker == name:
                pieces.update(range(int(start // PIECE_SECONDS), math.ceil(end / PIECE_SECONDS)))
        count = max(int(seconds / len(names) / PIECE_SECONDS), 1)
        chosen.update(_spread(sorted(pieces), count))
    return chosen


def choose_pieces(statistics: Statistics, seconds: float, labels: Sequence[Turn] = ()) -> set[int]:
    """Pieces of about so many seconds in all: up to half for the labels, and an even spread of others."""
    pieces = np.add.reduceat(statistics.energy, np.arange(0, len(statistics.energy), PIECE_SECONDS))
    if len(statistics.energy) <= seconds or not pieces.any():
        return set(_spread(range(len(pieces)), math.ceil(seconds / PIECE_SECONDS)))
    chosen = labelled_pieces(labels, seconds / 2)
    # A long silence, such as a break in a meeting, would use up the excerpt and teach nothing.
    rest = [n for n in np.flatnonzero(audible(pieces)).tolist() if n not in chosen]
    count = max(int(seconds // PIECE_SECONDS) - len(chosen), 0)
    return chosen | set(_spread(rest, count))


def read_pieces(recording: Recording, wanted: set[int], progress: Progress) -> Iterator[tuple[int, Block]]:
    step = PIECE_SECONDS * recording.rate
    for piece, block in enumerate(even_blocks(recording, step)):
        if piece in wanted:
            yield piece, block
        progress(min((piece + 1) * step / recording.length, 1))


def excerpt_spectra(
    mono: Recording, wanted: set[int], stft: Stft, bins: int, progress: Progress
) -> list[Complex]:
    """The spectrum of each wanted piece, (frames, bins)."""
    pieces = read_pieces(mono, wanted, progress)
    return [stft.analyse(audio[:, 0] - audio.mean(), bins) for _, audio in pieces]


def _spread(pieces: Sequence[int], count: int) -> list[int]:
    return [pieces[round(n)] for n in np.linspace(0, len(pieces) - 1, min(count, len(pieces)))]
