import numpy as np

from cmfsep.core.fit import Fit, PhaseModel
from cmfsep.core.rendering import model_alone, share_out
from cmfsep.dsp.bands import Grid

GRID = Grid(bins=32, spacing=100)
SPECTRUM = np.full((2, 40), 10j, np.complex64)
POWER = np.ones((2, 2, 32), np.float32) * np.float32([9, 1])[:, None, None]
WAVEFORMS = np.ones((2, 2, 4), np.complex64) * np.complex64([2 + 6j, 0])[:, None, None]
FIT = Fit(GRID, POWER, PhaseModel(WAVEFORMS, np.full((2, 2, 4), 0.5, np.float32), [0]))


def test_what_the_waveforms_miss_is_shared_by_claim_and_the_rest_by_power():
    parts = share_out(FIT, SPECTRUM)
    np.testing.assert_allclose(parts[:, 0, [0, 10]].T, [[1 + 8j, -1 + 2j], [9j, 1j]], atol=1e-5)
    np.testing.assert_allclose(parts.sum(axis=0), SPECTRUM, atol=1e-5)


def test_the_model_alone_has_the_mixtures_phase_where_it_has_none():
    np.testing.assert_allclose(
        model_alone(FIT, SPECTRUM)[:, 0, [0, 10]].T, [[2 + 6j, 1j], [3j, 1j]], atol=1e-5
    )
