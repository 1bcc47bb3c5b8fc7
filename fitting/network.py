"""A network of cmfsep.networks.wiring in PyTorch, so that it has gradients, and its export."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cmfsep.networks.wiring import Layer, Wiring


class Trainable(nn.Module):
    """normalised: whether the hidden layers have batch normalisation, which `stored` folds into them."""

    def __init__(self, wiring: Wiring, *, normalised: bool = True) -> None:
        super().__init__()
        self.wiring = wiring
        self.weights, self.norms = nn.ParameterList(), nn.ModuleList()
        for layer in wiring.layers:
            inputs = len(layer.taps) * layer.inputs
            self.weights.append(torch.randn(layer.outputs, inputs) / inputs**0.5)
        if not normalised:
            # With nothing to hold its scale, each residual layer must start small, and so must the output.
            for weights in list(self.weights)[1:]:
                weights.data *= 0.5
            self.weights[-1].data *= 0.2
        for layer in wiring.layers[:-1]:
            self.norms.append(nn.BatchNorm1d(layer.outputs) if normalised else _Bias(layer.outputs))
        first, last = wiring.layers[0], wiring.layers[-1]
        self.step_biases = nn.Parameter(torch.zeros(wiring.steps, first.outputs))
        self.last_bias = nn.Parameter(torch.zeros(last.outputs))

    @property
    def hidden_weights(self) -> list[nn.Parameter]:
        return list(self.weights)[:-1]

    def forward(self, x: Tensor, *, causal: bool = False) -> Tensor:
        """(examples, frames, steps, inputs) -> the same with outputs. An axis of one step is left out."""
        x = x.reshape(*x.shape[:2], self.wiring.steps, -1)
        for n, (layer, weights) in enumerate(zip(self.wiring.layers, self.weights, strict=True)):
            x = x.reshape(*x.shape[:2], -1, layer.inputs)
            y = _convolve(x, weights, layer, causal=causal)
            if n == len(self.norms):
                break
            if n == 0:
                y = y + self.step_biases
            y = self.norms[n](y.flatten(0, 2)).relu().unflatten(0, y.shape[:3])
            x = y + x if layer.keeps_shape else y
        return (y + self.last_bias).squeeze(2)

    @torch.no_grad()
    def stored(self) -> dict[str, np.ndarray]:
        """The arrays that `cmfsep.networks.inference.Network` takes."""
        arrays = {}
        for n, (layer, weights) in enumerate(zip(self.wiring.layers, self.weights, strict=True)):
            slope, bias = _as_line(self.norms[n]) if n < len(self.norms) else (1, self.last_bias)
            if n == 0:
                bias = bias + slope * self.step_biases
            folded = (weights.T * slope).reshape(len(layer.taps), layer.inputs, layer.outputs).numpy()
            scale = np.abs(folded).max(axis=(0, 1)) / 127 + np.float32(1e-12)
            arrays[f"weights{n}"] = np.rint(folded / scale).astype(np.int8)
            arrays[f"scale{n}"], arrays[f"bias{n}"] = scale, bias.detach().numpy().copy()
        return arrays

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **self.stored())


class _Bias(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bias


def _as_line(norm: nn.Module) -> tuple[Tensor | int, Tensor]:
    """The slope and the intercept that it applies once fitting is over."""
    if isinstance(norm, _Bias):
        return 1, norm.bias
    slope = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    return slope, norm.bias - slope * norm.running_mean


def _convolve(x: Tensor, weights: Tensor, layer: Layer, *, causal: bool) -> Tensor:
    """x: (examples, frames, steps, inputs). weights: (outputs, taps × inputs)."""
    if causal:
        heard = torch.tensor([frames <= 0 for frames, _ in layer.taps])
        weights = weights * heard.repeat_interleave(layer.inputs)
    if x.shape[2] == 1:
        # With one step, a product of matrices is twice as fast as PyTorch's convolution.
        if layer.frames:
            padded = nn.functional.pad(x, (0, 0, 0, 0, layer.frames, layer.frames))
            x = torch.cat([padded[:, : -2 * layer.frames], x, padded[:, 2 * layer.frames :]], dim=3)
        return x @ weights.T
    kernel = weights.view(layer.outputs, 3 if layer.frames else 1, 3 if layer.steps else 1, layer.inputs)
    y = nn.functional.conv2d(
        x.permute(0, 3, 1, 2),
        kernel.permute(0, 3, 1, 2),
        stride=(1, layer.stride),
        padding=(layer.frames, layer.steps),
        dilation=(max(layer.frames, 1), max(layer.steps, 1)),
    )
    return y.permute(0, 2, 3, 1)
