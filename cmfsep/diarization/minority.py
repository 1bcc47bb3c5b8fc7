"""A talker who says too little to form a cluster: their frames have few of their own kind to vote for.

Their nearest neighbours are other people's, and so differ from them in the same way for a whole turn. For
anyone else the differences cancel.
"""

import numpy as np

from cmfsep.arrays import TINY, Flags, shares
from cmfsep.diarization.affinity import Graph

TURN = 20  # frames in which a block's weight in its neighbours' mean falls by a neper
CLEAR = 2.9  # times the usual squared offset
HELD = 0.45  # of the clearest block's offset, that the minority's others have in the same direction


def find_minority(graph: Graph, free: Flags) -> Flags:
    """(blocks,): which of the `free` ones hold the voice that is least like the rest, if one is clear."""
    middles = graph.blocks.mean(axis=1, dtype=np.float32)
    near = np.exp(np.maximum(-np.abs(middles[:, None] - middles) / TURN, -20))
    pooled = near @ graph.offsets / np.sqrt(np.square(near).sum(axis=1, keepdims=True))
    strengths = np.square(pooled).sum(axis=1)
    seed = (strengths * free).argmax()
    if not (free[seed] and strengths[seed] > CLEAR * np.median(strengths) + TINY):
        return np.zeros_like(free)
    along = shares(np.square(near), axis=1) @ (graph.offsets @ pooled[seed])
    return np.asarray(free & (along > HELD * along[near[seed] > 0.3].max()))
