"""Finding a pause to cut long audio at, for clips, PESQ and speech recognisers."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cmfsep.audio.recording import Block

PAUSE_SECONDS = 0.2  # This is longer than the closure of a stop consonant, so that no word is cut.


class Pause(NamedTuple):
    """middle: the index of its middle sample. power: its mean square."""

    middle: int
    power: float


def quietest(audio: Block, rate: int) -> Pause:
    """The quietest stretch of a pause's length in (samples, channels), or all of it if it is shorter."""
    length = max(min(round(PAUSE_SECONDS * rate), len(audio) - 1), 1)
    running = np.square(audio, dtype=np.float64).mean(axis=1).cumsum()
    energies = running[length:] - running[:-length]
    start = int(energies.argmin())
    return Pause(start + length // 2, float(energies[start]) / length)


def cut_at_pauses(
    blocks: Iterable[Block], rate: int, seconds: int, heard: slice = slice(None)
) -> Iterator[Block]:
    """All the samples, in pieces of up to `seconds` that end where their second half is quietest.

    heard: the channels in which to look for a pause.
    """
    longest = seconds * rate
    rest = None
    for block in blocks:
        rest = block if rest is None else np.concatenate([rest, block])
        while len(rest) > longest:
            cut = longest // 2 + quietest(rest[longest // 2 : longest, heard], rate).middle
            yield rest[:cut]
            rest = rest[cut:]
    if rest is not None:
        yield rest
