"""What an absent talker's stem holds goes to those who are there."""

import numpy as np

from cmfsep.live.presence import Presence, share_again


def test_what_one_gives_up_goes_to_the_others_as_far_as_they_are_present():
    voices, kept = np.array([[4.0], [0.0], [0.0]]), np.array([[0.25], [0.8], [0.4]])
    np.testing.assert_allclose(share_again(voices, kept), [[1], [2], [1]], rtol=1e-5)


def test_three_voices_keep_their_sum_however_many_hops_come_at_once():
    voices = np.random.default_rng(0).standard_normal((3, 40 * 256), np.float32) * np.float32(
        [[1], [0.1], [0]]
    )
    whole, in_steps = Presence(3, 256).reassigned(voices), Presence(3, 256)
    steps = np.hstack([in_steps.reassigned(step) for step in np.split(voices, 20, axis=1)])
    np.testing.assert_allclose(whole.sum(axis=0), voices.sum(axis=0), atol=1e-4)
    np.testing.assert_allclose(steps, whole, atol=1e-3)
