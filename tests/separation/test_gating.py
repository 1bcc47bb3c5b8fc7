import numpy as np

from cmfsep.separation.gating import split_by_turns


def test_the_solver_is_given_only_the_overlap_and_its_talkers():
    spectrum = np.random.default_rng(0).standard_normal((60, 10), np.float32).view(np.complex64)
    sole, shared, asked = *np.zeros((2, 3, 60), np.float32), []
    sole[0, :20] = shared[[0, 2], 20:30] = sole[2, 30:40] = sole[1, 40:] = 1
    shared[[0, 2], 29], sole[2, 29] = 0.5, 0.5

    def split(frames, among):
        asked.append((len(frames), among))
        return np.stack([0.75 * spectrum[frames], 0.25 * spectrum[frames]])

    parts = split_by_turns(spectrum, sole, shared, 3, split)
    assert asked == [(10 + 2 * (4 + 3), [0, 2])]
    # At even odds the solver's parts count 10 to 1, and that reaches a window further.
    unsure = [0.75 * 10 / 11, 0, 1 - 0.75 * 10 / 11]
    expected = [[1, 0, 0], [0.75, 0, 0.25], [0.75, 0, 0.25], unsure, [0, 0, 1], [0, 1, 0]]
    np.testing.assert_allclose((parts / spectrum)[:, [15, 16, 25, 33, 34, 40], 0].T, expected, atol=1e-5)


def test_a_talker_who_has_left_a_long_overlap_gets_none_of_it():
    spectrum, shared = np.ones((20, 4), np.complex64), np.zeros((3, 20), np.float32)
    shared[0] = shared[1, :10] = shared[2, 10:] = 1
    parts = split_by_turns(
        spectrum, 0 * shared, shared, 3, lambda frames, _: np.stack([spectrum[frames] / 3] * 3)
    )
    np.testing.assert_allclose(parts[:, :, 0], shared / 2, atol=1e-5)
