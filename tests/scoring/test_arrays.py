"""Scoring from Python: orders, masks, slips and bad arguments."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError, evaluate, ideal_stems
from cmfsep.dsp.stft import Stft

RATE = 16000
A, B, C, D = np.random.default_rng(0).standard_normal((4, 8000))


def quick(estimates, references, **options):
    return evaluate(estimates, references, RATE, bss=False, **options)


def si_sdrs(estimates, references, **options):
    return {name: round(score.si_sdr) for name, score in quick(estimates, references, **options).items()}


@given(seed=st.integers(0, 1000))
def test_permuting_finds_the_best_of_all_orders(seed):
    truths = np.array([A, B, C])[:, :200]
    stems = np.random.default_rng(seed).standard_normal((3, 3)) @ truths
    references = dict(zip("abc", truths, strict=True))

    def total(estimates, **options):
        return sum(score.si_sdr for score in quick(estimates, references, **options).values())

    best = max(total(dict(zip(order, stems, strict=True))) for order in permutations("abc"))
    assert total(dict(zip("xyz", stems, strict=True)), permute=True) == pytest.approx(best)


@pytest.mark.parametrize(
    ("estimates", "expected"),
    [
        ({"x": C, "y": A, "z": B, "rest": D}, {"a": "y", "b": "z", "c": "x"}),
        ({"x": C, "rest": A, "z": B}, {"a": "rest", "b": "z", "c": "x"}),
        ({"x": B, "rest": A + C}, {"b": "x", "rest": "rest"}),
    ],
)
def test_permuting_knows_the_catch_all(estimates, expected):
    scores = quick(estimates, {"a": A, "b": B, "c": C}, permute=True, other_name="rest")
    assert {source: score.stem for source, score in scores.items()} == expected
    assert min(score.si_sdr for score in scores.values()) > 100


def test_permuting_picks_no_favourites_unasked():
    estimates, references = {"x": C, "y": A, "z": B}, {"a": A, "b": B}
    with pytest.raises(CmfsepError, match="no reference for the stem 'x'"):
        quick(estimates, references, permute=True)
    assert si_sdrs(estimates, references, permute=True, skip_unpaired=True) == {"a": 200, "b": 200}


def test_a_silent_reference_has_no_scores_and_changes_none():
    stems = {"a": A + 0.1 * B, "b": B + 0.1 * C}
    scores = evaluate({"c": C} | stems, {"c": 0 * C, "a": A, "b": B}, RATE, mixture=A + B)
    assert set(vars(scores.pop("c")).values()) == {None}
    assert scores == evaluate(stems, {"a": A, "b": B}, RATE, mixture=A + B)
    with pytest.raises(CmfsepError, match="reference 'a': is silent"):
        quick({"a": A}, {"a": 0 * A})


def test_a_silent_reference_takes_no_stem_from_another():
    scores = quick({"x": A + 2 * C}, {"b": 0 * B, "a": A}, permute=True, skip_unpaired=True)
    assert list(scores) == ["a"]


def test_a_mixture_that_is_the_source_cannot_be_improved_on():
    score = quick({"a": A + 0.1 * B}, {"a": A}, mixture=0.7 * A)["a"]
    assert (score.tmr, score.si_sdr_improvement) == (None, None)


def test_references_count_at_their_levels_in_the_mixture():
    scores = quick(
        {"a": A, "other": B + 0.1 * C}, {"a": A, "b": B, "c": C, "d": D}, mixture=0.1 * (2 * A + B + 0.1 * C)
    )
    assert scores["a"].tmr == pytest.approx(6, abs=0.2)
    assert scores["other"].si_sdr > 100


def test_noise_without_a_reference_changes_no_level():
    score = quick({"a": A}, {"a": A}, mixture=A + 3 * B)["a"]
    assert score.tmr == pytest.approx(10 * np.log10(A @ A / (9 * B @ B)), abs=1e-4)


def test_another_takes_mixture_is_refused_but_not_a_delayed_one():
    long = np.random.default_rng(1).standard_normal((2, 32000))
    with pytest.raises(CmfsepError, match="the mixture: holds neither"):
        quick({"a": long[0]}, {"a": long[0]}, mixture=long[1])
    assert si_sdrs({"a": long[0]}, {"a": long[0]}, mixture=np.roll(long[0], 100) + long[1]) == {"a": 200}


def test_a_source_that_was_given_out_twice_is_refused():
    with pytest.raises(CmfsepError, match=r"estimate 'b': holds a source that estimate 'other' holds too"):
        quick({"a": A + 0.1 * B, "b": 0.9 * B, "other": 0.9 * B}, {"a": A, "b": B})
    for level in 1, 0.3:
        assert quick({"a": A, "b": 0.3 * B, "other": 0.7 * B}, {"a": level * A, "b": level * B})


def test_the_mixture_is_no_reference():
    with pytest.raises(CmfsepError, match="reference 'both': is the sum"):
        quick({"a": A, "other": B}, {"a": A, "b": B, "both": A + B})


@pytest.mark.parametrize("mask", ["binary", "ratio", "wiener"])
def test_masks_in_pieces_are_the_masks_of_the_whole(mask):
    rate, stft = 1000, Stft(32)
    parts = np.random.default_rng(0).standard_normal((3, 2, 8200)).astype(np.float32)  # just over two pieces
    sizes = np.abs(stft.analyse(parts))
    weights = {"binary": sizes == sizes.max(axis=0), "ratio": sizes, "wiener": sizes**2}[mask]
    expected = stft.synthesise(weights / weights.sum(axis=0) * stft.analyse(parts.sum(axis=0)), 8200)
    references = {"a": parts[0].T, "b": parts[1].T, "c": 0 * parts[0].T}
    stems = ideal_stems(references, rate, mask, mixture=parts.sum(axis=0).T)
    np.testing.assert_allclose([stems["a"].T, stems["b"].T], expected[:2], atol=1e-4)
    assert not stems["c"].any()


@pytest.mark.parametrize(
    "bad",
    [
        *(
            {name: value}
            for name in ("estimates", "references")
            for value in (None, [A], {}, {1: A}, {"a": "x"})
        ),
        *({"estimates": {"a": value}} for value in (None, [[1], [1, 2]], A + 1j, A * np.nan, A[:9])),
        *({"rate": value} for value in (None, "16000", 0, 1.5, np.nan, np.inf, True)),
        *({name: "no"} for name in ("mixture", "permute", "bss", "stoi", "pesq", "skip_unpaired")),
        *({"transcripts": value} for value in ("a", ["a"], {"a": None}, {"a": "words"})),
        {"recogniser": "openai/whisper-tiny", "transcripts": {"a": "words"}},
        {"other_name": None},
        {"bss": np.ones(2)},
    ],
)
def test_a_bad_argument_is_refused(bad):
    with pytest.raises(CmfsepError):
        evaluate(**{"estimates": {"a": A}, "references": {"a": A}, "rate": RATE} | bad)


@pytest.mark.parametrize("bad", [{"mask": "ibm"}, {"references": [A]}, {"mixture": A[:9]}, {"rate": 10}])
def test_a_bad_argument_for_masks_is_refused(bad):
    with pytest.raises(CmfsepError):
        ideal_stems(**{"references": {"a": A}, "rate": RATE, "mask": "ratio"} | bad)
