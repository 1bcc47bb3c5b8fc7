"""The scripts that reproduce the augmented CMF paper."""

import runpy
from pathlib import Path

import pytest

from cmfsep import factorize

SCRIPTS = Path(__file__).parents[2] / "experiments" / "augmented"


# Mean errors of the truncated SVD, measured on other random matrices.
@pytest.mark.parametrize(
    ("constellation", "model", "expected"),
    [
        ("circular", "cmf", 34.9),
        ("circular", "rcmf", 35.3),
        ("noncircular", "cmf", 19.5),
        ("noncircular", "acmf", 14.5),
    ],
)
def test_constellation_errors_are_those_of_the_optimum(constellation, model, expected):
    error_rate = runpy.run_path(str(SCRIPTS / "constellations.py"))["error_rate"]
    assert error_rate(constellation, model, 5) == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize(("delays", "rank", "exact"), [(False, 1, True), (True, 1, False), (True, 2, True)])
def test_delays_double_the_rank_that_two_tones_need(delays, rank, exact):
    script = runpy.run_path(str(SCRIPTS / "microphones.py"))
    result = factorize(script["record"](delays=delays), model="acmf", rank=rank, audio=True)
    assert (result.fit > 0.9999) == exact
    assert (script["purity"](result.sources()).min() > 0.999) == exact


def test_cmf_at_twice_the_rank_fits_as_well_as_acmf():
    audio = runpy.run_path(str(SCRIPTS / "microphones.py"))["record"](delays=True)
    narrow, wide = (factorize(audio, model="cmf", rank=rank, audio=True) for rank in (1, 2))
    assert narrow.fit < narrow.best_fits["acmf"] < wide.fit
