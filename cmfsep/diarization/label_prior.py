"""The label prior. Labels can be late, early or partial, so how far to trust them is measured."""

from collections.abc import Sequence

import numpy as np

from cmfsep.arrays import Real
from cmfsep.diarization.frames import FRAME_RATE, Places
from cmfsep.turns import Turn

# A frame's depth is its distance from the nearest edge of a talker's label, and is negative outside it.
DEPTH_FRAMES = np.array([-48, -16, -6, -2, 2, 6, 16, 48])
# This is the probability that the talker speaks at each of those depths, before the recording is heard.
BELIEF = np.array([0.3, 0.3, 0.3, 0.4, 0.7, 0.9, 0.95, 0.95])
# That prior belief is worth this many frames of evidence.
BELIEF_FRAMES = 20
# A label's error lasts many frames, so each frame counts for only this share of its log-odds.
EVIDENCE_WEIGHT = 0.4
# Each label marks something, however short it is, so it adds this much to pay for a start and a stop.
PRESENCE_NATS = 10.0


class LabelPrior:
    """spans: each talker's labels, as (start, end) in seconds. length: of the recording, in frames."""

    def __init__(self, spans: Sequence[Sequence[tuple[float, float]]], length: int) -> None:
        self.depth = np.full((len(spans), length), DEPTH_FRAMES[0], np.int8)
        self._presence = np.zeros(self.depth.shape, np.float16)
        for depth, presence, labels in zip(self.depth, self._presence, spans, strict=True):
            for start, end in _merged(labels):
                first = start * FRAME_RATE
                last = end * FRAME_RATE
                margin = -DEPTH_FRAMES[0]
                near = np.arange(max(int(first) - margin, 0), min(int(last) + margin, length))
                inside = np.minimum(near - first, last - near) + 0.5
                own_depth = np.ceil(inside).clip(DEPTH_FRAMES[0], DEPTH_FRAMES[-1])
                depth[near] = np.maximum(depth[near], own_depth)
                presence[near] += PRESENCE_NATS * inside.clip(0) / (inside.clip(0).sum() + 1e-9)

    @classmethod
    def of(cls, names: Sequence[str | None], labels: Sequence[Turn], length: int) -> "LabelPrior":
        return cls([[turn[:2] for turn in labels if turn.name == name] for name in names], length)

    def trust(self, places: Places, speaking: Real) -> Real:
        """(talkers, DEPTH_FRAMES): the evidence at each depth, from how often the talker was heard there."""
        curves = np.zeros((len(self.depth), len(DEPTH_FRAMES)), np.float32)
        for curve, depth, found in zip(curves, self.depth[:, places], speaking, strict=True):
            if (depth > 0).any():
                knots = np.array([np.interp(depth, DEPTH_FRAMES, knot) for knot in np.eye(len(DEPTH_FRAMES))])
                chance = (knots @ found + BELIEF_FRAMES * BELIEF) / (knots.sum(axis=1) + BELIEF_FRAMES)
                usual = (found.sum() + 1) / (len(found) + 2)
                curve[:] = EVIDENCE_WEIGHT * (_log_odds(chance) - _log_odds(usual))
        return np.where(DEPTH_FRAMES > 0, curves.clip(0), curves.clip(None, 0)).astype(np.float32)

    def evidence(self, places: Places, trust: Real) -> Real:
        """(talkers, places): the log-odds that the labels add to each talker's speaking."""
        odds = [
            np.interp(depth, DEPTH_FRAMES, curve)
            for depth, curve in zip(self.depth[:, places], trust, strict=True)
        ]
        return np.asarray(np.array(odds, np.float32) + self._presence[:, places])


def _log_odds(chance: Real) -> Real:
    return np.asarray(np.log(chance / (1 - chance)))


def _merged(spans: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The spans in order, with those that touch or overlap joined."""
    merged: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
