"""The label prior. Labels can be late, early or partial, so how far to trust them is measured."""

from collections.abc import Sequence

import numpy as np

from cmfsep.arrays import Real
from cmfsep.diarization.frames import FRAME_RATE, Places
from cmfsep.turns import Turn

# Frames from the nearest edge of a talker's label, negative outside it, and the chance that they speak there
# as it is believed before the recording is heard.
DEPTHS = np.array([-48, -16, -6, -2, 2, 6, 16, 48])
BELIEF = np.array([0.3, 0.3, 0.3, 0.4, 0.7, 0.9, 0.95, 0.95])
BELIEF_FRAMES = 20  # that this belief is worth
WEIGHT = 0.4  # a label's error lasts many frames, so each frame counts for less than its odds
PRESENCE = 10.0  # nats, for each label: it marks something, however short, and pays for starting and stopping


class LabelPrior:
    """spans: each talker's labels, as (start, end) in seconds. length: of the recording, in frames."""

    def __init__(self, spans: Sequence[Sequence[tuple[float, float]]], length: int) -> None:
        self.depth = np.full((len(spans), length), DEPTHS[0], np.int8)
        self._presence = np.zeros(self.depth.shape, np.float16)
        for depth, presence, labels in zip(self.depth, self._presence, spans, strict=True):
            for start, end in _merged(labels):
                first, last = start * FRAME_RATE, end * FRAME_RATE
                near = np.arange(max(int(first) + DEPTHS[0], 0), min(int(last) - DEPTHS[0], length))
                inside = np.minimum(near - first, last - near) + 0.5
                depth[near] = np.maximum(depth[near], np.ceil(inside).clip(DEPTHS[0], DEPTHS[-1]))
                presence[near] += PRESENCE * inside.clip(0) / (inside.clip(0).sum() + 1e-9)

    @classmethod
    def of(cls, names: Sequence[str | None], labels: Sequence[Turn], length: int) -> "LabelPrior":
        return cls([[turn[:2] for turn in labels if turn.name == name] for name in names], length)

    def trust(self, places: Places, speaking: Real) -> Real:
        """(talkers, DEPTHS): the evidence at each depth, from how often the talker was heard there."""
        curves = np.zeros((len(self.depth), len(DEPTHS)), np.float32)
        for curve, depth, found in zip(curves, self.depth[:, places], speaking, strict=True):
            if (depth > 0).any():
                knots = np.array([np.interp(depth, DEPTHS, knot) for knot in np.eye(len(DEPTHS))])
                chance = (knots @ found + BELIEF_FRAMES * BELIEF) / (knots.sum(axis=1) + BELIEF_FRAMES)
                usual = (found.sum() + 1) / (len(found) + 2)
                curve[:] = WEIGHT * (_odds(chance) - _odds(usual))
        return np.where(DEPTHS > 0, curves.clip(0), curves.clip(None, 0)).astype(np.float32)

    def evidence(self, places: Places, trust: Real) -> Real:
        """(talkers, places): the log-odds that the labels add to each talker's speaking."""
        odds = [
            np.interp(depth, DEPTHS, curve) for depth, curve in zip(self.depth[:, places], trust, strict=True)
        ]
        return np.asarray(np.array(odds, np.float32) + self._presence[:, places])


def _odds(chance: Real) -> Real:
    return np.asarray(np.log(chance / (1 - chance)))


def _merged(spans: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """A label that touches the one before goes on with it."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
