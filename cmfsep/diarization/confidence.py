"""How likely a diarization is to be right, as a whole and turn by turn.

A result is right if the count is, and 85% of each talker's sound is in their own stem. A turn is right if its
talker speaks in most of it, and it is theirs alone if the others also speak in next to none of it. Each
probability is a small perceptron's, fitted by fitting/confidence.py.
"""

from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Flags, Real, sigmoid
from cmfsep.diarization.activity import Activity
from cmfsep.diarization.counting import needed_distinctness
from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.dsp.levels import ramp
from cmfsep.networks.inference import fitted

# Log-odds beyond this, one chance in 400, are more than a fit on a few dozen talkers can show.
MAX_LOG_ODDS = 6.0
# A segment comes to be contested between two talkers as its margin falls over this range.
CONTESTED_NATS = 5, -5
PLENTY_SECONDS = 40.0  # A talker who says more than this is known no better for it.


@dataclass(frozen=True)
class Evidence:
    """What diarization learned on its way. Arrays are by talker.

    distinctness: (talkers, talkers). rival: the plausibility of there being more talkers.
    clustered: (talkers, frames), where the clusters have each. margins: (talkers, frames), by how much that
        talker's mean fits the segment there better than any other's.
    reliability: the classifier's. counted, labelled: whether the user gave the count, and labels.
    """

    activity: Activity
    distinctness: Real
    rival: float
    clustered: Flags
    margins: Real
    reliability: float
    counted: bool
    labelled: bool

    def of_result(self) -> Real:
        """The statistics that the result's probability comes from."""
        speaking = (self.activity.alone + self.activity.shared).astype(np.float32)
        frames = self.clustered.sum(axis=1) + 1
        # Where the clusters and the classifier disagree about a talker, one of them is wrong.
        disputed = (self.clustered * (1 - speaking)).sum(axis=1) / frames
        overlapped = self.activity.shared.sum(axis=1, dtype=np.float32) / (speaking.sum(axis=1) + 1)
        margins = (self.clustered * self.margins).sum(axis=1) / frames
        # A talker may fit well on the whole, and still have a turn or two that fit another about as well.
        contested = (self.clustered * ramp(self.margins, *CONTESTED_NATS)).sum(axis=1) / frames
        statistics = [
            *self._common(self.distinctness.min()),
            np.log(len(frames)),
            np.log(np.clip(frames.min() / FRAME_RATE, 1, PLENTY_SECONDS)),
            np.log(disputed.max() + 0.02),
            np.log(overlapped.max() + 0.02),
            np.arcsinh(margins.min()),
            np.log(contested.max() + 0.02),
        ]
        return np.array(statistics, np.float32)

    def of_span(self, talker: int, start: float, end: float) -> Real:
        """The same for one of a talker's turns, or a part of one, in seconds."""
        first = min(round(start * FRAME_RATE + 0.5), self.clustered.shape[1] - 1)
        within = slice(first, max(round(end * FRAME_RATE + 0.5), first + 1))
        alone, shared = (
            x[:, within].mean(axis=1, dtype=float) for x in (self.activity.alone, self.activity.shared)
        )
        others = alone.sum() - alone[talker] + shared.sum() / 2
        seconds = float(np.clip(end - start, 1 / FRAME_RATE, PLENTY_SECONDS))
        statistics = [
            *self._common(self.distinctness[talker].min()),
            np.log(seconds),
            np.log(max(1 - alone[talker] - shared[talker], 0) + 0.02),
            np.log(others + 0.005),
            shared[talker],
            self.clustered[talker, within].mean(),
            np.arcsinh(self.margins[talker, within].mean()),
        ]
        return np.array(statistics, np.float32)

    def _common(self, nearest: float) -> list[float]:
        # Hints can hold the count under what the voices show, and a rival count then has a surplus.
        surplus = self.rival - needed_distinctness(len(self.clustered) + 1)
        return [
            float(np.clip(nearest, -MAX_LOG_ODDS, MAX_LOG_ODDS)),
            float(np.clip(self.rival, -MAX_LOG_ODDS, MAX_LOG_ODDS)),
            float(np.clip(4 * surplus, -1, 1)),
            self.reliability,
            len(self.clustered) == 1,
            self.counted,
            self.labelled,
        ]


def result_confidence(evidence: Evidence) -> float:
    return _probability("confidence", evidence.of_result())


def turn_confidence(evidence: Evidence, talker: int, start: float, end: float) -> float:
    return _probability("turn_confidence", evidence.of_span(talker, start, end))


def alone_confidence(evidence: Evidence, talker: int, start: float, end: float) -> float:
    return _probability("alone_confidence", evidence.of_span(talker, start, end))


def _probability(model: str, statistics: Real) -> float:
    return float(sigmoid(fitted(model)(statistics[None])[0, 0].clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)))
