"""Mixing through a room's impulse responses."""

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from cmfsep import CmfsepError, mix
from cmfsep.mixing import rooms


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(0, 0.01, shape)


@settings(max_examples=15)
@given(samples=st.sampled_from([1, 999, 70_000]), taps=st.integers(1, 400), microphones=st.integers(1, 3))
def test_references_are_convolutions_with_their_tails_at_the_ratio(samples, taps, microphones):
    dry, responses = noise(0, 2, samples), noise(1, 2, taps, microphones)
    mixture, (target, masker) = mix(*dry, tmr=6, rooms=list(responses))
    wet = [np.transpose([np.convolve(x, h) for h in own.T]) for x, own in zip(dry, responses, strict=True)]
    gain = np.linalg.norm(wet[0]) / np.linalg.norm(wet[1]) * 10 ** (-6 / 20)
    np.testing.assert_allclose([target, masker], [wet[0], gain * wet[1]], atol=1e-8, rtol=1e-4)
    np.testing.assert_array_equal(target + masker, mixture)


def test_a_response_at_another_rate_keeps_its_delay_and_gain(cli, write_audio, tmp_path):
    tone = 0.2 * np.sin(np.arange(8000) / 5)
    room = write_audio("room.wav", 0.5 * (np.arange(1200) == 600), 48000)
    inputs = [
        write_audio("a.wav", tone),
        write_audio("b.wav", noise(0, 8000)),
        "--room",
        room,
        "--room",
        room,
    ]
    assert cli("mix", *inputs, "-o", tmp_path / "mix.wav", "--references", tmp_path / "truth").exit_code == 0
    heard = soundfile.read(tmp_path / "truth/a.wav")[0]
    np.testing.assert_allclose(heard[400:8000], 0.5 * tone[200:7800], atol=1e-3)


@pytest.mark.parametrize(
    ("responses", "message"),
    [
        ([np.ones(3)], "not a list of 2"),
        (5, "not a list of 2"),
        ([np.ones(3), np.zeros(3)], "room 2: is silent"),
        ([np.ones(3), "hall"], "room 2: is a"),
        ([np.ones((3, 2)), np.ones((3, 4))], "room 1: has 2 channels"),
        ([np.ones(3), np.ones(rooms.MAX_RESPONSE + 1, np.int8)], "room 2: has 4194305 samples"),
        ([np.ones(3), np.full(3, 9e29)], "masker 1: passes"),
    ],
)
def test_refusals(responses, message):
    with pytest.raises(CmfsepError, match=message):
        mix(np.ones(9), np.ones(9), rooms=responses)
