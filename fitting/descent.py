"""Gradient descent on one schedule, which goes on from its checkpoint after a stop."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

WARM_UP_STEPS = 100
CHECKPOINT_SECONDS = 120
LARGEST_GRADIENT = 10.0

Batch = TypeVar("Batch")


class Schedule(NamedTuple):
    """rate, decay: AdamW's learning rate and weight decay.

    cooling: the last share of the steps, over which the learning rate falls to zero.
    """

    steps: int
    rate: float
    decay: float
    cooling: float = 0.4
    seed: int = 0

    def rate_at(self, step: int) -> float:
        warming = (step + 1) / WARM_UP_STEPS
        cooling = (self.steps - step) / (self.cooling * self.steps)
        return self.rate * min(warming, 1, cooling)


def half_precision(*, wanted: bool = True) -> torch.autocast:
    """A context in which products are taken in bfloat16, if the processor has it. That halves their time."""
    return torch.autocast(
        "cpu", torch.bfloat16, wanted and torch.cpu.get_capabilities().get("avx512_bf16", False)
    )


class Muon(torch.optim.Optimizer):
    """Momentum that is made nearly orthogonal (Jordan and others, 2024), at the scale of AdamW's steps.

    PyTorch's own always works in bfloat16, which many processors only emulate.
    """

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__([{"params": list(matrices)}], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 0.08)
            with half_precision():
                direction = _orthogonalised(matrix.grad.lerp(momentum, 0.92))
            matrix *= 1 - group["lr"] * group["weight_decay"]
            matrix -= group["lr"] * 0.2 * max(matrix.shape) ** 0.5 * direction


def _orthogonalised(matrix: Tensor) -> Tensor:
    """By five steps of the paper's Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


def descend(
    model: nn.Module,
    matrices: Sequence[Tensor],
    draw: Callable[[Generator, int], Batch],
    loss: Callable[[Batch, int], dict[str, Tensor]],
    schedule: Schedule,
    checkpoint: Path,
) -> None:
    """Fit the model: these matrices of its by Muon, and all else by AdamW.

    draw: makes a batch. loss: gives its terms by name. Both are also told the number of the step.
    A step's batch depends only on its number, so a fit that was stopped ends as if it had not been.
    """
    others = [p for p in model.parameters() if not any(p is matrix for matrix in matrices)]
    optimisers = [Muon(matrices, schedule.decay), torch.optim.AdamW(others, weight_decay=schedule.decay)]
    parts, done = [model, *optimisers], 0
    if checkpoint.exists():
        done, states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        print(f"going on from step {done} of {checkpoint}", flush=True)

    model.train()
    saved_at, history = time.monotonic(), []
    for step, batch in _batches(draw, schedule.seed, range(done, schedule.steps)):
        terms = loss(batch, step)
        sum(terms.values()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), LARGEST_GRADIENT)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
            optimiser.step()
            optimiser.zero_grad()
        history.append([term.item() for term in terms.values()])
        if time.monotonic() - saved_at > CHECKPOINT_SECONDS or step + 1 == schedule.steps:
            _save(checkpoint, step + 1, [part.state_dict() for part in parts])
            means = (f"{name} {mean:.3f}" for name, mean in zip(terms, np.mean(history, axis=0), strict=True))
            print(f"step {step + 1} of {schedule.steps}:", ", ".join(means), flush=True)
            saved_at, history = time.monotonic(), []
    model.eval()


def _batches(draw: Callable[[Generator, int], Batch], seed: int, steps: range) -> Iterator[tuple[int, Batch]]:
    """Each is made on a second core, while the one before it is learned from."""
    with ThreadPoolExecutor(1) as helper:
        coming = helper.submit(draw, np.random.default_rng([seed, steps.start]), steps.start)
        for step in steps:
            batch = coming.result()
            coming = helper.submit(draw, np.random.default_rng([seed, step + 1]), step + 1)
            yield step, batch


def _save(checkpoint: Path, done: int, states: list[dict]) -> None:
    """By way of another file, so that a stop while writing leaves the last checkpoint whole."""
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    unfinished = checkpoint.with_suffix(".part")
    torch.save((done, states), unfinished)
    unfinished.replace(checkpoint)
