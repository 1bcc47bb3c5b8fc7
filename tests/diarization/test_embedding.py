import numpy as np
import pytest
from signals import RATE, buzz, machine, noise

from cmfsep.audio.recording import ArrayRecording
from cmfsep.diarization import frames
from cmfsep.diarization.embedding import scan
from cmfsep.dsp.tdnn import FOLDER, fitted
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
    assert heard[:140].mean() < 0.1 and heard[170:].mean() > 0.8


def test_two_at_once_are_seldom_alone(speech):
    allison, carlo = (speech(name, "train")[: 20 * RATE] for name in ("allison", "carlo"))
    assert scanned(allison + carlo).lone < 0.3 < 0.8 < scanned(np.r_[allison, carlo]).lone


def test_neither_gain_nor_chunks_change_what_is_heard(speech, monkeypatch):
    whole = scanned(voice := speech("allison", "train")[: 20 * RATE])
    monkeypatch.setattr(frames, "CHUNK", 150)
    np.testing.assert_allclose(scanned(voice / 1000).voices, whole.voices, atol=0.01)


@pytest.mark.parametrize("causal", [False, True])
def test_a_network_is_its_equation(causal):
    network = fitted("speech")
    given = x = np.random.default_rng(0).standard_normal((30, 110), np.float32)
    for number, (delay, weights, bias) in enumerate(network.layers, start=1):
        taps = list(zip([-delay, 0, delay][: 3 - causal] if delay else [0], weights, strict=False))
        y = np.array([bias + sum(x[t + d] @ w for d, w in taps if 0 <= t + d < 30) for t in range(30)])
        y = y if number == len(network.layers) else y.clip(0)
        x = y + x if y.shape == x.shape else y
    np.testing.assert_allclose(network(given, past={} if causal else None), x, rtol=1e-3, atol=1e-3)


def test_the_fitted_models_fit_in_a_megabyte():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 1_000_000
