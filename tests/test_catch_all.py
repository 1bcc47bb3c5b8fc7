"""Separation with one source known, or with one more than was trained."""

import numpy as np
import pytest
from signals import RATE, buzz, gain, noise, si_sdr

import cmfsep
from cmfsep.core.dictionary import Grid, copy_frames
from cmfsep.core.stft import Stft
from cmfsep.core.voice import is_voice


def in_noise(voice, snr, seed=0):
    return voice + noise(len(voice), seed=seed) * voice.std() * 10 ** (-snr / 20)


@pytest.mark.parametrize(("snr", "least"), [(0, 5), (10, 13), (30, 20)])
def test_a_known_voice_comes_out_of_unknown_noise(voices, speech, snr, least):
    voice = speech("carlo", "test-3")
    stems = cmfsep.separate(in_noise(voice, snr), RATE, {"carlo": voices["carlo"]})
    assert list(stems) == ["carlo", "other"]
    assert si_sdr(stems["carlo"], voice) > least


@pytest.mark.parametrize("seconds", [1, 10])
def test_an_unknown_voice_comes_out_of_known_noise(speech, seconds):
    voice, hiss = speech("allison", "test-3"), cmfsep.train(noise(seconds * RATE, seed=1), RATE)
    assert si_sdr(cmfsep.separate(in_noise(voice, 0), RATE, {"hiss": hiss})["other"], voice) > 6


def test_it_follows_a_noise_that_changes(voices, speech):
    voice = np.resize(speech("carlo", "test-3"), (3, 12 * RATE))
    noises = [noise(12 * RATE, *band) for band in ((3000, 6000), (50, 400), (900, 1500))]
    mixture = voice + np.stack(noises) * voice.std()
    stem = cmfsep.separate(mixture.ravel(), RATE, {"carlo": voices["carlo"]}, effort="fast")["carlo"]
    scores = [si_sdr(*both) for both in zip(stem.reshape(3, -1), voice, strict=True)]
    assert min(scores) > 4


def test_it_takes_a_noise_from_beside_two_trained_voices(voices, references):
    truth = references()
    hiss = noise(len(truth["carlo"]), 1000) * truth["carlo"].std()
    stems = cmfsep.separate(sum(truth.values()) + hiss, RATE, voices, other=True)
    assert si_sdr(stems["other"], hiss) > 6
    assert gain(stems, truth | {"other": hiss}) > 4


def test_a_voice_is_told_from_noise_an_engine_and_a_crowd(speech):
    grid = Grid(513, 15.625)

    def judged_a_voice(audio):
        source = copy_frames(audio, Stft(1024), grid, stride=4, offset=0)
        return is_voice(source.spectra, source.loudness, grid)

    talkers = [speech(name, "train") for name in ("allison", "carlo")]
    crowd = sum(np.roll(talker, 7 * RATE * n) for talker in talkers for n in range(4))
    swell = np.sin(np.arange(5 * RATE, dtype=np.float32) / 3000) ** 4
    assert all(map(judged_a_voice, talkers))
    assert not any(
        map(judged_a_voice, [crowd, noise(5 * RATE) * swell, buzz(110, range(10), 5 * RATE) * swell])
    )
