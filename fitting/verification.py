"""Fit the score of "different people": python fitting/verification.py CORPUS. docs/fitting.md has the method.

Its examples are the clusters that cmfsep itself proposes, in conversations of talkers whom the speaker
network has never heard, and samples of those talkers through other channels.
"""

import sys
from itertools import combinations
from multiprocessing import Pool

import corpus
import numpy as np
import simulation as sim
import torch
import training
from corpus import RATE
from scipy.signal import butter, firwin2, oaconvolve, sosfilt, welch

from cmfsep.audio.recording import ArrayRecording
from cmfsep.diarization.clustering import Space
from cmfsep.diarization.embedding import scan
from cmfsep.diarization.enrolled import Sample
from cmfsep.diarization.excerpt import Excerpt
from cmfsep.diarization.frames import Frames
from cmfsep.diarization.verification import statistics
from cmfsep.system.threads import Threads

SEED = 0
SCENES, STEPS, HIDDEN = 900, 3000, 12


def cast(random):
    """Talkers and their speeds, mostly of like pitch."""
    count, names = random.choice([1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 5, 7]), list(CLIPS)
    chances = np.array([4.0 if name.startswith("read/") else 1 for name in names])
    pitch = PITCHES[random.choice(names, p=chances / chances.sum())]
    if random.random() < 0.7:
        chances *= [0.02 + np.exp(-0.5 * (np.log(PITCHES[name] / pitch) / 0.2) ** 2) for name in names]
    chosen = random.choice(names, count, replace=False, p=chances / chances.sum())
    return [
        (name, np.clip(pitch / PITCHES[name], 0.93, 1.07) * random.uniform(0.97, 1.03)) for name in chosen
    ]


def turns_of(clips, speed, heard, random):
    """Yield a talker's turns as the recording has them. They change their register, and now and then move."""
    restless, typical, response = random.random() ** 2, random.uniform(1, 5), heard()
    while clips:
        seconds, parts = random.exponential(typical) + 0.3, []
        while clips and sum(map(len, parts)) < seconds * RATE:
            parts += [clips.pop(0), np.zeros(int(random.exponential(0.3) * RATE), np.float32)]
        turn = np.concatenate(parts[:-1])[: int(1.3 * seconds * RATE)]
        if random.random() < 0.4 * restless:
            turn = sim.in_register(turn, np.exp(random.normal(0.05, 0.12)))
        if random.random() < 0.25 * restless:
            response = heard()
        turn = sim.through(sim.unit(sim.faster(turn, speed)), response)
        yield sim.through(turn, sim.equaliser(random, 1.5 * restless)) * 10 ** random.normal(0, 0.13)


def levelled(clips, like, amount):
    """A filter that takes so much of a talker's own microphone off them, and gives them another's."""
    own, wanted = (welch(np.concatenate(each)[: 30 * RATE], nperseg=128)[1] for each in (clips, like))
    return firwin2(
        129,
        np.linspace(0, 1, 65),
        ((wanted + 1e-5 * wanted.max()) / (own + 1e-5 * own.max())) ** (amount / 2),
    )


def conversation(talkers, random):
    """The recording, and who speaks in each of its samples."""
    line, shared = sim.equaliser(random, band=sim.any_band(random)), random.random() < 0.65
    echo = random.uniform(0.15, 0.7) if random.random() < 0.65 else None

    def channel(clips):
        own, direct = line if shared else sim.Channel.draw(random, 0.1).response, random.uniform(0, 14)
        if shared:
            own = oaconvolve(own, levelled(clips, talkers[0][0], random.uniform(0.3, 0.9)))
        return lambda: sim.unit(oaconvolve(own, sim.room(random, echo, direct)) if echo else own)

    voices = [turns_of(list(clips), speed, channel(clips), random) for clips, speed in talkers]
    length = int(np.exp(random.uniform(2.5, 4.6)) * len(talkers) ** 0.7 * RATE)
    audio, speaking = np.zeros(length, np.float32), np.zeros((len(talkers), length), bool)
    at, who, keen = 0, 0, random.dirichlet(np.full(len(talkers), 2))
    levels = 10 ** random.normal(0, 0.15, len(talkers))
    while at < length and (turn := next(voices[who], None)) is not None:
        audio[at : at + len(turn)] += (
            levels[who] * turn[: length - at] / np.abs(turn).max() * random.uniform(4, 8)
        )
        speaking[who, at : at + len(turn)] = True
        at += max(len(turn) + int(random.normal(0.25, 0.5) * RATE), len(turn) // 2)
        chances = keen * np.where(np.arange(len(keen)) == who, 0.2, 1)
        who = random.choice(len(keen), p=chances / chances.sum())
    audio = audio[:at]
    audio += sim.steady_noise(len(audio), random) * 10 ** (
        -random.uniform(2 if random.random() < 0.3 else 12, 45) / 20
    )
    if random.random() < 0.3:
        sounds = [sim.pick(DATA.sounds[kind], random) for kind in ("calls", "effects", "noises")]
        audio += sim.scattered(sounds, len(audio), random, gap=8) * 10 ** (-random.uniform(8, 25) / 20)
    if random.random() < 0.15:  # a line with steep edges
        band = random.uniform(200, 400), random.uniform(2500, 3800)
        audio = sosfilt(butter(12, band, "band", fs=RATE, output="sos"), audio).astype(np.float32)
    return audio, speaking[:, ::512]


def examples(number):
    """Statistics, whether they are of different people, and a weight."""
    random, rows = np.random.default_rng([SEED, number]), []
    talkers = cast(random)
    starts = [random.integers(len(CLIPS[name])) for name, _ in talkers]
    clips = [
        CLIPS[name][start:] + CLIPS[name][:start] for (name, _), start in zip(talkers, starts, strict=True)
    ]
    audio, speaking = conversation(
        [(own, speed) for own, (_, speed) in zip(clips, talkers, strict=True)], random
    )
    frames, scanned = Frames.of(audio), scan(ArrayRecording(audio, RATE, ""), Threads())
    segments = scanned.segments
    excerpt = Excerpt(audio, frames, np.arange(len(frames)), frames.loud & (scanned.voices[:, 0] < 0.5))
    if len(segments) < 4:
        return []
    heard = np.array([speaking[:, start:stop].sum(axis=1) for start, stop in segments.spans])
    space, owners = (
        Space(segments, np.zeros((len(segments), 0), np.float32)),
        np.zeros(len(segments), np.intp),
    )
    for count in range(2, len(talkers) + 3):
        found = {
            round(p.fit, 1): p for g in space.guesses(owners, count) if (p := space.refine(g, count)).whole
        }
        for rank, fit in reversed(list(enumerate(sorted(found, reverse=True)[:3]))):
            owners = found[fit].owners
            who = [heard[owners == n].sum(axis=0).argmax() for n in range(count)]
            rows += [
                (
                    statistics(segments[owners == a], segments[owners == b], None),
                    who[a] != who[b],
                    1 / count / (1 + rank),
                )
                for a, b in combinations(range(count), 2)
            ]
    # A sample of the first talker, and one of somebody like them, against each talker who is there.
    for own, speed, truth in (
        (clips[0], talkers[0][1], 0),
        *[(CLIPS[n], s, -1) for n, s in cast(random)[:1] if n not in dict(talkers)],
    ):
        sample = sim.utter(
            own[::-1], int(np.exp(random.uniform(1.3, 3.6)) * RATE), random, start=0, pause=0.3
        )
        sample = sim.faster(sample, speed)
        sample = sim.Channel.draw(random)(sample) if random.random() < 0.6 else sample
        if len((sample := Sample.of(sample, RATE, Threads())).segments):
            enrolled, channel = sample.as_in(excerpt)
            for talker in np.unique(whose := heard.argmax(axis=1)):
                same = talker == truth
                rows.append(
                    (statistics(enrolled, segments[whose == talker], channel), not same, 1 if same else 0.35)
                )
    return rows


def fit(rows):
    x, truth, weights = (
        torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*rows, strict=True)
    )
    network = training.Tdnn([x.shape[1], HIDDEN, 1], [0, 0])

    def loss(_):
        batch = torch.multinomial(weights, 1024, replacement=True)
        odds = network.linears[-1](network.hidden(x[batch][None])).flatten()
        return torch.nn.functional.binary_cross_entropy_with_logits(odds, 0.002 + 0.996 * truth[batch])[None]

    training.descend(network.parameters(), loss, STEPS, 1e-2, 0.3)
    network.save("verification")


if __name__ == "__main__":
    DATA = corpus.load(sys.argv[1])
    CLIPS = corpus.split(DATA.talkers)[1] | corpus.read_talkers(f"{sys.argv[1]}/calibration")
    PITCHES = {name: sim.median_pitch(clips) for name, clips in CLIPS.items()}
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    with Pool() as pool:
        fit([row for rows in pool.map(examples, range(SCENES), 4) for row in rows])
