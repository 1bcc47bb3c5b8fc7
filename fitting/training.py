"""What fitting the two networks shares: the network with gradients, its optimiser, and its export."""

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
        delays, weights, biases = zip(*tdnn.Tdnn(np.load(tdnn.FOLDER / f"{name}.npz")).layers, strict=True)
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
        stored = {"delays": np.array(self.delays), **more}
        for n, (delay, linear) in enumerate(zip(self.delays, self.linears, strict=True)):
            if n < len(self.norms) and isinstance(self.norms[n], nn.BatchNorm1d):
                linear = nn.utils.fuse_linear_bn_eval(linear.eval(), self.norms[n].eval())
            weights = linear.weight.detach().numpy().T.reshape(3 if delay else 1, -1, linear.out_features)
            scale = np.abs(weights).max(axis=(0, 1)) / 127
            stored[f"weights{n}"] = np.rint(weights / scale).astype(np.int8)
            stored[f"scale{n}"], stored[f"bias{n}"] = scale, linear.bias.detach().numpy()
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


def descend(parameters, loss, steps, rate, decay):
    """AdamW on loss(fraction done), which may return several terms."""
    adam = torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, rate, total_steps=steps, pct_start=0.08)
    usual = 0
    for step in range(steps):
        terms = loss(step / steps)
        adam.zero_grad()
        terms.sum().backward()
        adam.step()
        schedule.step()
        usual += (terms.detach() - usual) / (step % 500 + 1)
        if step % 500 == 499:
            print(f"step {step + 1} of {steps}:", usual.numpy().round(3), flush=True)
