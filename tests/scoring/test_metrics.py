"""SI-SDR and BSS Eval, against their definitions and mir_eval."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError, evaluate
from cmfsep.scoring.metrics import CHUNK, LIMIT_DB, TAPS

RATE = 16000
pytestmark = pytest.mark.filterwarnings("ignore:mir_eval.separation:FutureWarning")


def plain_si_sdr(estimate, reference):
    estimate, reference = estimate.astype(float).ravel(), reference.astype(float).ravel()
    target = reference * (estimate @ reference) / (reference @ reference)
    return 10 * np.log10((target @ target) / np.sum((estimate - target) ** 2))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def named(signals):
    return dict(zip("abc", signals, strict=False))


def bss(estimates, references):
    scores = evaluate(named(estimates), named(references), RATE).values()
    return [[getattr(score, key) for score in scores] for key in ("sdr", "sir", "sar")]


def mir_eval_bss(estimates, references):
    separation = pytest.importorskip("mir_eval.separation")
    return separation.bss_eval_sources(references.astype(float), estimates.astype(float), False)[:3]


def spoil(references, artefacts=0.01):
    """Leak each source into the next, add an echo, and add noise."""
    echo = 0.3 * np.roll(references, 40, axis=1)
    return (
        references
        + echo
        + 0.2 * np.roll(references, 1, axis=0)
        + artefacts * noise(*references.shape, seed=9)
    )


@pytest.fixture(scope="module")
def speech(sample_data):
    names = ["allison/test-1.flac", "carlo/test-1.flac", "carlo/test-2.flac"]
    return np.array([soundfile.read(sample_data / name, 3 * CHUNK, dtype="float32")[0] for name in names])


@pytest.mark.parametrize(("count", "length"), [(2, 3 * CHUNK), (2, CHUNK + 1), (3, 40000)])
def test_bss_eval_agrees_with_mir_eval(speech, count, length):
    references = speech[:count, :length]
    estimates = spoil(references)
    np.testing.assert_allclose(bss(estimates, references), mir_eval_bss(estimates, references), atol=0.01)


def test_bss_eval_agrees_where_the_only_artefact_is_rounding():
    references = noise(2, 20000)
    estimates = references + 0.1 * references[::-1]
    scores = bss(estimates, references)
    assert min(scores[2]) > 140
    np.testing.assert_allclose(scores, mir_eval_bss(estimates, references), atol=0.01)


def test_channels_score_as_if_laid_end_to_end():
    references = noise(2, 9000, 2)
    references[0, :, 1] = 0  # a dead channel
    estimates = spoil(references)

    def in_line(signals):
        return np.pad(signals, ((0, 0), (0, TAPS), (0, 0))).swapaxes(1, 2).reshape(2, -1)

    expected = mir_eval_bss(in_line(estimates), in_line(references))
    np.testing.assert_allclose(bss(estimates, references), expected, atol=0.01)


def test_two_equal_references_still_have_an_sdr():
    reference = noise(4000)
    estimates = np.array([reference, reference]) + 0.1 * noise(2, 4000, seed=1)
    sdr, _, sar = bss(estimates, [reference, reference])
    np.testing.assert_allclose(sar, sdr, atol=0.01)
    np.testing.assert_allclose(sdr, 20, atol=1)


@given(
    length=st.integers(2, 3 * CHUNK),
    channels=st.integers(1, 3),
    level=st.sampled_from([1e-20, 1, 1e20]),
    error=st.sampled_from([1e-6, 0.1, 10]),
)
def test_si_sdr_follows_its_definition(length, channels, level, error):
    reference = level * noise(length, channels)
    reference[CHUNK : 2 * CHUNK] = 0
    estimate = -3 * reference + level * error * noise(length, channels, seed=1)
    score = evaluate({"a": estimate}, {"a": reference}, RATE, bss=False)["a"]
    assert score.si_sdr == pytest.approx(plain_si_sdr(estimate, reference), abs=1e-4)


def test_improvement_and_tmr():
    a, b = noise(2, 20000)
    b *= np.linalg.norm(a) / np.linalg.norm(b) / 2
    scores = evaluate({"a": a + 0.1 * b, "b": a + b}, {"a": a, "b": b}, RATE, mixture=a + b)
    assert scores["a"].si_sdr_improvement == pytest.approx(20, abs=0.1)
    assert scores["b"].si_sdr_improvement == pytest.approx(0, abs=1e-9)
    assert (scores["a"].tmr, scores["b"].tmr) == pytest.approx((6.02, -6.02), abs=0.01)


def test_perfect_and_silent_estimates_score_the_limits():
    a, b = noise(2, 5000)
    scores = evaluate({"a": a, "b": 0 * b}, {"a": a, "b": b}, RATE)
    assert (scores["a"].si_sdr, scores["a"].sdr) == (LIMIT_DB, LIMIT_DB)
    assert (scores["b"].si_sdr, scores["b"].sdr, scores["b"].sir, scores["b"].sar) == (-LIMIT_DB,) * 4


def test_a_lone_reference_has_no_interference():
    score = evaluate({"a": noise(3000) + noise(3000, seed=1)}, {"a": noise(3000)}, RATE)["a"]
    assert (score.sir, score.tmr) == (None, None)


def test_too_many_references_for_bss_eval_are_refused():
    signals = {str(number): signal for number, signal in enumerate(noise(17, 100))}
    with pytest.raises(CmfsepError, match="up to 16"):
        evaluate(signals, signals, RATE)
    assert len(evaluate(signals, signals, RATE, bss=False)) == 17


def test_sdr_improvement_is_over_the_mixtures_own_sdr(speech):
    references = speech[:2, :CHUNK]
    estimates, mixture = spoil(references), references.sum(axis=0)
    scores = evaluate(named(estimates), named(references), RATE, mixture=mixture).values()
    after, before = (mir_eval_bss(own, references)[0] for own in (estimates, np.array([mixture] * 2)))
    np.testing.assert_allclose([score.sdr_improvement for score in scores], after - before, atol=0.01)
