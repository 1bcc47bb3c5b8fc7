import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from signals import RATE, gain, noise, si_sdr

import cmfsep
from cmfsep import CmfsepError, Separator, Settings
from cmfsep.separation import segments

MODELS = ("cmf", "nmf", "kameoka")


@pytest.fixture(scope="module")
def fast(voices):
    return Separator(voices, Settings(effort="fast"))


@pytest.fixture(scope="module")
def separators(brief_voices):
    """Every model, with both sources trained and with one."""
    choices = [brief_voices, {"carlo": brief_voices["carlo"]}]
    return [Separator(bases, Settings(model=m, effort="fast")) for m in MODELS for bases in choices]


# The two sample voices have the same pitch, which leaves little for magnitudes alone to go on.
@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({}, 4.9),
        ({"effort": "fast"}, 3.9),
        ({"effort": "best"}, 6.9),
        ({"cost": "euclidean"}, 3.9),
        ({"resynthesis": "model"}, 4.4),
        ({"model": "nmf"}, 1.8),
        ({"model": "kameoka", "effort": "fast"}, 1.3),
    ],
)
def test_the_score_on_the_sample_data(voices, references, settings, least):
    truth = references()
    assert gain(cmfsep.separate(sum(truth.values()), RATE, voices, **settings), truth) > least


@pytest.mark.parametrize("model", MODELS)
def test_factorised_bases_separate_at_another_rate(speech, model):
    voice = speech("carlo", "test-3")[: 3 * RATE]
    training = {"carlo": speech("carlo", "train")[: 8 * RATE], "hiss": noise(2 * RATE, 800, seed=1)}
    bases = {n: cmfsep.train(x, RATE, method="factorize", rank=12, model=model) for n, x in training.items()}
    parts = {"carlo": voice, "hiss": noise(len(voice), 800) * voice.std()}
    truth = {name: soxr.resample(part, RATE, 22050) for name, part in parts.items()}
    assert gain(cmfsep.separate(sum(truth.values()), 22050, bases, model=model), truth) > 8


def test_factorised_bases_carry_phase(speech, references):
    options = {"method": "factorize", "rank": 60}
    bases = {name: cmfsep.train(speech(name, "train"), RATE, **options) for name in ("allison", "carlo")}
    truth = references()
    cmf, nmf = (gain(cmfsep.separate(sum(truth.values()), RATE, bases, model=m), truth) for m in MODELS[:2])
    assert cmf > nmf + 0.5


@given(
    which=st.integers(0, 5),
    length=st.integers(1, 6000),
    rate=st.sampled_from([1000, 1234, 8000, 16000, 44100, 96000]),
    channels=st.integers(1, 4),
    level=st.sampled_from([0, 1e-30, 1e-7, 1, 32768, 1e29]),
    offset=st.sampled_from([0, 0.5]),
)
def test_stems_have_the_mixtures_shape_and_sum_to_it(
    separators, which, length, rate, channels, level, offset
):
    mixture = ((np.random.default_rng(length).standard_normal((length, channels)) + offset) * level).astype(
        "f4"
    )
    before = mixture.copy()
    stems = separators[which].separate(mixture, rate)
    assert all(stem.shape == mixture.shape and stem.dtype == np.float32 for stem in stems.values())
    np.testing.assert_allclose(sum(stems.values()), mixture, atol=1e-5 * np.abs(mixture).max())
    assert max(np.abs(stem).max() for stem in stems.values()) <= 10 * np.abs(mixture).max()
    np.testing.assert_array_equal(mixture, before)


@pytest.mark.parametrize("which", range(6))
def test_the_level_of_the_mixture_does_not_matter(separators, two_voices, which):
    loud, quiet = (separators[which].separate(two_voices * g, RATE)["carlo"] / g for g in (300, 1e-7))
    assert si_sdr(loud, quiet) > 40


def test_the_level_of_the_training_audio_does_not_matter(speech, brief_voices, two_voices):
    quiet = {**brief_voices, "carlo": cmfsep.train(speech("carlo", "train")[:128_000] * 1e-6, RATE)}
    assert si_sdr(*(cmfsep.separate(two_voices, RATE, b)["carlo"] for b in (brief_voices, quiet))) > 40


@pytest.mark.parametrize("model", MODELS)
def test_threads_do_not_change_a_bit(brief_voices, two_voices, monkeypatch, model):
    monkeypatch.setattr(segments, "SEGMENT_SECONDS", 1)
    settings, mixture = Settings(model=model, effort="fast"), np.tile(two_voices, 4)
    one, five = (Separator(brief_voices, settings, threads=n).separate(mixture, RATE) for n in (1, 5))
    np.testing.assert_array_equal(one["carlo"], five["carlo"])


def test_segments_leave_no_seam(monkeypatch):
    """Two bands of noise separate almost perfectly, so a fault at a join would stand out."""
    bands = {"low": (100, 900), "high": (2000, 5000)}
    bases = {name: cmfsep.train(noise(3 * RATE, *band, seed=1), RATE) for name, band in bands.items()}
    low, high = (noise(7 * RATE + 123, *band) for band in bands.values())
    monkeypatch.setattr(segments, "SEGMENT_SECONDS", 1)
    done = []
    stems = cmfsep.separate(low + high, RATE, bases, progress=done.append)
    assert len(done) > 5
    assert done == sorted(done)
    assert done[-1] == 1
    assert np.abs(stems["low"] - low)[1024:-1024].max() < 0.03


def test_short_segments_separate_speech_about_as_well(fast, references, monkeypatch):
    truth = references()
    whole = gain(fast.separate(sum(truth.values()), RATE), truth)
    monkeypatch.setattr(segments, "SEGMENT_SECONDS", 3)
    assert gain(fast.separate(sum(truth.values()), RATE), truth) > whole - 1


@pytest.mark.parametrize("image", [(1, 1), (1, -1), (0, 1), (-1,), (0.2, -0.5, 0, 1)])
def test_any_arrangement_of_channels_separates_as_mono_does(fast, two_voices, image):
    mono = fast.separate(two_voices, RATE)["carlo"]
    assert si_sdr(fast.separate(np.outer(two_voices, image), RATE)["carlo"], np.outer(mono, image)) > 40


def test_stems_keep_their_places_in_the_stereo_image(fast, references):
    mono, places = references(), {"allison": (1, 0.4), "carlo": (0.4, 1)}
    truth = {name: np.outer(mono[name], place) for name, place in places.items()}
    stems = fast.separate(sum(truth.values()), RATE)
    assert gain(stems, truth) > gain(fast.separate(sum(mono.values()), RATE), mono) - 1
    for name, (left, right) in places.items():
        found = mono[name] @ stems[name]
        assert 20 * np.log10(found[0] / found[1]) == pytest.approx(20 * np.log10(left / right), abs=1.5)  # dB


@pytest.mark.parametrize("rate", [8000, 44100])
def test_mixtures_of_other_rates_separate_as_well(fast, references, rate):
    native = references()
    truth = {name: soxr.resample(part, RATE, rate) for name, part in native.items()}
    assert (
        gain(fast.separate(sum(truth.values()), rate), truth)
        > gain(fast.separate(sum(native.values()), RATE), native) - 1.5
    )


def test_the_band_above_the_bases_follows_the_source_that_is_sounding():
    bands = {"low": (2000, 2600), "high": (3000, 3600)}
    narrow = {
        name: cmfsep.train(noise(2 * RATE, *band, seed=1)[::2], RATE // 2) for name, band in bands.items()
    }
    above = noise(4 * RATE, 5000, 7000).reshape(2, -1)
    stems = cmfsep.separate(
        (above + [noise(2 * RATE, *band) for band in bands.values()]).ravel(), RATE, narrow
    )
    for turn, name in enumerate(bands):
        assert stems[name].reshape(2, -1)[turn] @ above[turn] > 0.95 * above[turn] @ above[turn]


def test_three_sources(voices, references):
    truth = references()
    truth["hiss"] = noise(len(truth["carlo"]), 1500) * truth["carlo"].std()
    bases = {**voices, "hiss": cmfsep.train(noise(5 * RATE, 1500, seed=1), RATE)}
    assert gain(cmfsep.separate(sum(truth.values()), RATE, bases, effort="fast"), truth) > 5.5


def test_a_clean_voice_passes_nearly_untouched(voices, speech):
    clean = speech("allison", "test-1")
    assert si_sdr(cmfsep.separate(clean, RATE, voices)["allison"], clean) > 14


@pytest.mark.parametrize("model", MODELS)
def test_resynthesis_from_the_model_leaves_a_residual(brief_voices, two_voices, model):
    stems = cmfsep.separate(two_voices, RATE, brief_voices, model=model, resynthesis="model")
    assert 4 < si_sdr(sum(stems.values()), two_voices) < 50


@pytest.mark.parametrize("model", MODELS)
def test_no_train_writes_components_from_low_to_high(model):
    time = np.arange(3 * RATE) / RATE
    tones = [np.sin(2 * np.pi * hz * time) * np.sin(beat * time) ** 2 for hz, beat in ((300, 4), (1700, 7))]
    stems = cmfsep.separate(sum(tones), RATE, {}, components=2, model=model)
    assert list(stems) == ["component-1", "component-2"]
    assert all(si_sdr(stem, tone) > 15 for stem, tone in zip(stems.values(), tones, strict=True))


@pytest.mark.parametrize(
    ("mixture", "rate", "settings", "message"),
    [
        ([0.0, np.nan], RATE, {}, "NaN"),
        ([], RATE, {}, "shape"),
        (np.zeros((2, 5000)), RATE, {}, "5000 channels"),
        ([0.0], 500, {}, "500 Hz"),
        ([0.0], RATE, {"model": "ica"}, "expected one of cmf, nmf, kameoka"),
        ([0.0], RATE, {"components": 3}, "give it no bases"),
    ],
)
def test_bad_arguments_are_named(brief_voices, mixture, rate, settings, message):
    with pytest.raises(CmfsepError, match=message):
        cmfsep.separate(mixture, rate, brief_voices, **settings)


def test_bases_with_different_windows_are_refused(brief_voices, two_voices):
    with pytest.raises(CmfsepError, match="carlo 64 ms, long 128 ms"):
        Separator({**brief_voices, "long": cmfsep.train(two_voices, RATE, window=0.128)})
