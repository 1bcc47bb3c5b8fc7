"""The corrector helps wherever voices overlap, and leaves the papers' methods as they are."""

import numpy as np
import pytest
import soxr
from signals import RATE, buzz, gain, noise

import cmfsep
from cmfsep.separation.corrector import changes_of


def with_and_without(truth, rate, bases, **settings):
    return [
        cmfsep.separate(sum(truth.values()), rate, bases, correction=on, **settings) for on in (True, False)
    ]


@pytest.mark.parametrize(
    ("rate", "settings"), [(RATE, {}), (8000, {}), (44100, {"hop": 0.032}), (RATE, {"other": True})]
)
def test_two_voices_gain_by_it(voices, references, rate, settings):
    truth = {name: soxr.resample(part, RATE, rate) for name, part in references().items()}
    corrected, plain = with_and_without(truth, rate, voices, effort="fast", **settings)
    assert gain(corrected, truth) > gain(plain, truth) + 0.5
    np.testing.assert_allclose(sum(corrected.values()), sum(truth.values()), atol=1e-5)


def test_so_do_three_with_another_window(speech, references):
    def deeper(audio):
        return soxr.resample(audio, 0.7 * RATE, RATE)

    samples = {name: speech(name, "train")[: 20 * RATE] for name in ("allison", "carlo")}
    bases = {
        name: cmfsep.train(x, RATE, window=0.048)
        for name, x in (samples | {"low": deeper(samples["carlo"])}).items()
    }
    truth = references()
    truth["low"] = np.resize(deeper(references(2)["carlo"]), len(truth["carlo"]))
    corrected, plain = with_and_without(truth, RATE, bases, effort="fast")
    assert gain(corrected, truth) > gain(plain, truth) + 0.3


@pytest.mark.parametrize("settings", [{"model": "nmf"}, {"model": "kameoka"}, {"resynthesis": "model"}])
def test_the_papers_methods_are_not_corrected(brief_voices, two_voices, settings):
    np.testing.assert_equal(
        *with_and_without({"both": two_voices}, RATE, brief_voices, effort="fast", **settings)
    )


def test_nor_are_sounds_that_are_no_voices():
    sounds = {"organ": buzz(220, [0, 1, 2], 2 * RATE), "hiss": noise(2 * RATE)}
    bases = {name: cmfsep.train(sound, RATE) for name, sound in sounds.items()}
    np.testing.assert_equal(*with_and_without(sounds, RATE, bases, effort="fast"))


def test_exchanging_the_stems_exchanges_the_changes():
    stems = np.random.default_rng(0).standard_normal((2, 30, 1026), np.float32).view(np.complex64)
    np.testing.assert_allclose(changes_of(stems[::-1])[::-1], changes_of(stems), atol=1e-2)
