from itertools import product

import numpy as np
import pytest

from cmfsep.diarization.activity import Activity
from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.diarization.powerset import PowersetHmm
from cmfsep.kernels.markov import forward_backward


def test_the_forward_backward_pass_sums_over_every_path():
    random = np.random.default_rng(0)
    likelihoods, transitions = random.random((6, 3), np.float32), random.random((3, 3), np.float32)
    transitions /= transitions.sum(axis=1, keepdims=True)
    expected = np.zeros(likelihoods.shape)
    for path in product(range(3), repeat=6):
        expected[range(6), path] += (
            likelihoods[range(6), path].prod() * transitions[path[:-1], path[1:]].prod()
        )
    np.testing.assert_allclose(forward_backward(likelihoods, transitions), expected / expected[0].sum(), 1e-4)


def test_a_stray_frame_starts_no_turn_but_a_word_does():
    states, evidence = PowersetHmm(3), np.zeros((200, 7), np.float32)
    evidence[:, 1] = 2
    evidence[50, 2] = 5
    evidence[100:110, 5] = 4
    speaking = states.decode(evidence) @ states.speaking
    np.testing.assert_allclose(speaking[[50, 105]], [[1, 0, 0], [1, 0, 1]], atol=0.05)


def activity_of(*runs):
    """Of two talkers, from (state, frames) in order."""
    path = np.concatenate([np.full(frames, state) for state, frames in runs])
    return Activity.of(PowersetHmm(2), np.eye(4, dtype=np.float32)[path])


def test_the_edges_of_a_pause_stay_with_the_talkers_beside_them():
    sole, shared = activity_of((1, 30), (0, 30), (2, 30), (3, 10)).at(np.array([33, 56, 95]) / FRAME_RATE)
    np.testing.assert_allclose(sole.T, [[1, 0], [0, 1], [0, 0]], atol=0.01)
    np.testing.assert_allclose(shared.T, [[0, 0], [0, 0], [1, 1]], atol=0.01)


def test_a_breath_does_not_end_a_turn():
    first, second = activity_of((0, 10), (1, 30), (0, 5), (1, 20), (3, 10), (2, 30), (0, 20), (2, 5)).turns
    assert np.ravel(first) * FRAME_RATE == pytest.approx([9.5, 74.5])
    assert np.ravel(second) * FRAME_RATE == pytest.approx([64.5, 104.5, 124.5, 129.5])
