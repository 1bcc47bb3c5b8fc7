"""The powerset HMM of a conversation. A state is the set of who speaks: nobody, one talker, or two."""

from itertools import combinations

import numpy as np

from cmfsep.arrays import Real, shares
from cmfsep.kernels.markov import forward_backward

# In each frame, a given talker starts or stops with this probability.
SWITCH_PROBABILITY = 0.004
# In each frame of an overlap, a given one of the two talkers stops with this probability.
OVERLAP_END_PROBABILITY = 0.03
# When one talker stops just as another starts, that counts as this many switches instead of two.
HANDOVER_SWITCHES = 1.3


class PowersetHmm:
    """State 0 is silence, state j + 1 is talker j alone, and the pairs of talkers follow.

    speaking: (states, talkers), of ones and zeros. voices: (states,), how many speak.
    members: (states, 2), who they are, with the number of talkers standing for nobody.
    """

    def __init__(self, talkers: int) -> None:
        groups = [group for size in range(3) for group in combinations(range(talkers), size)]
        self.talkers = talkers
        self.members = np.array([(*group, talkers, talkers)[:2] for group in groups])
        self.speaking = np.array([[j in group for j in range(talkers)] for group in groups], np.float32)
        self.voices = np.array([len(group) for group in groups])
        switches = np.abs(self.speaking[:, None] - self.speaking).sum(axis=2)
        switches[(switches == 2) & (np.outer(self.voices, self.voices) == 1)] = HANDOVER_SWITCHES
        weights = SWITCH_PROBABILITY**switches
        weights[np.ix_(self.voices == 2, self.voices < 2)] *= OVERLAP_END_PROBABILITY / SWITCH_PROBABILITY
        self.transitions = shares(weights, axis=1)

    def decode(self, evidence: Real) -> Real:
        """Each frame's log-likelihoods, (frames, states) -> each state's probability, given all frames."""
        relative = np.maximum(evidence - evidence.max(axis=1, keepdims=True), -20)
        return forward_backward(np.exp(relative, dtype=np.float32), self.transitions)
