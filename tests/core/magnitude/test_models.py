"""What turns sparse weights into each source's magnitudes."""

from dataclasses import replace

import numpy as np
import pytest
from signals import dense

from cmfsep.core.dictionary import Dictionary, from_factors
from cmfsep.core.effort import BUDGETS
from cmfsep.core.magnitude import models
from cmfsep.core.magnitude.weights import Weights, combine
from cmfsep.dsp.bands import Grid
from cmfsep.system.threads import Threads

GRID = Grid(bins=129, spacing=31.25)
SHAPES = np.random.default_rng(0).random((4, GRID.bins), np.float32) ** 8 + 0.01


def dictionary_of(*sources):
    """Each source is its rows of SHAPES and their loudness."""
    parts = [[replace(from_factors(SHAPES[rows], GRID), loudness=np.float32(loud))] for rows, loud in sources]
    return Dictionary(GRID, parts, penalty=1)


def test_a_basis_pays_for_playing_louder_than_it_was_trained():
    dictionary = dictionary_of(([0, 1, 2, 3], [0.5, -1, -9, np.nan]))
    weights = Weights(
        np.tile(np.int32([0, 1, 2, 3]), (9, 1)), np.full((9, 4), 7, np.float32), np.int32([0, 4])
    )
    expected = models.LOUDNESS_PENALTY * np.array([0, 1, 9, 0])
    np.testing.assert_allclose(models.loudness_penalty(dictionary, weights)[4], expected, atol=0.01)


def test_of_two_alike_bases_the_one_trained_at_this_level_takes_the_frame():
    dictionary = dictionary_of(([0, 1], [-3, 0]), ([0, 2], [0, 0]))
    weights = models.fit_weights(
        dictionary, np.tile(dictionary.spectra[:1], (8, 1)), BUDGETS["normal"], Threads()
    )
    breath, voice = combine(weights, dictionary.spectra, Threads()).sum(axis=(1, 2))
    assert voice > 10 * breath


def test_each_source_is_fitted_again_to_its_own_target():
    dictionary = dictionary_of(([0, 1], [0, 0]), ([2, 3], [0, 0]))
    targets = np.tile(dictionary.spectra[[1, 2], None], (1, 8, 1))
    weights = models.refit_weights(dictionary, targets, BUDGETS["normal"], Threads())
    found = dense(weights, 4)[0]
    np.testing.assert_allclose(found / found.max(), [0, 1, 1, 0], atol=0.1)


def test_smoothing_shares_a_frame_with_its_neighbours_and_loses_nothing():
    smooth = models.smooth(np.float32([[4], [0], [0], [8], [0]]))
    assert smooth[:, 0] == pytest.approx([3, 1, 2, 4, 2])
