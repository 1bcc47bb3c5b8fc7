"""Position, behind a split of the downmix that knows the sources but is right to only about 10 dB."""

import numpy as np
import pytest
from seating import around_a_table, level, spoken
from signals import RATE, noise, si_sdr

from cmfsep.arrays import power, shares
from cmfsep.audio.recording import ArrayRecording
from cmfsep.dsp.statistics import measure
from cmfsep.dsp.stft import Stft
from cmfsep.progress import no_progress
from cmfsep.spatial.images import separate_segment

STFT = Stft(1024)


@pytest.fixture(scope="module")
def dry(speech):
    return spoken(speech, [(0, 0, 6), (1, 0, 6), (2, 0, 6)], 6).astype(np.float32)


def downmix(mixture):
    return measure(ArrayRecording(mixture, RATE, ""), no_progress).axis


def separate(images):
    mixture = images.sum(axis=0)
    weights = downmix(mixture)
    known = power(STFT.analyse(images @ weights))
    masks = shares(known * np.random.default_rng(0).lognormal(0, 2, known.shape).astype(np.float32))
    stems = separate_segment(lambda x, _: masks * x, len(images), STFT, mixture, RATE, weights, whole=True)
    np.testing.assert_allclose(stems.sum(axis=0), mixture, atol=1e-6 * np.abs(mixture).max())
    return stems


def worst(images):
    return min(map(si_sdr, separate(images), images))


@pytest.mark.parametrize(
    ("talkers", "microphones", "least"), [(2, 2, 3.5), (3, 2, 0.5), (2, 3, 7), (3, 7, 6)]
)
def test_position_adds_to_one_channel(dry, talkers, microphones, least):
    images = around_a_table(dry[:talkers], range(talkers), microphones)
    assert worst(images) > worst(images[:, :, :1]) + least


def test_two_in_one_place_lose_nothing(dry):
    images = around_a_table(dry[:2], [0, 0])
    assert worst(images) > worst(images[:, :, :1]) - 0.3


@pytest.mark.parametrize("gains", [(1, 1), (1, -1), (0, 1), (1, 0.3, 0, 1, 1)])
def test_copies_of_one_channel_are_that_channel(dry, gains):
    mono, gains = dry[:2, :, None], np.float32(gains)
    np.testing.assert_allclose(separate(mono * gains), separate(mono) * gains, atol=1e-5)


def test_a_channel_of_hiss_does_no_harm(dry):
    images = dry[:2, :, None] * np.float32([1, 0])
    images[0, :, 1] = 1e-3 * noise(dry.shape[1])
    assert si_sdr(separate(images)[1, :, 0], dry[1]) > si_sdr(separate(dry[:2, :, None])[1], dry[1]) - 0.3


@pytest.mark.parametrize("quiet", [1, 0.05])
def test_a_call_with_a_talker_on_each_channel_comes_apart(dry, quiet):
    images = dry[:2, :, None] * np.float32([[[1, 0]], [[0, quiet]]])
    images[0, :, 0] += 0.01
    assert worst(images) > 25


def test_a_quiet_source_between_the_channels_keeps_both(dry):
    images = dry[:2, :, None] * np.float32([[[1, 0]], [[0.07, 0.07]]])
    left, right = separate(images)[1].T
    assert level(left) == pytest.approx(level(right), abs=2)


def test_position_works_in_every_band_of_a_high_rate():
    rate, random = 48000, np.random.default_rng(0)
    gates = np.repeat(random.random((2, 12)) > 0.4, rate // 4, axis=1)
    images = ((gates * random.standard_normal(gates.shape))[:, :, None] * [[[1, 0.3]], [[0.3, 1]]]).astype(
        "f"
    )
    masks = shares(power(STFT.analyse(images.sum(axis=2))).sum(axis=2, keepdims=True))
    mixture, weights = images.sum(axis=0), np.float32([0.7, 0.7])
    stems = separate_segment(lambda x, _: masks * x, 2, STFT, mixture, rate, weights, whole=True)
    assert si_sdr(stems[0], images[0]) > 15


def test_the_downmix_takes_in_a_channel_with_a_voice_of_its_own_only(dry):
    def side(second):
        return abs(downmix(np.stack([dry[0], second], axis=1))[1])

    assert side(0.05 * dry[1]) > 0.9
    assert side(2e-3 * noise(dry.shape[1])) < 0.01
    assert side(0.05 * np.roll(dry[0], 23)) < 0.1


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_scale_makes_no_difference(dry, scale):
    images = around_a_table(dry[:2, :RATE], [0, 1])
    mixture, weights = images.sum(axis=0), np.float32([1, 0])
    masks = shares(power(STFT.analyse(images[:, :, 0])))
    plain, scaled = (
        separate_segment(lambda x, _: masks * x, 2, STFT, audio, RATE, weights, whole=True)
        for audio in (mixture, mixture * np.float32(scale))
    )
    assert si_sdr(scaled, plain) > 50


@pytest.mark.parametrize("length", [1, 2, 300])
def test_scraps(dry, length):
    assert np.isfinite(
        separate(around_a_table(dry[:2, 9000 : 9000 + length + 99], [0, 1])[:, -length:])
    ).all()
