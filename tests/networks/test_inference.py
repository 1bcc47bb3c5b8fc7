"""The kernel against the plain equation of a network."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import soundfile

from cmfsep.diarization.features import Spectrogram
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.features import BANDS
from cmfsep.enhancement.features import features as denoiser_features
from cmfsep.networks import inference
from cmfsep.networks.cells import phase_turns
from cmfsep.networks.inference import FOLDER, Network, fitted
from cmfsep.networks.wiring import WIRING, Layer, Wiring
from cmfsep.separation.corrector import features as corrector_features

SAMPLES = Path(__file__).parents[2] / "sample_data"
VOICES = "allison", "carlo"


def plainly(name, x, causal):
    stored, layers = np.load(FOLDER / f"{name}.npz"), WIRING[name].layers
    outputs = []
    for n, layer in enumerate(layers):
        x = x.reshape(len(x), -1, layer.inputs)
        frames, steps, _ = x.shape
        y = np.zeros((frames, -(-steps // layer.stride), layer.outputs)) + stored[f"bias{n}"]
        for (later, higher), weights in zip(
            layer.taps, stored[f"weights{n}"] * stored[f"scale{n}"], strict=True
        ):
            for frame, step in np.ndindex(y.shape[:2]):
                source = frame + (min(later, 0) if causal else later), step * layer.stride + higher
                if 0 <= source[0] < frames and 0 <= source[1] < steps:
                    y[frame, step] += x[source] @ weights
        x = y.clip(0) + x if y.shape == x.shape else y.clip(0)
        if layer.skip is not None:
            x = x + outputs[layer.skip].reshape(x.shape)
        outputs.append(x)
    return y


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("frames", [1, 41])
@pytest.mark.parametrize("name", WIRING)
def test_a_network_is_its_equation_whole_or_as_a_stream(name, frames, causal):
    shape = frames, WIRING[name].steps, WIRING[name].layers[0].inputs
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    wanted, past = plainly(name, x.astype(float), causal), {} if causal else None
    parts = np.split(x, [3, 4]) if causal else [x]
    found = np.concatenate([fitted(name)(part, past=past) for part in parts if len(part)])
    step = WIRING[name].largest / 2**15
    np.testing.assert_allclose(
        found.reshape(wanted.shape), wanted, atol=0.01 * np.abs(wanted).max() + 4 * step
    )


def test_an_activation_that_is_too_large_saturates_and_keeps_its_sign():
    stored = {"weights0": np.int8([[[127, -127]]]), "scale0": np.float32([1, 1]), "bias0": np.float32([0, 0])}
    network = Network(Wiring(1, (Layer(1, 2),), largest=8), stored)
    found = network(np.float32([[1 / 32], [1], [-1000]]))
    np.testing.assert_allclose(found, [[127 / 32, -127 / 32], [8, -8], [-8, 8]], rtol=1e-4)


@pytest.mark.parametrize("name", ["speech", "speakers", "denoiser", "corrector"])
def test_speech_leaves_room_in_the_fixed_point(name):
    talkers = [soundfile.read(SAMPLES / who / "test-1.flac", 64_000, dtype="float32")[0] for who in VOICES]
    spectra, spectrogram = Stft(1024).analyse(np.stack(talkers)), Spectrogram.of(sum(talkers))
    heard = {
        "speech": spectrogram.for_speech,
        "speakers": spectrogram.for_speakers,
        "denoiser": denoiser_features(spectra.sum(axis=0)),
        "corrector": corrector_features(spectra),
    }
    with patch.object(inference, "convolve", side_effect=inference.convolve) as layers:
        fitted(name)(heard[name])
    assert max(np.abs(call.args[0]).max() for call in layers.call_args_list) < 0.6 * 2**15


def test_phase_turns_are_those_of_the_products_of_neighbouring_cells():
    spectrum = Stft(1024).analyse(np.random.default_rng(0).standard_normal(3000, np.float32))
    silence = np.full((len(spectrum), 1), 0.01, np.float32)
    earlier, lower = np.zeros_like(spectrum), np.zeros_like(spectrum)
    earlier[1:], lower[:, 1:] = spectrum[:-1] * 1j ** np.arange(513), -spectrum[:, :-1]
    wanted = []
    for product in spectrum * earlier.conj(), spectrum * lower.conj():
        turn = BANDS.pool(product) / (BANDS.pool(np.abs(product)) + 10 * silence)
        wanted += [turn.real, turn.imag]
    np.testing.assert_allclose(phase_turns("noise", spectrum, BANDS, silence, None), wanted, atol=1e-5)


def test_every_stored_model_is_wired_and_all_fit_in_three_megabytes():
    assert {path.stem for path in FOLDER.iterdir()} == set(WIRING)
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 3_000_000
