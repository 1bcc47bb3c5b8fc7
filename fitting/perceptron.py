"""Fitting a small perceptron to give calibrated log-odds, from a table of examples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cmfsep.arrays import Real, sigmoid
from cmfsep.networks.inference import Network
from cmfsep.networks.wiring import WIRING
from fitting.descent import Schedule, descend
from fitting.job import Job
from fitting.network import Trainable

SCHEDULE = Schedule(steps=1500, rate=1e-2, decay=0.5)
BATCH = 1024
DOUBT = 0.002  # Each truth is taken to be wrong this often, which keeps the log-odds within about six.


class Example(NamedTuple):
    statistics: Real
    truth: bool
    weight: float = 1.0


def fit_perceptron(name: str, examples: Sequence[Example], job: Job, precision: float = 0) -> Network:
    """Fit it, write it to the job's folder, and return it as the package will run it.

    precision: of a Gaussian prior on the weights, where examples are few. Normalising would undo that prior.
    """
    if WIRING[name].layers[0].keeps_shape:
        raise ValueError(f"{name}'s first layer adds its inputs, so their scaling cannot be folded into it")
    statistics, truths, weights = (np.array(column, np.float32) for column in zip(*examples, strict=True))
    centre, spread = statistics.mean(axis=0), statistics.std(axis=0) + 1e-2
    network = Trainable(WIRING[name], normalised=not precision)
    chances = weights.cumsum(dtype=float) / weights.sum(dtype=float)

    def draw(random: Generator, _: int) -> tuple[Tensor, Tensor]:
        rows = np.searchsorted(chances[:-1], random.random(BATCH))
        return torch.from_numpy((statistics[rows] - centre) / spread), torch.from_numpy(truths[rows])

    def loss(batch: tuple[Tensor, Tensor], _: int) -> dict[str, Tensor]:
        log_odds, wanted = network(batch[0][None]).flatten(), DOUBT + (1 - 2 * DOUBT) * batch[1]
        squares = sum(layer.square().sum() for layer in network.weights)
        return {
            "cross-entropy": functional.binary_cross_entropy_with_logits(log_odds, wanted),
            "prior": precision / 2 * squares / len(examples),
        }

    descend(network, [], draw, loss, job.shortened(SCHEDULE), job.work / f"{name}.pt")
    with torch.no_grad():
        # The first layer takes over the scaling of the statistics.
        network.weights[0] /= torch.from_numpy(spread)
        network.step_biases -= network.weights[0] @ torch.from_numpy(centre)
    network.save(job.weights / f"{name}.npz")
    return Network(WIRING[name], network.stored())


def calibration(network: Network, examples: Sequence[Example]) -> str:
    """How often these were true where the network gave under a half, and where it gave more."""
    statistics, truths, weights = (np.array(column, np.float32) for column in zip(*examples, strict=True))
    probabilities = sigmoid(network(statistics)[:, 0])
    halves = [half for half in (probabilities < 0.5, probabilities >= 0.5) if half.any()]
    return ", ".join(
        f"{np.average(truths[half], weights=weights[half]):.0%} true where it says "
        f"{np.average(probabilities[half], weights=weights[half]):.0%}"
        for half in halves
    )
