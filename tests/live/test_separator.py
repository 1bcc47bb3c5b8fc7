"""A stream is answered in time, in line and whole, however it is cut into blocks."""

from itertools import pairwise

import numpy as np
import pytest
import soxr
from signals import RATE, gain, hum, in_noise, in_room, noise, si_sdr

import cmfsep
from cmfsep import CmfsepError, Live


def streamed(live, audio, cuts=()):
    parts = [live.push(audio[a:b]) for a, b in pairwise([0, *cuts, len(audio)])] + [live.finish()]
    return {name: np.concatenate([part[name] for part in parts]) for name in live.names}


@pytest.fixture(scope="module")
def hints(brief_voices):
    voice, hiss = {"carlo": brief_voices["carlo"]}, {"hiss": cmfsep.train(noise(3 * RATE, seed=1), RATE)}
    return {"none": None, "two": brief_voices, "voice": voice, "noise": hiss, "both": hiss | voice}


@pytest.mark.parametrize("hint", ["none", "two", "voice", "noise", "both"])
def test_blocks_of_any_size_give_the_same_stems_which_sum(hints, hint, two_voices):
    cuts = np.sort(np.r_[0, 1, 2, np.random.default_rng(0).integers(0, RATE, 40)])
    whole, pieces = (streamed(Live(RATE, hints[hint]), two_voices, each) for each in ((), cuts))
    np.testing.assert_equal(pieces, whole)
    np.testing.assert_allclose(sum(whole.values()), two_voices, atol=1e-6)


@pytest.mark.parametrize("hint", ["none", "two"])
@pytest.mark.parametrize("latency", [0.032, 0.048, 0.064])
def test_no_sample_waits_longer_than_the_latency(hints, hint, latency, two_voices):
    live, answered = Live(RATE, hints[hint], latency=latency), 0
    for given in range(1, 3000):
        answered += len(live.push(two_voices[given - 1 : given])[live.names[0]])
        assert given - answered < latency * RATE
    assert answered + len(live.finish()[live.names[0]]) == given


@pytest.mark.parametrize(("rate", "level"), [(RATE, 1), (44100, 1e-3)])
def test_two_known_voices_come_apart(voices, references, rate, level):
    truth = {name: level * soxr.resample(x, RATE, rate) for name, x in references().items()}
    assert gain(streamed(Live(rate, voices), sum(truth.values())), truth) > 3.5


@pytest.mark.parametrize(
    ("hint", "stem"), [("none", "voice"), ("voice", "carlo"), ("noise", "other"), ("both", "carlo")]
)
def test_a_voice_is_cleaned(hints, hint, stem, speech):
    voice = speech("carlo", "test-3")[: 4 * RATE]
    assert si_sdr(streamed(Live(RATE, hints[hint]), in_noise(voice, 0))[stem], voice) > 6


@pytest.mark.parametrize("event", ["louder", "quieter", "bang", "silence"])
def test_it_follows_what_came_before(event, speech):
    voice = speech("carlo", "test-3")[: 5 * RATE]
    before, skip = {
        "louder": (30 * in_noise(voice, 20), 2 * RATE),
        "quieter": (in_noise(voice, -5) / 30, 2 * RATE),
        "bang": (np.r_[in_noise(voice, 3), 5 * noise(RATE // 4), np.zeros(RATE // 4)], 0),
        "silence": (np.zeros(2 * RATE), 2 * RATE),
    }[event]
    alone, after = (streamed(Live(RATE), np.r_[x, in_noise(voice, 3)])["voice"] for x in ([], before))
    assert si_sdr(after[len(before) + skip :], voice[skip:]) > si_sdr(alone[skip:], voice[skip:]) - 1.5


def test_channels_are_separated_as_their_mean(two_voices):
    stems = streamed(Live(RATE), np.c_[2 * two_voices, 0 * two_voices])
    np.testing.assert_equal(stems, streamed(Live(RATE), two_voices))


@pytest.mark.parametrize("hint", ["none", "two", "both"])
@pytest.mark.parametrize("length", [0, 1, 5000])
def test_silence_gives_silence(hints, hint, length):
    for stem in streamed(Live(RATE, hints[hint]), np.zeros(length)).values():
        np.testing.assert_allclose(stem, np.zeros(length), atol=1e-6)


def test_what_is_wrong_is_refused(two_voices):
    for rate, options in (0, {}), (500, {}), (RATE, {"latency": 40}), (RATE, {"bases": {"a": "a.npz"}}):
        with pytest.raises(CmfsepError):
            Live(rate, **options)
    with pytest.raises(CmfsepError, match="NaN"):
        (live := Live(RATE)).push([np.nan])
    assert np.isfinite(streamed(live, two_voices)["voice"]).all()
    with pytest.raises(CmfsepError, match="finished"):
        live.push(two_voices)


def test_a_talker_who_was_silent_for_long_is_heard_at_once(voices, speech):
    first, second = np.r_[speech("allison", "test-1"), speech("allison", "test-2")], speech("carlo", "test-3")
    stem = streamed(Live(RATE, voices), np.r_[first, second[: 2 * RATE]])["carlo"]
    assert si_sdr(stem[len(first) :], second[: 2 * RATE]) > 10


@pytest.mark.parametrize("name", ["allison", "carlo"])
def test_a_lone_talker_keeps_their_stem(name, voices, speech):
    """Without the network that judges who is present, each gets about 14 dB."""
    voice = speech(name, "test-3")[: 5 * RATE]
    assert si_sdr(streamed(Live(RATE, voices), voice)[name], voice) > 20


def test_other_takes_the_noise_from_beside_two_samples(brief_voices, speech):
    voice = speech("allison", "test-3")[: 4 * RATE]
    stems = streamed(Live(RATE, brief_voices, other=True), in_noise(voice, 0))
    assert list(stems) == ["allison", "carlo", "other"] and si_sdr(stems["allison"], voice) > 5


def test_hum_is_subtracted_from_under_the_voice(speech):
    voice = speech("carlo", "test-3")[: 7 * RATE]
    stem = streamed(Live(RATE), voice + hum(len(voice)) * voice.std() / 3)["voice"]
    assert si_sdr(stem[4 * RATE :], voice[4 * RATE :]) > 20


@pytest.mark.parametrize(("hint", "stem"), [("none", "voice"), ("noise", "other")])
def test_the_late_echo_leaves_the_voice(hints, hint, stem, speech):
    heard, early = in_room(speech("carlo", "test-3")[: 4 * RATE])
    stems = streamed(Live(RATE, hints[hint], dereverb=True), heard)
    assert si_sdr(stems[stem], early) > si_sdr(heard, early) + 0.7
    np.testing.assert_allclose(sum(stems.values()), heard, atol=1e-5)
