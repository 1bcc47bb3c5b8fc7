"""markov.c: the forward-backward pass of a hidden Markov model."""

import numpy as np

from cmfsep.arrays import Real
from cmfsep.kernels.library import call, reals


def forward_backward(likelihoods: Real, transitions: Real) -> Real:
    """Each state's probability in each frame, given all frames. The first frame has no preference.

    likelihoods: (frames, states). transitions: (from, to), with rows that sum to one. All must be positive.
    """
    frames, states = likelihoods.shape
    posteriors = np.empty((frames, states), np.float32)
    work = np.empty((2, states), np.float32)
    arrays = reals(likelihoods, frames, states), reals(transitions, states, states), posteriors, work
    call("forward_backward", frames, states, *arrays)
    return posteriors
