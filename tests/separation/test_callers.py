"""Whatever a program passes, and from whichever thread or process."""

import multiprocessing
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import RATE
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

import cmfsep
from cmfsep import CmfsepError, Separator, Settings
from cmfsep.audio.recording import ArrayRecording
from cmfsep.diarization import pipeline
from cmfsep.separation import analysis


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_used_separator_works_after_a_fork(brief_voices, two_voices):
    separator = Separator(brief_voices, Settings(effort="fast"), threads=2)
    expected = separator.separate(two_voices, RATE)["carlo"]

    def again():
        np.testing.assert_array_equal(separator.separate(two_voices, RATE)["carlo"], expected)

    child = multiprocessing.get_context("fork").Process(target=again)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_calls_from_several_threads_give_the_same_stems_and_restore_blas(brief_voices, two_voices):
    def separate(repeats):
        return cmfsep.separate(np.tile(two_voices, repeats), RATE, brief_voices, effort="fast")["carlo"]

    with threadpool_limits(3, "blas"), ThreadPoolExecutor(4) as pool:
        OpenBLASController.clear_controlling_thread()  # as if the count were the process's own
        alone, before = [separate(repeats) for repeats in (1, 2, 3, 4)], threadpool_info()
        for found, expected in zip(pool.map(separate, (1, 2, 3, 4)), alone, strict=True):
            np.testing.assert_array_equal(found, expected)
        assert threadpool_info() == before
        assert {info["num_threads"] for info in before if info["user_api"] == "blas"} == {3}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("components", value) for value in (2.5, 1, "3", True)],
        *[("talkers", value) for value in (0, 17, 2.0)],
        *[("sparsity", value) for value in (-1, np.nan, "1")],
        *[("steps", 0), ("hop", 0), ("hop", 0.011), ("other", "yes"), ("adapt", None), ("literal", 1)],
        *[("model", None), ("effort", ["fast"]), ("cost", 1), ("resynthesis", ""), ("other_name", 3)],
        *[("progress", 3), ("threads", 2), ("bases", [1]), ("bases", {"a": "a.npz"}), ("bases", {1: None})],
    ],
)
def test_every_bad_argument_of_separate_is_named(brief_voices, name, value):
    with pytest.raises(CmfsepError, match=name if value != {1: None} else "name"):
        cmfsep.separate(np.ones(100), RATE, **{"bases": brief_voices, name: value})


@pytest.mark.parametrize(
    "call",
    [
        lambda bases: Separator(bases, threads=-1),
        lambda bases: Separator(bases, threads=1.5),
        lambda bases: Separator(bases, {"effort": "fast"}),
        lambda bases: Separator(bases).separate(np.ones(100), "16000"),
        lambda bases: Separator(bases).survey(np.ones(100)),
        lambda bases: next(Separator(bases).stream("talk.wav")),
    ],
)
def test_every_bad_argument_of_a_separator_is_refused(brief_voices, call):
    with pytest.raises(CmfsepError):
        call(brief_voices)


def degenerate(kind, length, voice):
    time = np.arange(length)
    return {
        "silence": 0 * time,
        "offset": 1 + 0 * time,
        "click": time == length // 2,
        "nyquist": (-1) ** time,
        "tone": np.sin(time / 10),
        "beeps": np.sin(time / 10) * (time % 6000 < 4000),
        "fading": np.resize(voice, length) * 1e-40 ** (time / length),
        "gaps": np.resize(voice, length) * (time % 9000 < 300),
        "voice": np.resize(voice, length),
    }[kind].astype(float)


@settings(max_examples=80)
@given(
    kinds=st.lists(
        st.sampled_from(
            ["silence", "offset", "click", "nyquist", "tone", "beeps", "fading", "gaps", "voice"]
        ),
        min_size=1,
        max_size=2,
    ),
    length=st.sampled_from([1, 2, 700, 5000, 30_000]),
    rate=st.sampled_from([1000, 8000, 16000, 44100]),
    level=st.sampled_from([1e-42, 1e-30, 1, 1e29]),
    model=st.sampled_from(["cmf", "nmf", "kameoka"]),
    hint=st.sampled_from(["bases", "one", "other", "none", "count", "count+", "label", "labels", "no-train"]),
)
def test_stems_are_finite_and_sum_to_any_finite_mixture(
    brief_voices, two_voices, kinds, length, rate, level, model, hint
):
    length = min(length, 4 * rate)
    mixture = (level * np.stack([degenerate(kind, length, two_voices) for kind in kinds], axis=1)).astype(
        "f4"
    )
    labels = [(0, 0.6 * length / rate, "a"), (0.5 * length / rate, length / rate, "b")]
    options = {
        "bases": {"bases": brief_voices},
        "one": {"bases": {"carlo": brief_voices["carlo"]}},
        "other": {"bases": brief_voices, "other": True},
        "none": {"talkers": 1},
        "count": {"talkers": 3},
        "count+": {"talkers": 2, "other": True, "bases": {"carlo": brief_voices["carlo"]}},
        "label": {"labels": labels[:1]},
        "labels": {"labels": labels},
        "no-train": {"components": 2},
    }[hint]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "LONG_ENOUGH_SECONDS", (1, 20))
        patch.setattr(pipeline, "CLASSIFIER_STEPS", 3)
        stems = cmfsep.separate(
            mixture, rate, model="cmf" if hint == "none" else model, effort="fast", **options
        )
    assert all(np.isfinite(stem).all() for stem in stems.values())
    np.testing.assert_allclose(sum(stems.values()), mixture, atol=1e-4 * np.abs(mixture).max() + 1e-44)


def test_a_separator_frees_its_bases_without_waiting_for_the_collector(brief_voices, two_voices):
    separator = Separator(brief_voices, Settings(effort="fast"))
    survey = separator.survey(ArrayRecording(two_voices, RATE, "both"))
    bases = weakref.ref(survey.engines[0].model.dictionary.spectra)
    del separator, survey
    assert bases() is None
