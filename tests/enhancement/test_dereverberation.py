"""The room's late echo comes off a voice, and a dry voice is left alone."""

import numpy as np
import pytest
from signals import RATE, in_room, si_sdr

import cmfsep
from cmfsep.enhancement import dereverberation
from cmfsep.enhancement.dereverberation import late_echo, predicted_echo


@pytest.fixture(scope="module")
def voice(speech):
    return speech("carlo", "train")[: 10 * RATE]


def test_the_prediction_is_weighted_least_squares(monkeypatch):
    monkeypatch.setattr(dereverberation, "RIDGE", 0)
    monkeypatch.setattr(dereverberation, "FAINTEST_DIRECT", 0)
    random, delay = np.random.default_rng(0), dereverberation.DELAY_FRAMES
    spectra, direct = (
        random.standard_normal((1, 90, 6), np.float32).view(np.complex64),
        1 + random.random((90, 3), np.float32),
    )
    found = predicted_echo(spectra, spectra, direct)[0]
    for heard, weights, echo in zip(spectra[0].T, direct.T**-0.5, found.T, strict=True):
        earlier = np.transpose([np.pad(heard, (delay + tap, 0))[:90] for tap in range(dereverberation.TAPS)])
        filter = np.linalg.lstsq(earlier * weights[:, None], heard * weights)[0]
        np.testing.assert_allclose(echo, earlier @ filter, atol=1e-3)


@pytest.mark.parametrize("channels", [1, 2, 5])
def test_the_echo_goes_to_other_on_any_channels(voice, channels):
    heard, early = np.transpose([in_room(voice, seed) for seed in range(channels)], (1, 2, 0))
    stems = cmfsep.separate(heard, RATE, talkers=1, dereverb=True)
    assert si_sdr(stems["talker-1"], early) > si_sdr(heard, early) + 3
    np.testing.assert_allclose(sum(stems.values()), heard, atol=1e-5)


def test_a_small_rooms_echo_comes_off_too(voice):
    heard, early = in_room(voice, decay=0.25)
    dry = heard - late_echo(np.float32(heard)[:, None], RATE)[:, 0]
    assert si_sdr(dry, early) > si_sdr(heard, early) + 2


def test_each_talker_of_a_conversation_loses_their_own_echo(speech):
    talk = cmfsep.mix_conversation(
        {name: speech(name, "train")[: 15 * RATE] for name in ("allison", "carlo")}, RATE
    )
    heard, early = np.sum([in_room(dry, seed) for seed, dry in enumerate(talk.references.values())], axis=0)
    stems = cmfsep.separate(heard, RATE, labels=talk.turns, dereverb=True, effort="fast")
    assert si_sdr(stems["allison"] + stems["carlo"], early) > si_sdr(heard, early) + 2
    np.testing.assert_allclose(sum(stems.values()), heard, atol=1e-5)


def test_debleed_takes_it_off_too(voice, speech):
    heard, early = in_room(np.pad(voice, (0, 5 * RATE)))
    other = np.pad(speech("allison", "train")[: 5 * RATE], (10 * RATE, 0))
    tracks = cmfsep.debleed(np.c_[heard + 0.1 * other, other + 0.1 * heard], RATE, dereverb=True)
    assert si_sdr(tracks[:, 0], early) > si_sdr(heard, early) + 2


def test_a_dry_voice_stays_as_it_is(voice):
    assert np.linalg.norm(late_echo(voice[:, None], RATE)) < 0.02 * np.linalg.norm(voice)


@pytest.mark.filterwarnings("error")
def test_degenerate_audio_has_a_finite_echo():
    for audio in np.zeros(9), np.ones(1), np.ones(RATE), 1e29 * np.eye(1, RATE, 900)[0]:
        assert np.isfinite(late_echo(np.float32(audio)[:, None], RATE)).all()
