"""Cut long audio at its pauses, for PESQ and speech recognisers, which take only short pieces."""

from collections.abc import Iterable, Iterator

import numpy as np

from cmfsep.audio.recording import Block

PAUSE_SECONDS = 0.2  # This is longer than the closure of a stop consonant, so that no word is cut.


def cut_at_pauses(
    blocks: Iterable[Block], rate: int, seconds: int, heard: slice = slice(None)
) -> Iterator[Block]:
    """All the samples, in pieces of up to `seconds` that end where their second half is quietest.

    heard: the channels in which to look for a pause.
    """
    longest, pause = seconds * rate, round(PAUSE_SECONDS * rate)
    rest = None
    for block in blocks:
        rest = block if rest is None else np.concatenate([rest, block])
        while len(rest) > longest:
            running = np.square(rest[longest // 2 : longest, heard], dtype=np.float64).sum(axis=1).cumsum()
            window_energies = running[pause:] - running[:-pause]
            cut = longest // 2 + int(window_energies.argmin()) + pause // 2
            yield rest[:cut]
            rest = rest[cut:]
    if rest is not None:
        yield rest
