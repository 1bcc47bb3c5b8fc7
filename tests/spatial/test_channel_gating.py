import numpy as np
from seating import around_a_table
from signals import RATE, si_sdr

from cmfsep.spatial.channel_gating import gate_channels

NAMES = ("allison", "carlo")


def voices(speech):
    return np.stack([speech(name, "train")[: 6 * RATE] / speech(name, "train").std() for name in NAMES])


def test_what_a_poor_split_left_in_the_other_end_of_a_call_is_taken_out(speech):
    near, far = voices(speech)
    stems = np.array([[near, 0.2 * far], [0 * far, 0.8 * far]])
    gate_channels(stems, None, RATE)
    assert stems[0, 1].std() < 0.01 * far.std()


def test_a_voice_that_is_really_there_as_faintly_stays(speech):
    images = around_a_table(voices(speech), [0, 1]).swapaxes(1, 2) * np.float32(
        [[[1], [0.25]], [[0.25], [1]]]
    )
    stems = images.copy()
    gate_channels(stems, None, RATE)
    assert si_sdr(stems[0, 1], images[0, 1]) > 20
