import numpy as np
import pytest

from cmfsep.diarization.calibration import Trial, calibrate


def trial(factor, biases, posteriors, seed):
    """Scores that are true log-likelihoods once they are multiplied by the factor and given the biases."""
    random = np.random.default_rng(seed)
    truths = random.choice(3, 4000, p=posteriors)
    likelihoods = 1.5 * (1.5 * np.eye(3)[truths] + random.standard_normal((len(truths), 3)))
    return Trial(np.float32((likelihoods - biases) / factor), np.log(posteriors, dtype=np.float32), truths)


@pytest.mark.parametrize(("factor", "biases"), [(1, [0, 0, 0]), (0.3, [0.8, -0.8, 0])])
def test_it_finds_how_much_too_sure_and_how_partial_scores_are(factor, biases):
    trials = [trial(factor, biases, [0.1, 0.3, 0.6], 0), trial(factor, biases, [0.5, 0.4, 0.1], 1)]
    found, shifts = calibrate(trials, np.eye(3, dtype=np.float32))
    assert found == pytest.approx(factor, rel=0.1)
    np.testing.assert_allclose(shifts, biases, atol=0.15)


def test_scores_that_tell_nothing_count_for_nothing():
    scores, prior, truths = trial(1, 0, [1 / 3] * 3, 0)
    assert abs(calibrate([Trial(scores[::-1], prior, truths)], np.eye(3, dtype=np.float32))[0]) < 0.05
