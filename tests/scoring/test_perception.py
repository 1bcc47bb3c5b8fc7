"""STOI and PESQ, against the libraries called directly."""

import numpy as np
import pytest
import soxr

from cmfsep import CmfsepError, evaluate
from cmfsep.scoring.perception import PESQ_SECONDS

RATE = 16000


def noise(length):
    return np.random.default_rng(0).standard_normal(length).astype(np.float32)


def pesq_of(estimate, reference, rate=RATE):
    return evaluate({"a": estimate}, {"a": reference}, rate, bss=False, pesq=True)["a"].pesq


@pytest.fixture(scope="module")
def voices(speech):
    return [speech(name, "test-1")[: 3 * RATE] for name in ("allison", "carlo")]


def test_stoi_is_pystois_at_any_level(voices):
    stoi = pytest.importorskip("pystoi").stoi
    a, b = voices
    score = evaluate({"a": 1e-20 * (a + b)}, {"a": 1e-20 * a}, RATE, stoi=True)["a"]
    assert score.stoi == pytest.approx(stoi(a, a + b, RATE), abs=1e-4)


@pytest.mark.parametrize("padding", [0, RATE])
def test_stoi_of_a_brief_sound_is_undefined(padding):
    pytest.importorskip("pystoi")
    sound = np.pad(noise(100), padding)
    assert evaluate({"a": sound}, {"a": sound}, RATE, bss=False, stoi=True)["a"].stoi is None


def test_stoi_refuses_what_would_not_fit_in_memory():
    sound = noise(21 * 60)
    with pytest.raises(CmfsepError, match=r"21\.0 minutes"):
        evaluate({"a": sound}, {"a": sound}, 1, stoi=True)


@pytest.mark.parametrize(("rate", "mode"), [(8000, "nb"), (16000, "wb"), (44100, "wb")])
def test_pesq_is_the_librarys_at_any_level_and_rate(voices, rate, mode):
    pesq = pytest.importorskip("pesq").pesq
    pair = voices[0], voices[0] + 0.05 * voices[1]
    expected = pesq(min(rate, RATE), *(soxr.resample(x, RATE, min(rate, RATE)) for x in pair), mode)
    clean, heard = (1e-20 * soxr.resample(x, RATE, rate) for x in pair)
    assert pesq_of(np.c_[heard, heard], np.c_[clean, 0 * clean], rate) == pytest.approx(expected, abs=0.03)


def test_a_silent_stem_has_the_worst_pesq_and_a_brief_sound_none(voices):
    pytest.importorskip("pesq")
    assert pesq_of(0 * voices[0], voices[0]) == 1
    assert pesq_of(noise(100), noise(100)) is None


def test_pesq_is_never_given_more_bursts_than_it_can_count(monkeypatch, voices):
    lengths = []

    def measure(rate, clean, heard, mode):
        lengths.append(len(clean))
        return 4.0 if len(lengths) == 1 else 2.0

    monkeypatch.setattr(pytest.importorskip("pesq"), "pesq", measure)
    audio = 1e-5 * noise(90 * RATE)
    audio[: 3 * RATE] = audio[-6 * RATE : -3 * RATE] = audio[-3 * RATE :] = voices[0]
    assert pesq_of(audio, audio) == pytest.approx((4 + 2 + 2) / 3)  # the hiss between counts for nothing
    assert max(lengths) <= PESQ_SECONDS * RATE


def test_a_channel_of_dither_is_not_scored(voices):
    a, b = voices
    dither = 3e-5 * noise(len(a))
    one, two = (
        evaluate({"a": stem}, {"a": truth}, RATE, stoi=True, bss=False)["a"].stoi
        for stem, truth in ((a + b, a), (np.c_[a + b, dither[::-1]], np.c_[a, dither]))
    )
    assert two == one
