"""Who is speaking in a stream, learned from what `live` makes of two talkers with their samples."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

import cmfsep
from cmfsep.arrays import Real
from cmfsep.dsp.levels import ramp
from cmfsep.live.presence import features
from cmfsep.networks.wiring import WIRING
from fitting.corpus import RATE, Corpus, Voice
from fitting.corrector import STFT, casting_of
from fitting.descent import Schedule, descend
from fitting.examples import gather
from fitting.job import Job
from fitting.network import Trainable
from fitting.simulation.casting import Casting
from fitting.simulation.overlaps import talkers_at_once
from fitting.simulation.signals import gain, log_uniform, pick, pick_by_weight

SCHEDULE = Schedule(steps=1500, rate=4e-3, decay=0.3, cooling=0.7)
SCENES = 400
LENGTH = 1024 * STFT.hop  # samples of a scene, which is 16 s
EXAMPLES = 16  # in a batch

TALK = {"in turn": 55, "at once": 25, "alone": 20}  # how often a scene is of each kind
TURN_SECONDS = 1, 12
ERROR_FLOOR = 3e-3  # of the mixture's power, under which a scene has nothing more to gain


class Example(NamedTuple):
    """features: (2 voices, hops, 4). products: (hops, 3, 3), of the two stems and the first talker's truth.

    The products are all that it takes to know the error of any weighted sum of the stems.
    """

    features: Tensor
    products: Tensor


class _Unjudged(cmfsep.Live):
    """A stream whose stems are as the network will be given them."""

    def _reassign(self, stems: Real) -> None:
        pass


def examples(casting: Casting, corpus: Corpus, random: Generator) -> Iterator[tuple[Real, Real]]:
    talkers = talkers_at_once(casting, corpus, random)[0][:2]
    heard = np.stack([np.resize(each.speech, LENGTH) * gain(-random.uniform(0, 6)) for each in talkers])
    heard *= _turns(pick_by_weight(TALK, random), random) / heard.std()
    bases = {str(number): cmfsep.train(0.05 * each.sample, RATE) for number, each in enumerate(talkers)}
    live = _Unjudged(RATE, bases)
    blocks = live.push(heard.sum(axis=0)), live.finish()
    stems = [np.concatenate([block[name] for block in blocks]) for name in bases]
    hops = np.reshape([*stems, heard[0]], (3, -1, STFT.hop)) / heard.sum(axis=0).std()
    yield features(hops[:2], {}), np.einsum("ihs,jhs->hij", hops, hops) / STFT.hop


def _turns(talk: str, random: Generator) -> Real:
    """(2, LENGTH): one while a talker speaks, and else next to nothing."""
    seconds = np.arange(LENGTH, dtype=np.float32) / RATE
    speaking = np.full((2, LENGTH), gain(-50), np.float32)
    if talk != "in turn":
        speaking[: 2 if talk == "at once" else 1] = 1
        return speaking
    start, talker = -1.0, 0
    while start < seconds[-1]:
        stop = start + log_uniform(*TURN_SECONDS, random)
        turn = ramp(seconds - start, 0, 0.05) * ramp(stop - seconds, 0, 0.05)
        speaking[talker] = np.maximum(speaking[talker], turn)
        # The next one mostly waits for a moment, but may also break in.
        wait = random.uniform(*pick_by_weight({(-0.2, 0.7): 75, (-3, 0): 25}, random))
        start, talker = max(stop + wait, start + 0.5), 1 - talker
    return speaking


def batch(stock: Sequence[tuple[Real, Real]]) -> Example:
    return Example(*(torch.tensor(np.stack(each), dtype=torch.float32) for each in zip(*stock, strict=True)))


def error_db(kept: Tensor, products: Tensor) -> Tensor:
    """(examples,), if each stem keeps these shares, (examples, 2, hops). It is the same for both talkers."""
    weights = torch.stack([kept[:, 0], 1 - kept[:, 1], -torch.ones_like(kept[:, 0])], dim=2)
    error = torch.einsum("ehi,ehij,ehj->eh", weights, products, weights)
    return 10 * torch.log10(error.mean(dim=1) + ERROR_FLOOR)


def change_db(network: Trainable, drawn: Example) -> Tensor:
    """(examples,): by how much the network raises the error."""
    log_odds = network(drawn.features.flatten(0, 1), causal=True).reshape(drawn.features.shape[:3])
    present = torch.nn.functional.pad(log_odds.sigmoid(), (1, 0), value=1)
    kept = (present[:, :, :-1] + present[:, :, 1:]) / 2
    return error_db(kept, drawn.products) - error_db(torch.ones_like(kept), drawn.products)


def _stock(voices: Sequence[Voice], role: str, scenes: int, job: Job) -> list[tuple[Real, Real]]:
    make = partial(examples, casting_of(voices), job.corpora[role])
    return gather(make, job.scaled(scenes), job.work / f"streams-{role}")


def fit(job: Job) -> str:
    network = Trainable(WIRING["presence"], normalised=False)
    network.last_bias.data += 3  # It starts by leaving the stems nearly as they are.
    stock = _stock([*job.corpora["fit"].voices, *job.corpora["calibrate"].voices], "fit", SCENES, job)

    def draw(random: Generator, _: int) -> Example:
        return batch([pick(stock, random) for _ in range(EXAMPLES)])

    def loss(drawn: Example, _: int) -> dict[str, Tensor]:
        return {"error": change_db(network, drawn).mean()}

    descend(network, network.hidden_weights, draw, loss, job.shortened(SCHEDULE), job.work / "presence.pt")
    network.save(job.weights / "presence.npz")

    with torch.no_grad():
        change = change_db(network, batch(_stock(job.corpora["test"].voices, "test", 40, job))).mean()
    return f"the streams of held-out talkers gain {-change:.1f} dB more"
