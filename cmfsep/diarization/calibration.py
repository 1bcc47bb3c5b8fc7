"""How far a classifier is to be believed, measured on examples that it did not learn from.

One that has heard little of a talker is sure of itself all the same, and gives their new sounds to another.
The cost is convex in a few numbers, so plain Newton steps do. Importing scipy.optimize would take 0.4 s.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Real, shares

NEWTON_STEPS = 8
# This times half of each squared parameter is added to the mean cross-entropy.
L2_PENALTY = 0.01


class Trial(NamedTuple):
    """A classifier's scores on held-out examples.

    scores: (examples, states). prior: (states,), each state's log probability.
    truths: (examples,), the state that each example was drawn from.
    """

    scores: Real
    prior: Real
    truths: NDArray[np.intp]


def softmax(logits: Real) -> Real:
    return shares(np.exp(logits - logits.max(axis=1, keepdims=True)), axis=1)


def calibrate(trials: Sequence[Trial], design: Real) -> tuple[np.float32, Real]:
    """The factor on the scores, and the bias of each state, with which they best predict the truths.

    design: (states, any number). A state's bias is a sum over its row, so that like states share theirs.
    """
    scores = np.concatenate([trial.scores for trial in trials])
    priors = np.concatenate([np.broadcast_to(trial.prior, trial.scores.shape) for trial in trials])
    truths = np.concatenate([trial.truths for trial in trials])
    terms = np.dstack([scores, np.broadcast_to(design, (len(scores), *design.shape))])
    observed = terms[np.arange(len(truths)), truths].mean(axis=0)
    values = np.zeros(len(observed), np.float32)
    for _ in range(NEWTON_STEPS):
        posteriors = softmax(terms @ values + priors)
        expected = posteriors[:, None] @ terms
        centred = (terms - expected).reshape(-1, len(values))
        hessian = centred.T @ (posteriors.reshape(-1, 1) * centred) / len(truths)
        gradient = expected.mean(axis=(0, 1)) - observed + L2_PENALTY * values
        values -= np.linalg.solve(hessian + L2_PENALTY * np.eye(len(values)), gradient)
    return values[0], design @ values[1:]
