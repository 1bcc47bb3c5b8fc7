"""Each setting that is there for experiments has its effect."""

from functools import cache

import numpy as np
import pytest

import cmfsep


@pytest.fixture(scope="module")
def stem(speech, two_voices):
    bases = {name: cmfsep.train(speech(name, "train")[:48_000], 16000) for name in ("allison", "carlo")}

    @cache
    def run(**settings):
        paper = {"adapt": False, "literal": True, "resynthesis": "model", "effort": "fast"}
        return cmfsep.separate(two_voices[:8000], 16000, bases, **paper | settings)["allison"]

    return run


@pytest.mark.parametrize("model", ["nmf", "kameoka", "cmf"])
@pytest.mark.parametrize(
    "setting", [{"sparsity": 0.5}, {"steps": 2}, {"hop": 0.032}, {"literal": False}], ids=str
)
def test_a_setting_changes_the_stems(stem, model, setting):
    usual = stem(model=model)
    assert np.linalg.norm(stem(model=model, **setting) - usual) > 0.01 * np.linalg.norm(usual)


@pytest.mark.parametrize(("model", "strong"), [("nmf", 20), ("kameoka", 0.5)])
def test_sparsity_shrinks_the_model(stem, model, strong):
    assert np.linalg.norm(stem(model=model, sparsity=strong)) < 0.9 * np.linalg.norm(
        stem(model=model, sparsity=0)
    )


def test_the_papers_nmf_is_not_smoothed(stem, monkeypatch):
    usual = stem(model="nmf")
    monkeypatch.setattr("cmfsep.core.magnitude.models.smooth", lambda models: models)
    np.testing.assert_array_equal(stem.__wrapped__(model="nmf"), usual)
