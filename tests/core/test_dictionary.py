import numpy as np
from signals import RATE, noise

from cmfsep.core.dictionary import copy_frames
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.stft import Stft


def test_pauses_are_no_bases_even_beside_a_thump():
    stft, audio = Stft(1024), noise(6 * RATE) * np.repeat(np.float32([1, 1e-3, 0.1]), 2 * RATE)
    audio[:800] *= 300
    source = copy_frames(audio, stft, Grid(stft.bins, RATE / stft.size), 1, 0)
    assert abs(len(source.spectra) - 4 * RATE / stft.hop) < 10
