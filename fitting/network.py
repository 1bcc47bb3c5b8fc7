"""A network of cmfsep.networks.wiring in PyTorch, so that it has gradients, and its export."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cmfsep.networks.wiring import Layer, Wiring
from fitting.descent import half_precision


class Trainable(nn.Module):
    """normalised: whether the hidden layers have batch normalisation, which `stored` folds into them.

    mirrored: whether channels come in pairs, so that exchanging each pair of inputs exchanges the outputs.
    large: whether it takes so long to fit that `half_precision` pays.
    """

    def __init__(
        self, wiring: Wiring, *, normalised: bool = True, mirrored: bool = False, large: bool = False
    ) -> None:
        super().__init__()
        self.wiring, self.large = wiring, large
        self.weights, self.norms = nn.ParameterList(), nn.ModuleList()
        for layer in wiring.layers:
            inputs = len(layer.taps) * layer.inputs
            self.weights.append(torch.randn(layer.outputs, inputs) / inputs**0.5)
        if not normalised:
            # With nothing to hold its scale, each layer that adds to another must start small.
            for layer, weights in zip(wiring.layers, self.weights, strict=True):
                weights.data *= 0.5 if layer.keeps_shape or layer.skip is not None else 1.2
            self.weights[-1].data *= 0.05
        for layer in wiring.layers[:-1]:
            self.norms.append(nn.BatchNorm1d(layer.outputs) if normalised else _Bias(layer.outputs))
        first, last = wiring.layers[0], wiring.layers[-1]
        self.step_biases = nn.Parameter(torch.zeros(wiring.steps, first.outputs))
        self.last_bias = nn.Parameter(torch.zeros(last.outputs))
        self._mirrors = {}
        if mirrored:
            # Weights that start as their own mirror image stay so, if their gradients are.
            for parameter in self.parameters():
                axes = (1,) if parameter is self.step_biases else range(parameter.ndim)
                image = self._mirrors[parameter] = partial(_mirror_image, axes=axes)
                parameter.data = (parameter.data + image(parameter.data)) / 2**0.5
                parameter.register_hook(lambda gradient, image=image: (gradient + image(gradient)) / 2)

    @property
    def hidden_weights(self) -> list[nn.Parameter]:
        return list(self.weights)[:-1]

    def forward(self, x: Tensor, *, causal: bool = False) -> Tensor:
        """(examples, frames, steps, inputs) -> the same with outputs. An axis of one step is left out."""
        with half_precision(wanted=self.large):
            return self._layers(x, causal=causal).float()

    def _layers(self, x: Tensor, *, causal: bool) -> Tensor:
        x = x.reshape(*x.shape[:2], self.wiring.steps, -1)
        outputs = []
        for n, (layer, weights) in enumerate(zip(self.wiring.layers, self.weights, strict=True)):
            x = x.reshape(*x.shape[:2], -1, layer.inputs)
            if n == len(self.norms):
                break
            norm = self.norms[n]
            y = _convolve(x, weights, norm.bias if isinstance(norm, _Bias) else None, layer, causal=causal)
            if n == 0:
                y = y + self.step_biases.to(y.dtype)
            if not isinstance(norm, _Bias):
                y = norm(y.flatten(0, 2)).unflatten(0, y.shape[:3])
            y = y.relu()
            x = y + x.to(y.dtype) if layer.keeps_shape else y
            if layer.skip is not None:
                x = x + outputs[layer.skip].reshape(x.shape)
            outputs.append(x)
        y = _convolve(x, weights, self.last_bias, layer, causal=causal)
        if len(self.weights) == 1:
            y = y + self.step_biases
        return y.squeeze(2)

    @torch.no_grad()
    def stored(self) -> dict[str, np.ndarray]:
        """The arrays that `cmfsep.networks.inference.Network` takes."""
        # Rounding in half precision lets the mirror images drift a little apart.
        for parameter, image in self._mirrors.items():
            parameter.copy_((parameter + image(parameter)) / 2)
        arrays = {}
        for n, (layer, weights) in enumerate(zip(self.wiring.layers, self.weights, strict=True)):
            slope, bias = _as_line(self.norms[n]) if n < len(self.norms) else (1, self.last_bias)
            if n == 0:
                bias = bias + slope * self.step_biases
            folded = (weights.T * slope).reshape(len(layer.taps), layer.inputs, layer.outputs).numpy()
            arrays |= stored_layer(n, folded, bias.detach().numpy().copy())
        return arrays

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **self.stored())


def stored_layer(number: int, weights: np.ndarray, bias: np.ndarray) -> dict[str, np.ndarray]:
    """weights: (taps, inputs, outputs). They become bytes, with a scale for each output."""
    scale = np.abs(weights).max(axis=(0, 1)) / 127 + np.float32(1e-12)
    return {
        f"weights{number}": np.rint(weights / scale).astype(np.int8),
        f"scale{number}": scale,
        f"bias{number}": bias,
    }


def _mirror_image(values: Tensor, axes: Iterable[int]) -> Tensor:
    for axis in axes:
        values = values.index_select(axis, torch.arange(values.shape[axis]) ^ 1)
    return values


class _Bias(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(outputs))


def _as_line(norm: nn.Module) -> tuple[Tensor | int, Tensor]:
    """The slope and the intercept that it applies once fitting is over."""
    if isinstance(norm, _Bias):
        return 1, norm.bias
    slope = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    return slope, norm.bias - slope * norm.running_mean


def _convolve(x: Tensor, weights: Tensor, bias: Tensor | None, layer: Layer, *, causal: bool) -> Tensor:
    """x: (examples, frames, steps, inputs). weights: (outputs, taps × inputs)."""
    if causal and layer.frames:
        earlier, own, later = weights.chunk(3, dim=1)
        weights = torch.hstack([earlier, own + later, torch.zeros_like(later)])
    if x.shape[2] == 1 or len(layer.taps) == 1:
        # With one step or one tap, a product of matrices is faster than PyTorch's convolution.
        if layer.frames:
            padded = nn.functional.pad(x, (0, 0, 0, 0, layer.frames, layer.frames))
            x = torch.cat([padded[:, : -2 * layer.frames], x, padded[:, 2 * layer.frames :]], dim=3)
        return nn.functional.linear(x, weights, bias)
    kernel = weights.view(layer.outputs, 3 if layer.frames else 1, 3 if layer.steps else 1, layer.inputs)
    y = nn.functional.conv2d(
        x.permute(0, 3, 1, 2),
        kernel.permute(0, 3, 1, 2),
        bias,
        stride=(1, layer.stride),
        padding=(layer.frames, layer.steps),
        dilation=(max(layer.frames, 1), max(layer.steps, 1)),
    )
    return y.permute(0, 2, 3, 1)
