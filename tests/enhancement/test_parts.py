"""The floor, the channel, and the evidence of a voice, each by itself."""

import numpy as np
import pytest
from signals import RATE, machine, noise, through

from cmfsep.core.dictionary import Dictionary, copy_frames
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import usual_level
from cmfsep.dsp.noise_floor import track_floor
from cmfsep.dsp.smoothing import blur
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.channel import learn_channels
from cmfsep.enhancement.voices import second_talker, speech_likeness, talker_level
from cmfsep.system.threads import Threads

GRID, STFT = Grid(513, 15.625), Stft(1024)


def magnitudes(audio):
    return GRID.detail.pool(np.abs(STFT.analyse(audio)))


def likeness(audio):
    source = copy_frames(audio.astype(np.float32), STFT, GRID, stride=4, offset=0)
    return speech_likeness(source.spectra, source.loudness, GRID)


def test_the_floor_is_the_noise_under_speech_and_follows_its_steps(speech):
    voice = speech("carlo", "train")[: 10 * RATE]
    hiss = noise(10 * RATE) * voice.std() * np.repeat([0.1, 0.5], 5 * RATE)
    floor, truth = track_floor(magnitudes(voice + hiss), GRID), magnitudes(hiss)
    for half in (slice(10, 300), slice(325, -10)):
        assert np.mean(np.abs(np.median(floor[half] / truth[half].mean(axis=0), axis=1) - 1) < 0.4) > 0.9


def test_a_telephone_band_is_learned_and_no_channel_is_left_alone(speech):
    source = copy_frames(speech("carlo", "train"), STFT, GRID, stride=4, offset=0)
    dictionary, voice = Dictionary(GRID, [[source]], penalty=1.7), speech("carlo", "test-3")

    def gains(audio):
        observed = magnitudes(audio)
        return learn_channels(dictionary, observed[::4], track_floor(observed, GRID)[::4], Threads())[0][0]

    line, hz = gains(through(voice, 300, 3400)), GRID.detail.edges * GRID.spacing
    assert np.median(line[hz > 4000]) < 0.1 < 0.7 < np.median(line[(hz > 400) & (hz < 3000)])
    assert np.median(np.abs(np.log(gains(voice)))) < 0.1


def test_a_voice_is_told_from_noise_a_machine_and_a_crowd(speech):
    talkers = [speech(name, "train")[: 20 * RATE] for name in ("allison", "carlo")]
    crowd = sum(np.roll(talker, 5 * RATE * n) for talker in talkers for n in range(4))
    swell = np.sin(np.arange(5 * RATE) / 3000) ** 4
    assert [likeness(x) for x in (*talkers, through(talkers[0], 300, 3400))] == [1, 1, 1]
    assert [likeness(x) for x in (crowd, noise(5 * RATE) * swell, machine(10 * RATE))] == [0, 0, 0]


def test_two_models_of_one_voice_are_no_second_talker(speech):
    one, two = (magnitudes(speech(name, "test-3")[: 4 * RATE]) for name in ("allison", "carlo"))
    floor = track_floor(one + two, GRID)
    assert second_talker(one, two, one + two, floor, GRID) == 1
    assert second_talker(0.7 * one, 0.3 * one, one, floor, GRID) == 0


def test_an_echo_is_no_second_talker(speech):
    voice = magnitudes(speech("allison", "test-3")[: 6 * RATE])[::4]
    echo = 0.6 * np.roll(voice, 1, axis=0)
    assert second_talker(voice, echo, voice + echo, 1e-3 * np.ones_like(voice), GRID) == 0


def test_a_door_and_a_beep_leave_the_talkers_level(speech):
    def level(audio):
        observed = magnitudes(audio)
        return talker_level(observed, track_floor(observed, GRID), GRID)

    voice = speech("carlo", "test-3")[: 5 * RATE]
    accidents = np.concatenate([5 * noise(RATE // 4), np.sin(0.375 * np.arange(RATE)), voice])
    assert level(accidents) == pytest.approx(level(voice), rel=0.1)


def test_a_level_ignores_bangs_and_silence():
    levels = np.random.default_rng(0).uniform(0.5, 1.5, 500).astype(np.float32)
    assert usual_level(np.concatenate([levels, np.zeros(400), np.full(9, 1e3)])) == pytest.approx(
        usual_level(levels), rel=0.07
    )


def test_blur_is_a_convolution_with_mirrored_ends():
    values, window = np.random.default_rng(0).random(20, np.float32), np.hanning(9)[1:-1]
    assert blur(values, 3) == pytest.approx(
        np.convolve(np.pad(values, 3, "symmetric"), window / window.sum(), "valid")
    )
