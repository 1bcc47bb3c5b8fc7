import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from cmfsep.dsp.assignment import best_pairs


@given(st.integers(0, 9), st.integers(0, 9), st.sampled_from([2, 1000]), st.integers(0, 999))
def test_agrees_with_scipy(rows, columns, values, seed):
    scores = np.random.default_rng(seed).integers(values, size=(rows, columns))
    found, wanted = best_pairs(scores), linear_sum_assignment(scores, maximize=True)
    assert scores[found].sum() == scores[wanted].sum()
    assert list(found[0]) == sorted({*found[0]}) and len({*found[1]}) == min(rows, columns)
