"""Accidents, in a recording or in a sample, that must not spoil a cleaned voice."""

import numpy as np
import pytest
from signals import RATE, in_noise, machine, noise, si_sdr, through

import cmfsep

TIME = np.arange(RATE) / RATE
THUMP = np.sin(2 * np.pi * 90 * TIME) * np.exp(-40 * TIME)


@pytest.fixture(scope="module")
def voice(speech):
    return speech("carlo", "test-3")[: 5 * RATE]


@pytest.fixture(scope="module")
def clean(voices):
    separator = cmfsep.Separator({"voice": voices["carlo"]}, cmfsep.Settings(effort="fast"))
    return lambda mixture: separator.separate(mixture, RATE)["voice"]


def without(sample, mixture):
    return cmfsep.separate(mixture, RATE, {"noise": cmfsep.train(sample, RATE)}, effort="fast")["other"]


@pytest.mark.parametrize(
    "before",
    [
        np.zeros(4 * RATE),
        1e-5 * noise(4 * RATE),
        5 * noise(RATE) * (TIME < 0.25),
        20 * THUMP,
        np.sin(6000 * TIME),
    ],
    ids=["silence", "dither", "door", "thump", "beep"],
)
def test_a_sound_before_the_speech_leaves_it_as_good(clean, voice, before):
    mixture = in_noise(voice, 3)
    found = clean(np.concatenate([before, mixture]))[len(before) :]
    assert si_sdr(found, voice) > si_sdr(clean(mixture), voice) - 1


def test_it_still_helps_a_line_that_drops_out(clean, voice):
    heard = np.arange(len(voice)) % RATE > 2000
    assert si_sdr(clean(heard * in_noise(voice, 3)), heard * voice) > 6


@pytest.mark.parametrize(
    ("low", "high"), [(300, 3400), (0, 1500), (500, 8000)], ids=["telephone", "wall", "laptop"]
)
def test_it_helps_through_a_channel_that_training_did_not_have(clean, voice, low, high):
    heard, mixture = (through(x, low, high) for x in (voice, in_noise(voice, 10)))
    assert si_sdr(clean(mixture), heard) > si_sdr(mixture, heard) + 2


def test_a_clean_voice_in_a_room_is_kept(clean, voice):
    echo = (
        np.random.default_rng(0).standard_normal(4000) * np.geomspace(0.03, 3e-5, 4000) + np.eye(1, 4000)[0]
    )
    heard = np.convolve(voice, echo)
    assert si_sdr(clean(heard), heard) > 22


@pytest.mark.parametrize(
    "accident",
    [
        lambda x: x + 500 * np.pad(THUMP, RATE),
        lambda x: np.pad(x, 5 * RATE),
        lambda x: x + 80 * (np.arange(len(x)) % 9000 == 0),
    ],
    ids=["thump", "silence", "clicks"],
)
def test_an_accident_in_the_noise_sample_changes_little(voice, accident):
    sample, mixture = noise(3 * RATE, seed=1) / 1000, in_noise(voice, 3)
    spoiled = accident(1000 * sample) / 1000
    assert si_sdr(without(spoiled, mixture), voice) > si_sdr(without(sample, mixture), voice) - 1


def test_a_pitched_machine_is_not_taken_for_the_voice(voice):
    drill = machine(len(voice), start=20)
    assert si_sdr(without(machine(10 * RATE), voice + drill * voice.std() / drill.std()), voice) > 4
