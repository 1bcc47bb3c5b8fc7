import numpy as np
import pytest
from seating import around_a_table, spoken
from signals import RATE, si_sdr

import cmfsep
from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.diarization.powerset import PowersetHmm
from cmfsep.diarization.spatial_features import SpatialFeatures, spatial_spectra

TURNS = [(0, 0, 4), (1, 4.3, 8), (0, 8.3, 14), (1, 12, 16), (0, 16.3, 20)]


def frames(start, stop):
    return slice(int(start * FRAME_RATE), int(stop * FRAME_RATE))


def evidence(speech, seats, microphones):
    return judged(around_a_table(spoken(speech, TURNS, 20), seats, microphones).sum(axis=0))


def judged(mixture):
    """Given turns that miss the overlap, and that give one second to the wrong talker."""
    spatial = SpatialFeatures.of(spatial_spectra(mixture))
    posteriors = np.zeros((len(spatial.weights), 4), np.float32)
    for talker, *times in [*TURNS, (1, 17, 18)]:
        posteriors[frames(*times)] = np.eye(4)[1 + talker]
    return spatial.evidence(PowersetHmm(2), posteriors)[:, 1:]


@pytest.mark.parametrize("microphones", [2, 3])
def test_position_corrects_the_turns(speech, microphones):
    found = evidence(speech, [0, 2], microphones)
    mistaken, alone, both = (found[frames(*times)].mean(axis=0) for times in ((17, 18), (5, 7), (12, 14)))
    assert (mistaken.argmax(), alone.argmax()) == (0, 1)
    assert both[2] - both[1] > alone[2] - alone[1] + 0.3


def test_one_place_says_next_to_nothing(speech):
    assert evidence(speech, [1, 1], 2).mean() > -0.25


def test_noise_on_the_sides_says_nothing(speech):
    mixture = spoken(speech, TURNS, 20).sum(axis=0)[:, None] * [1, 0]
    mixture += 1e-3 * np.random.default_rng(0).standard_normal(mixture.shape)
    assert judged(mixture.astype(np.float32)).mean() > -0.05


def test_one_voice_in_two_seats_is_told_apart(speech):
    turns = [(2 * (n % 2), 3 * n, 3 * n + 2.8) for n in range(10)]
    images = around_a_table(spoken(speech, turns, 30)[::2], [0, 2])
    stems = cmfsep.separate(images.sum(axis=0), RATE, talkers=2, effort="fast")
    assert min(map(si_sdr, stems.values(), images)) > 15


def test_a_quiet_word_under_the_other_end_of_a_call_is_kept_apart(speech):
    turns = [(0, 0.5, 5), (1, 5.3, 11), (0, 11.3, 15), (1, 15.3, 20), (0, 27, 29), (1, 27.8, 28.2)]
    images = spoken(speech, turns, 32)[:, :, None] * np.array([[[1, 0]], [[0, 0.05]]])
    stems = cmfsep.separate(images.sum(axis=0), RATE, talkers=2, effort="fast")
    assert si_sdr(stems["talker-2"][26 * RATE :], images[1, 26 * RATE :]) > 20
