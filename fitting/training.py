"""What the fitting scripts share: the networks with gradients, their optimisers, and their export."""

from itertools import pairwise
from multiprocessing import Pool

import numpy as np
import torch
from torch import nn

from cmfsep.diarization.frames import Frames
from cmfsep.dsp import tdnn


class Tdnn(nn.Module):
    """`tdnn.Tdnn`, with batch normalisation, which `save` folds into the weights."""

    def __init__(self, sizes, delays):
        super().__init__()
        self.delays = delays
        shapes = zip(pairwise(sizes), delays, strict=True)
        self.linears = nn.ModuleList(nn.Linear(a * (3 if delay else 1), b) for (a, b), delay in shapes)
        self.norms = nn.ModuleList(nn.BatchNorm1d(size) for size in sizes[1:-1])

    @classmethod
    def load(cls, name):
        """A saved one, whose normalisation is in its weights already."""
        delays, weights, biases = zip(*_layers(name), strict=True)
        network = cls([weights[0].shape[1], *map(len, biases)], delays)
        network.norms = nn.ModuleList(nn.Identity() for _ in network.norms)
        for linear, own, bias in zip(network.linears, weights, biases, strict=True):
            linear.load_state_dict(
                {"weight": torch.tensor(own.reshape(-1, len(bias)).T), "bias": torch.tensor(bias)}
            )
        return network

    def hidden(self, x, causal=0):
        """(examples, frames, inputs) -> what the last layer is given. The first `causal` see no future."""
        ahead = (torch.arange(len(x)) >= causal).to(x.dtype)[:, None, None]
        for delay, linear, norm in zip(self.delays, self.linears, self.norms, strict=False):
            taps = x
            if delay:
                padded = nn.functional.pad(x, (0, 0, delay, delay))
                taps = torch.cat([padded[:, : -2 * delay], x, padded[:, 2 * delay :] * ahead], 2)
            y = norm(linear(taps).flatten(0, 1)).relu().unflatten(0, x.shape[:2])
            x = y + x if y.shape == x.shape else y
        return x

    def save(self, name, **more):
        layers = list(self.linears)
        for n, norm in enumerate(self.norms):
            if isinstance(norm, nn.BatchNorm1d):
                layers[n] = nn.utils.fuse_linear_bn_eval(layers[n].eval(), norm.eval())
        _save(name, self.delays, [(layer.weight, layer.bias) for layer in layers], **more)


class Sliding(nn.Module):
    """`tdnn.Tdnn` on (examples, frames, steps, inputs). A negative delay is along the steps."""

    def __init__(self, sizes, delays, steps):
        super().__init__()
        self.delays, self.weights, self.biases = delays, nn.ParameterList(), nn.ParameterList()
        for n, ((a, b), delay) in enumerate(zip(pairwise(sizes), delays, strict=True)):
            inputs = a * (3 if delay else 1)
            self.weights.append(
                torch.randn(b, inputs) * (1 if not n else 0.5 if delay else 0.1) / inputs**0.5
            )
            self.biases.append(torch.zeros(b if n else steps * b))  # the first tells the steps apart

    def forward(self, x, causal=False):
        x = x.bfloat16()
        *hidden, last = ((w.bfloat16(), b.bfloat16()) for w, b in zip(self.weights, self.biases, strict=True))
        for n, (delay, (weight, bias)) in enumerate(zip(self.delays, hidden, strict=False)):
            taps, gaps = ((3, 1), (delay, 0)) if delay > 0 else ((1, 3), (0, -delay))
            weight = weight.view(len(weight), *taps, -1)
            if causal and delay > 0:
                weight = weight * torch.tensor([1, 1, 0])[:, None, None]
            y = nn.functional.conv2d(
                x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), bias if n else None, 1, gaps, abs(delay)
            ).permute(0, 2, 3, 1)
            y = y.relu() if n else (y + bias.view(y.shape[2:])).relu()
            x = y + x if y.shape == x.shape else y
        return nn.functional.linear(x, *last)

    def load(self, name):
        for n, (_, weights, bias) in enumerate(_layers(name)):
            self.weights[n].data = torch.tensor(weights.reshape(-1, weights.shape[-1]).T).contiguous()
            self.biases[n].data = torch.tensor(bias).flatten()

    def save(self, name):
        biases = [self.biases[0].view(-1, len(self.weights[0])), *self.biases[1:]]
        _save(name, self.delays, zip(self.weights, biases, strict=True))


def _layers(name):
    return tdnn.Tdnn(np.load(tdnn.FOLDER / f"{name}.npz")).layers


def _save(name, delays, layers, **more):
    stored = {"delays": np.array(delays), **more}
    for n, (delay, (weights, bias)) in enumerate(zip(delays, layers, strict=True)):
        weights = weights.detach().numpy().T.reshape(3 if delay else 1, -1, len(weights))
        scale = np.abs(weights).max(axis=(0, 1)) / 127
        stored[f"weights{n}"] = np.rint(weights / scale).astype(np.int8)
        stored[f"scale{n}"], stored[f"bias{n}"] = scale, bias.detach().numpy()
    np.savez_compressed(tdnn.FOLDER / f"{name}.npz", **stored)


def features(audio):
    return Frames.of(audio.astype(np.float32)).features.astype(np.float16)


def gather(make, numbers):
    """Stack the arrays that `make` returns for each number, by which it seeds itself."""
    with Pool() as pool:
        for number, arrays in enumerate(pool.imap(make, numbers, 16)):
            if not number:
                stacks = [np.empty((len(numbers), *array.shape), array.dtype) for array in arrays]
            for stack, array in zip(stacks, arrays, strict=True):
                stack[number] = array
    return [torch.from_numpy(stack) for stack in stacks]


def descend(parameters, loss, steps, rate, decay, sliding=()):
    """AdamW on loss(fraction done), which may return several terms. Sliding networks learn faster by Muon."""
    groups = [{"params": list(parameters)}, {"params": [p for net in sliding for p in net.biases]}]
    matrices = [p for net in sliding for p in net.weights]
    optimisers = [(torch.optim.AdamW(groups, weight_decay=decay, fused=True), [rate, 2e-3])]
    optimisers += [(torch.optim.Muon(matrices, weight_decay=0.02), 0.01)] if sliding else []
    schedules = [
        torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, total_steps=steps, pct_start=0.08)
        for optimiser, rates in optimisers
    ]
    usual = 0
    for step in range(steps):
        terms = loss(step / steps)
        terms.sum().backward()
        if sliding:
            nn.utils.clip_grad_norm_([*matrices, *(p for group in groups for p in group["params"])], 10)
        for schedule in schedules:
            schedule.optimizer.step()
            schedule.optimizer.zero_grad()
            schedule.step()
        usual += (terms.detach() - usual) / (step % 500 + 1)
        if step % 500 == 499:
            print(f"step {step + 1} of {steps}:", usual.numpy().round(3), flush=True)
