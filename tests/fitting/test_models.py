"""Every model can be fitted, and PyTorch's form of a network is the kernel's."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cmfsep.networks.inference import Network
from cmfsep.networks.wiring import WIRING, Layer, Wiring

torch = pytest.importorskip("torch")

from fitting.__main__ import MODELS  # noqa: E402
from fitting.descent import Schedule, descend  # noqa: E402
from fitting.network import Trainable  # noqa: E402

ROOT = Path(__file__).parents[2]


def random_inputs(wiring, *lead):
    return torch.randn(
        *lead, wiring.steps, wiring.layers[0].inputs, generator=torch.Generator().manual_seed(0)
    )


@pytest.mark.parametrize("model", [*MODELS, "tuning"])
def test_a_model_is_fitted_for_a_few_steps_and_prints_its_figure(model, tiny, tmp_path):
    manifest, data = tiny
    folders = ["--manifest", manifest, "--work", tmp_path, "--weights", tmp_path / "weights"]
    command = [sys.executable, "-m", "fitting", model, data, *folders, "--fraction", "0.0001"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figure, paths = done.stdout.splitlines()[-1], list((tmp_path / "weights").glob("*.npz"))
    assert re.match(rf"{model}: .*\d", figure) and "nan" not in figure
    assert paths or model == "tuning"
    for path in paths:
        wiring = WIRING[path.stem]
        assert np.isfinite(Network(wiring, np.load(path))(random_inputs(wiring, 5).numpy())).all()


def test_make_fit_runs_every_model():
    assert re.search(r"^MODELS := (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split() == [
        *MODELS
    ]


@pytest.mark.parametrize(("normalised", "causal"), [(True, False), (False, True)])
@pytest.mark.parametrize("name", WIRING)
def test_the_kernel_gives_what_pytorch_does(name, normalised, causal):
    torch.manual_seed(0)
    network, x = Trainable(WIRING[name], normalised=normalised), random_inputs(WIRING[name], 2, 50)
    with torch.no_grad():
        for parameter in network.parameters():
            if parameter.ndim == 1 or parameter is network.step_biases:
                parameter += 0.2 * torch.randn_like(parameter)
        network(3 * x + 1)  # This gives the normalisation statistics that are worth folding in.
        wanted = network.eval()(x, causal=causal)[0].numpy()
    found = Network(WIRING[name], network.stored())(x[0].numpy(), past={} if causal else None)
    np.testing.assert_allclose(found, wanted, atol=0.04 * np.abs(wanted).max())


def test_a_fit_that_is_stopped_ends_as_if_it_had_not_been(tmp_path, monkeypatch):
    monkeypatch.setattr("fitting.descent.CHECKPOINT_SECONDS", 0)

    def fit(checkpoint, stop=None):
        torch.manual_seed(0)
        network, steps = Trainable(Wiring(1, (Layer(4, 8), Layer(8, 1)))), []

        def draw(random, _):
            return torch.from_numpy(random.standard_normal((1, 16, 4), np.float32))

        def loss(x, step):
            if step == stop:
                raise KeyboardInterrupt
            steps.append(step)
            return {"error": (network(x)[..., 0] - x.sum(2)).square().mean()}

        descend(network, network.hidden_weights, draw, loss, Schedule(10, 0.1, 0.1), tmp_path / checkpoint)
        return network.state_dict(), steps

    with pytest.raises(KeyboardInterrupt):
        fit("stopped.pt", stop=6)
    (resumed, steps), (whole, _) = fit("stopped.pt"), fit("whole.pt")
    assert steps == [6, 7, 8, 9]
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
