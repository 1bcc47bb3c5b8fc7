import numpy as np
import pytest
from scipy.signal import butter, sosfilt
from signals import RATE, buzz, in_noise, machine, noise

from cmfsep.audio.recording import ArrayRecording
from cmfsep.diarization import frames
from cmfsep.diarization.detection import solo_fraction
from cmfsep.diarization.scanning import scan
from cmfsep.system.threads import Threads


def scanned(audio):
    return scan(ArrayRecording(audio, RATE, ""), Threads())


def tune(length):
    notes = [
        buzz(110 * 2 ** (n % 7 / 5), [0, 1, 2], 6000) * np.exp(-np.arange(6000) / 3000) for n in range(20)
    ]
    return np.concatenate(notes)[:length]


@pytest.mark.parametrize("sound", [noise, machine, tune, lambda n: buzz(440, [0], n), np.zeros])
def test_speech_is_told_from_other_sounds(speech, sound):
    voice, other = speech("carlo", "test-2")[: 5 * RATE], sound(5 * RATE)
    heard = 1 - scanned(np.r_[other * voice.std() / (other.std() or 1), voice]).voices[:, 0]
    assert (heard[:140] > 0.5).mean() < 0.1 and heard[170:].mean() > 0.8


def test_two_at_once_are_seldom_alone(speech):
    allison, carlo = (speech(name, "train")[: 20 * RATE] for name in ("allison", "carlo"))
    at_once, in_turn = (solo_fraction(scanned(x).voices) for x in (allison + carlo, np.r_[allison, carlo]))
    assert at_once < 0.3 < 0.8 < in_turn


def test_neither_gain_nor_chunks_change_what_is_heard(speech, monkeypatch):
    whole = scanned(voice := speech("allison", "train")[: 20 * RATE])
    monkeypatch.setattr(frames, "CHUNK_FRAMES", 150)
    np.testing.assert_allclose(scanned(voice / 1000).voices, whole.voices, atol=0.01)


def test_a_voice_is_the_same_over_a_noise_and_down_a_telephone(speech):
    def embedding(audio):
        segments = scanned(audio).segments
        mean = segments.reliability @ segments.voice
        return mean / np.linalg.norm(mean)

    first, later = np.split(speech("allison", "train")[: 20 * RATE], 2)
    telephone = sosfilt(butter(6, [300, 3400], "band", fs=RATE, output="sos"), later)
    own, other = embedding(first), embedding(speech("carlo", "train")[: 10 * RATE])
    for changed in in_noise(later, 5), telephone:
        assert embedding(changed) @ own > max(other @ own + 0.15, 0.6)
