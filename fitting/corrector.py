"""Fit the corrector. docs/fitting.md has the method.

The examples are the factorisation's own stems of simulated talkers who speak at once, beside the truth.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from cmfsep.arrays import Real
from cmfsep.bases.limits import WINDOW
from cmfsep.core.dictionary import Dictionary, Source
from cmfsep.core.effort import BUDGETS, Budget
from cmfsep.core.rendering import share_out
from cmfsep.core.solver import PENALTY, Solver
from cmfsep.core.streaming import BUDGET as STREAM_BUDGET
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.universal import universal_dictionary
from cmfsep.networks.wiring import WIRING
from cmfsep.separation.corrector import BANDS, features
from cmfsep.separation.enrolment import from_audio, prepare
from cmfsep.separation.planning import ROOM_WINDOW_SECONDS
from cmfsep.system.threads import Threads
from fitting.corpus import RATE, Corpus, Voice
from fitting.descent import Schedule, descend
from fitting.examples import gather
from fitting.job import Job
from fitting.losses import disturbance, error_db, synthesised
from fitting.network import Trainable
from fitting.simulation.casting import Casting
from fitting.simulation.overlaps import Talker, talkers_at_once
from fitting.simulation.signals import excerpt, faster, gain, log_uniform, pick, pick_by_weight

CYCLES = (
    Schedule(steps=18_000, rate=3e-3, decay=0.05, cooling=0.6),
    Schedule(steps=30_000, rate=2e-3, decay=0.03, cooling=0.75, seed=1),
)
STFT = Stft(1024)
HEARD_LENGTH = 5 * RATE  # samples of a mixture that the solver is given
LENGTH = 49_152  # samples of an example in a batch, which is 3 s
EXAMPLES = 4  # in a batch
CAUSAL_EVERY = 7  # One batch in so many is of streams, and may not look ahead, as `live` cannot.

SHORTEST_VOICE_SECONDS = 11
VOICES = {"LibriSpeech": 2.0, "debian": 1.0, "speechocean762": 0.35}  # by data set
UNSAMPLED_SHARE = 0.06  # of the setups have one talker with no sample, who gets the universal dictionary.

ERROR_FLOOR = 1e-3  # of the mixture's power, under which an example has nothing more to gain
DISTURBANCE_WEIGHT = 1.5  # dB of error that are worth a point of PESQ
THREADS = Threads(1)


class Use(NamedTuple):
    """The examples of files or of streams.

    setups: how many are made. Each is two or three talkers with their samples, in one place.
    budgets: how often the solver has each. talk: how often all talkers speak, one alone, or one by one.
    room_window: how often a room gets the longer window.
    """

    name: str
    setups: int
    budgets: dict[Budget, float]
    talk: dict[str, float]
    room_window: float


FILES = Use(
    "files",
    setups=2700,
    budgets={BUDGETS["fast"]: 35, BUDGETS["normal"]: 63, BUDGETS["best"]: 2},
    talk={"at once": 86, "alone": 4, "in turn": 10},
    room_window=0.5,
)
# A stream has no diarization, so the corrector must also mend what the solver does to a talker who is alone.
STREAMS = Use(
    "streams",
    setups=700,
    budgets={STREAM_BUDGET: 1},
    talk={"at once": 40, "alone": 30, "in turn": 30},
    room_window=0,
)


def examples(use: Use, casting: Casting, corpus: Corpus, random: Generator) -> Iterator[Real]:
    """Each is (3, samples), in half precision: the first talker's stem, the others', and its truth."""
    talkers, in_room = talkers_at_once(casting, corpus, random)
    is_long = in_room and random.random() < use.room_window
    stft = Stft.lasting(ROOM_WINDOW_SECONDS if is_long else WINDOW, RATE)
    grid, budget = Grid(stft.bins, RATE / stft.size), pick_by_weight(use.budgets, random)
    sources = [_bases(talker, grid, budget) for talker in talkers]
    if random.random() < UNSAMPLED_SHARE:
        sources[1] = [universal_dictionary(grid)]
    solver = Solver(Dictionary(grid, sources, penalty=PENALTY), budget, THREADS, "cmf")
    longest = min(len(talker.speech) for talker in talkers)
    for _ in range(int(np.clip(longest / RATE / 3, 2, 4))):
        heard = np.stack([excerpt(talker.speech, HEARD_LENGTH, random) for talker in talkers])
        heard *= _levels(len(talkers), pick_by_weight(use.talk, random), random)
        heard /= np.abs(heard.sum(axis=0)).max()
        spectrum = stft.analyse(heard.sum(axis=0))
        stem = stft.synthesise(share_out(solver.fit(spectrum), spectrum)[0], heard.shape[1])
        yield np.stack([stem, heard.sum(axis=0) - stem, heard[0]]).astype(np.float16)


def _bases(talker: Talker, grid: Grid, budget: Budget) -> list[Source]:
    return prepare(from_audio(talker.sample, RATE, 1 / grid.spacing), grid, budget, THREADS, voice=True)


def _levels(talkers: int, talk: str, random: Generator) -> Real:
    """(talkers, HEARD_LENGTH). A talker is mostly about as loud as the others, and sometimes far quieter."""
    under = [random.uniform(*pick_by_weight({(0, 7): 91, (7, 22): 9}, random)) for _ in range(talkers)]
    levels = np.outer([gain(-decibels) for decibels in under], np.ones(HEARD_LENGTH, np.float32))
    if talk == "at once":
        return levels
    seconds = np.arange(HEARD_LENGTH, dtype=np.float32) / RATE
    stop = random.uniform(1, 4) if talk == "in turn" else np.inf
    next_start = stop + random.uniform(-1.5, 0.6)
    # Each fades within a tenth of a second, and not to nothing, as the microphone stays on.
    presence = np.tile(ramp(seconds - next_start, 0, 0.1), (talkers, 1))
    presence[random.integers(talkers)] = ramp(stop - seconds, 0, 0.1)
    return levels * np.maximum(presence, gain(-random.uniform(40, 60)))


class Batch(NamedTuple):
    """spectra: (EXAMPLES, 2, frames, bins). stems, truth: (EXAMPLES, 2, LENGTH)."""

    features: Tensor
    spectra: Tensor
    stems: Tensor
    truth: Tensor
    causal: bool


def batch(stock: Sequence[Real], random: Generator, *, causal: bool = False) -> Batch:
    audio = np.stack([_varied(pick(stock, random), random) for _ in range(EXAMPLES)])
    stems, truth = audio[:, :2], np.stack([audio[:, 2], audio[:, 0] + audio[:, 1] - audio[:, 2]], axis=1)
    spectra = STFT.analyse(stems)
    cells = np.stack([features(pair, {} if causal else None) for pair in spectra])
    # The level of a real recording is also set by sounds beyond these few seconds.
    cells[..., 0, :] += random.normal(-0.05, 0.15, (EXAMPLES, 1, 1, 1))
    return Batch(*map(torch.from_numpy, (cells, spectra, stems, truth)), causal)


def _varied(example: Real, random: Generator) -> Real:
    """A part of it at another speed and with another tilt, so that no example is heard twice alike."""
    speed = log_uniform(0.9, 1.1, random)
    needed = int(1.02 * speed * LENGTH)
    start = random.integers(example.shape[1] - needed)
    audio = faster(example[:, start : start + needed].T, speed).T
    audio = audio[:, 1 : LENGTH + 1] - np.float32(random.uniform(-0.5, 0.5)) * audio[:, :LENGTH]
    return audio / ((audio[0] + audio[1]).std() + np.float32(1e-9))


def corrected(network: Trainable, batch: Batch) -> Tensor:
    """(EXAMPLES, 2, LENGTH)."""
    outputs = network(batch.features, causal=batch.causal).flatten(2).unflatten(2, (-1, 2, 2))
    widths = torch.from_numpy(np.diff(BANDS.edges, append=STFT.bins))
    gains = torch.complex(*outputs.permute(3, 0, 4, 1, 2)).repeat_interleave(widths, dim=3)
    first, second = (gains * batch.spectra).unbind(1)
    moved = synthesised(second - first, STFT)
    return batch.stems + torch.stack([moved, -moved], dim=1)


def losses(network: Trainable, batch: Batch) -> dict[str, Tensor]:
    """The error is the same in both stems, as they sum to the mixture."""
    stems, truth = corrected(network, batch), batch.truth
    before, after = (error_db(each[:, 0], truth[:, 0], ERROR_FLOOR) for each in (batch.stems, stems))
    heard = disturbance(stems[:, 0], truth[:, 0], batch.stems.sum(dim=1))
    return {"error": (after - before).mean(), "disturbance": DISTURBANCE_WEIGHT * heard.mean()}


def casting_of(voices: Sequence[Voice]) -> Casting:
    """Of those who say enough for both a sample and a mixture."""
    long_enough = [voice for voice in voices if voice.seconds > SHORTEST_VOICE_SECONDS]
    return Casting(long_enough or voices, weights=VOICES)


def _stock(use: Use, voices: Sequence[Voice], role: str, job: Job) -> list[Real]:
    make = partial(examples, use, casting_of(voices), job.corpora[role])
    return gather(make, job.scaled(use.setups), job.work / f"{use.name}-{role}")


def fit(job: Job) -> str:
    network = Trainable(WIRING["corrector"], normalised=False, mirrored=True, large=True)
    voices = [*job.corpora["fit"].voices, *job.corpora["calibrate"].voices]
    of_files, of_streams = (_stock(use, voices, "fit", job) for use in (FILES, STREAMS))

    def draw(random: Generator, step: int) -> Batch:
        if step % CAUSAL_EVERY == 1:
            return batch(of_streams, random, causal=True)
        return batch(of_files, random)

    def loss(drawn: Batch, _: int) -> dict[str, Tensor]:
        return losses(network, drawn)

    for number, cycle in enumerate(CYCLES):
        checkpoint = job.work / f"corrector-{number}.pt"
        descend(network, network.hidden_weights, draw, loss, job.shortened(cycle), checkpoint)
    network.save(job.weights / "corrector.npz")

    held_out = _stock(FILES._replace(setups=40), job.corpora["test"].voices, "test", job)
    with torch.no_grad():
        batches = (batch(held_out, np.random.default_rng(number)) for number in range(job.scaled(60)))
        change = np.mean([losses(network, each)["error"].item() for each in batches])
    return f"the stems of held-out talkers gain {-change:.1f} dB more"
