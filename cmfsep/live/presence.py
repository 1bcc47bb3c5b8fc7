"""Who is speaking in a stream, which has no diarization to say so.

The solver judges each frame by itself, so it gives some of a lone talker's syllables to a like voice. A small
network has heard the stems' levels for the last 8 s, and says how much of each stem is its own talker's. The
rest goes to the other voices. fitting/presence.py fits it.
"""

import numpy as np

from cmfsep.arrays import Real, shares, sigmoid
from cmfsep.dsp.running import Past, with_earlier
from cmfsep.networks.cells import usual_power
from cmfsep.networks.inference import fitted

SILENCE = np.float32(1e-4)  # Power that is this far under the stream's level says nothing of who speaks.


class Presence:
    """hop: the samples that are judged together, which are 16 ms."""

    def __init__(self, voices: int, hop: int) -> None:
        self._pasts: list[Past] = [{} for _ in range(voices)]
        self._past: Past = {}
        self._ramp = np.arange(1, hop + 1, dtype=np.float32) / hop

    def reassigned(self, voices: Real) -> Real:
        """(voices, a whole number of hops' samples) -> the same, with the same sum."""
        hops = voices.reshape(len(voices), -1, len(self._ramp))
        log_odds = np.hstack(
            [
                fitted("presence")(own, past=past)
                for own, past in zip(features(hops, self._past), self._pasts, strict=True)
            ]
        )
        present = with_earlier("present", sigmoid(log_odds), 1, 1, self._past).T[:, :, None]
        # A gain glides from one hop's value to the next one's, as a step would click.
        kept = present[:, :-1] + np.diff(present, axis=1) * self._ramp
        return share_again(voices, kept.reshape(voices.shape))


def share_again(voices: Real, kept: Real) -> Real:
    """Each keeps that share of itself, and the others get the rest as far as they are present themselves."""
    result = kept * voices
    for own, given_up in enumerate(voices - result):
        others = np.arange(len(voices)) != own
        result[others] += shares(kept[others]) * given_up
    return np.asarray(result)


def features(hops: Real, past: Past) -> Real:
    """(voices, hops, samples) -> (voices, hops, 4).

    They are a stem's level, that of the other stems, its share of both, and its correlation with them. One
    voice that was torn in two is correlated, and two talkers are not.
    """
    rest = hops.sum(axis=0) - hops
    own, others = np.square(hops).mean(axis=2), np.square(rest).mean(axis=2)
    usual = usual_power(own.sum(axis=0)[:, None], past)[:, 0]
    both = own + others + SILENCE * usual
    return np.stack(
        [
            np.log(own / usual + SILENCE) / 4 + 1,
            np.log(others / usual + SILENCE) / 4 + 1,
            (own - others) / both,
            2 * (hops * rest).mean(axis=2) / both,
        ],
        axis=2,
    )
