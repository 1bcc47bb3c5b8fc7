"""Ways of speaking, and rooms, that a noise's model could take for its own."""

import numpy as np
import pytest
from signals import RATE, in_noise, noise, si_sdr

import cmfsep


@pytest.fixture(scope="module")
def voice(speech):
    return speech("carlo", "test-3")[: 6 * RATE]


@pytest.fixture(scope="module")
def gain(voices):
    """gain(voice, "both") is what that voice gains, 20 dB above a noise, given those samples."""
    samples = {"voice": voices["carlo"], "hiss": cmfsep.train(noise(3 * RATE, seed=1), RATE)}
    hints = {
        "both": ("voice", samples, None),
        "voice": ("voice", {"voice": samples["voice"]}, None),
        "noise": ("other", {"hiss": samples["hiss"]}, None),
        "none": ("talker-1", None, 1),
    }

    def of(voice, given):
        (stem, bases, talkers), mixture = hints[given], in_noise(voice, 20)
        found = cmfsep.separate(mixture, RATE, bases, talkers=talkers, effort="fast")[stem]
        return si_sdr(found, voice) - si_sdr(mixture, voice)

    return of


@pytest.mark.parametrize("given", ["both", "voice", "none"])
def test_a_raised_voice_is_not_taken_for_a_cry(gain, voice, given):
    raised = np.fft.irfft(np.fft.rfft(voice[: 2 * RATE]), round(2 * RATE / 1.9)) / 1.9
    assert gain(np.concatenate([voice, raised]), given) > -3


@pytest.mark.parametrize("given", ["both", "voice", "noise", "none"])
def test_a_room_that_fills_the_pauses_is_not_taken_for_a_noise(gain, voice, given):
    echo = np.random.default_rng(0).standard_normal(8000) * np.geomspace(0.1, 1e-4, 8000) + np.eye(1, 8000)[0]
    assert gain(np.convolve(voice, echo)[: len(voice)], given) > (-1 if given in ("noise", "none") else 0)
