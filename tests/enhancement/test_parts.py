"""The floor, the channel, and the evidence of a voice, each by itself."""

import numpy as np
import pytest
from signals import RATE, in_noise, machine, noise, si_sdr, through

import cmfsep
from cmfsep.core.dictionary import Dictionary, copy_frames
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import usual_level
from cmfsep.dsp.noise_floor import track_floor
from cmfsep.dsp.running import running
from cmfsep.dsp.smoothing import blur
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.channel import learn_channels
from cmfsep.enhancement.estimator import estimate, mask
from cmfsep.separation.enrolment import embed_sample
from cmfsep.system.threads import Threads

GRID, STFT = Grid(513, 15.625), Stft(1024)


def magnitudes(audio):
    return GRID.detail.pool(np.abs(STFT.analyse(audio)))


def likeness(audio, method):
    bases = cmfsep.train(audio, RATE, **({"method": method, "rank": 40} if method == "factorize" else {}))
    return embed_sample(bases).voice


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
        return learn_channels(dictionary, observed[::4], track_floor(observed, GRID)[::4], Threads())[0]

    line, hz = gains(through(voice, 300, 3400)), GRID.detail.edges * GRID.spacing
    assert np.median(line[hz > 4000]) < 0.1 < 0.7 < np.median(line[(hz > 400) & (hz < 3000)])
    assert np.median(np.abs(np.log(gains(voice)))) < 0.1


@pytest.mark.parametrize("method", ["copy", "factorize"])
def test_a_samples_kind_is_found(speech, method):
    talkers = [speech(name, "train")[: 10 * RATE] for name in ("allison", "carlo")]
    swell = np.sin(np.arange(5 * RATE) / 3000) ** 4
    assert min(likeness(x, method) for x in (*talkers, through(talkers[0], 300, 3400))) > 0.5
    assert max(likeness(x, method) for x in (noise(5 * RATE) * swell, machine(10 * RATE))) < 0.5


def test_the_causal_mask_is_nearly_as_good(speech):
    voice = speech("carlo", "test-3")[: 5 * RATE]
    spectrum = STFT.analyse(in_noise(voice, 5))
    past, whole = {}, estimate(spectrum, STFT, GRID).speech
    causal = np.vstack([estimate(row[None], STFT, GRID, past).speech for row in spectrum])
    np.testing.assert_allclose(causal, estimate(spectrum, STFT, GRID, {}).speech, atol=1e-2)
    stems = (STFT.synthesise(GRID.detail.repeat(mask(x)) * spectrum, len(voice)) for x in (causal, whole))
    assert si_sdr(next(stems), voice) > si_sdr(next(stems), voice) - 1.5 > 8


def test_the_running_extremes_are_those_of_their_windows():
    values = np.random.default_rng(0).random((50, 3), np.float32)
    for past, ahead in ({}, 0), (None, 8):
        plain = [values[max(t + ahead - 15, 0) : t + ahead + 1].min(axis=0) for t in range(50)]
        np.testing.assert_array_equal(running("low", np.minimum, values, 16, np.inf, past), plain)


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
