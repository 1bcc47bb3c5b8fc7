import numpy as np
import pytest
from signals import RATE, hum, in_noise, machine, si_sdr

from cmfsep.dsp.hum import find_hum
from cmfsep.dsp.stft import Stft


@pytest.mark.parametrize("stft", [Stft(1024), Stft(2048), Stft(1024, 2)])
@pytest.mark.parametrize("hz", [49.8, 60.05])
def test_hum_is_found_under_speech(speech, hz, stft):
    voice = speech("carlo", "test-3")[: 7 * RATE]
    buzz = hum(len(voice), hz) * voice.std() / 3
    assert si_sdr(stft.synthesise(find_hum(stft.analyse(voice + buzz), stft, RATE), len(voice)), buzz) > 18


@pytest.mark.parametrize("seconds", [1, 2, 4, 12])
def test_none_is_found_where_there_is_none(speech, seconds):
    voices = [
        speech(name, "train")[n * RATE :][: seconds * RATE]
        for name in ("allison", "carlo")
        for n in (0, 20, 40)
    ]
    for audio in (*voices, in_noise(voices[0], 0), machine(seconds * RATE), np.zeros(seconds * RATE)):
        assert find_hum(Stft(1024).analyse(audio), Stft(1024), RATE) is None
