import numpy as np

from cmfsep.diarization.stationarity import goes_on, sounding

FIRST = np.arange(600) < 300
WORDS = np.where(np.arange(600) % 10 < 7, 1, 0.01).astype(np.float32)


def test_a_noise_goes_on_and_a_leak_does_not():
    anna, ben = WORDS * np.where(FIRST, 1, 0.5), WORDS * np.where(FIRST, 0.1, 1)
    powers = np.float32([anna, ben, 0.05 * WORDS, 0.01 + 0 * WORDS])
    solo = np.array([FIRST, ~FIRST, FIRST & False, FIRST & False])
    assert goes_on(powers, solo).tolist() == [False, False, False, True]


def test_an_accompaniment_goes_on_though_it_is_sometimes_alone():
    powers = np.float32([WORDS * FIRST, 0.1 + 0 * WORDS])
    assert goes_on(powers, np.array([FIRST, ~FIRST])).tolist() == [False, True]


def test_neither_a_leak_nor_a_pause_counts_as_sounding():
    powers = np.repeat(np.float32([[1, 1, 1e-5], [0.05, 1, 1e-5]]), 20, axis=1)
    assert sounding(powers)[:, 10::20].tolist() == [[True, True, False], [False, True, False]]
