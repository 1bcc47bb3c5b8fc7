"""Fit the speaker embeddings: python fitting/speakers.py CORPUS. docs/fitting.md has the method.

One half of an embedding learns to name a talker through any channel, by additive-margin softmax. The other
learns to pair stretches of one talker within one recording, where the channel is evidence too.
"""

import sys

import corpus
import numpy as np
import simulation as sim
import torch
import training
from corpus import RATE
from scipy.signal import oaconvolve
from torch.nn import functional

from cmfsep.diarization.embedding import VOICE
from cmfsep.diarization.frames import LOUD

SEED = 0
SPEEDS = np.array([0.8, 0.86, 0.93, 1, 1.08, 1.16, 1.25])  # each makes another talker
RECORDINGS, TALKERS, FRAMES = 26_000, 8, 56  # each talker says two stretches of so many frames
RESTLESS = 16_000  # of those recordings, in which talkers move much from one stretch to the next
LEAD = 4096  # samples before a stretch, whose echo reaches into it
SIZES, DELAYS = [110, 192, 192, 192, 384, 192], [1, 1, 3, 0, 0]
STEPS, BATCH = 12_000, 12  # recordings
# How often a source's talkers are drawn. Lists of words and a game's many roles count for less.
WEIGHTS = {"read": 4, "asterisk": 2, "festvox": 2, "fillets": 1.5, "klettres": 0.5, "flight": 0.5}
ROLES = 5  # of a game's other roles, the most alike, that may be the same actor


def source(name):
    return name.split("/")[0].split("-")[0]


def cast(random):
    """Talkers and their speeds. Mostly of like pitch, and often from one source."""
    chances = np.repeat(CHANCES[:, None], len(SPEEDS), axis=1)
    first = random.choice(len(NAMES), p=CHANCES / CHANCES.sum())
    if random.random() < 0.7:
        chances *= 1e-3 + np.exp(-0.5 * (np.log(PITCHES[:, None] * SPEEDS / PITCHES[first]) / 0.12) ** 2)
    if random.random() < 0.5:
        chances[source(NAMES[first]) == SOURCES] *= 8
    talkers = random.choice(len(NAMES), TALKERS, replace=False, p=chances.sum(axis=1) / chances.sum())
    return [
        (talker, random.choice(len(SPEEDS), p=chances[talker] / chances[talker].sum())) for talker in talkers
    ]


def recording(number):
    """Features, (talkers, 2, FRAMES, inputs), and classes."""
    random, length = np.random.default_rng([SEED, number]), LEAD + (FRAMES - 1) * 512
    line, shared = sim.equaliser(random, band=sim.any_band(random)), random.random() < 0.65
    echo = random.uniform(0.15, 0.8) if random.random() < 0.6 else None
    direct, clear = random.uniform(-2, 14), random.uniform(8, 45)
    moves, wobble = (0.6, 3) if number < RESTLESS else (0.3, 0.8)
    noise, stretches, classes = sim.steady_noise(2 * length, random), [], []
    for talker, speed in cast(random):
        own = (
            oaconvolve(line, sim.equaliser(random, 1.5)) if shared else sim.Channel.draw(random, 0.2).response
        )
        seat = direct + random.uniform(-3, 3)
        for turn in range(2):
            audio = sim.utter(CLIPS[NAMES[talker]], 2 * length, random)[random.integers(length // 4) :]
            if random.random() < 0.3:
                audio = sim.in_register(audio, random.uniform(0.87, 1.32))
            audio = sim.unit(sim.faster(audio, SPEEDS[speed] * random.uniform(0.985, 1.015)))
            audio = np.resize(audio, length)
            if echo and (not turn or random.random() < moves):  # they have moved
                room = sim.room(random, echo, seat + random.uniform(-2, 2))
            response = oaconvolve(own, sim.equaliser(random, random.uniform(0, wobble)))
            audio = sim.unit(sim.through(audio, oaconvolve(response, room) if echo else response))
            audio += 10 ** (-(clear + random.uniform(-6, 6)) / 20) * sim.excerpt(noise, length, random)
            if random.random() < 0.1:
                other = sim.excerpt(sim.pick(SOUNDS, random), length, random)
                audio += 10 ** (-random.uniform(8, 25) / 20) * sim.through(sim.unit(other), line)
            stretches.append(training.features(sim.coded(audio, random)[LEAD:]))
        classes.append(talker * len(SPEEDS) + speed)
    return np.reshape(stretches, (TALKERS, 2, FRAMES, -1)), np.array(classes)


def whitening(stretches):
    """Against what varies within a stretch, which is mostly what is said. What is left is the channel."""
    means = stretches.unflatten(1, (-1, 8)).mean(2)
    variances, axes = torch.linalg.eigh(means.diff(dim=1).flatten(0, 1).T.cov())
    return axes * (variances + 1e-3) ** -0.5 @ axes.T


def fit(features, classes):
    network = training.Tdnn(SIZES, DELAYS)
    centres = torch.nn.Parameter(0.1 * torch.randn(len(NAMES) * len(SPEEDS), VOICE))
    white = whitening(features[:500].flatten(0, 2).float())
    skip = torch.nn.Parameter(torch.eye(SIZES[0], SIZES[-1] - VOICE))
    games = np.repeat(np.where(np.isin(SOURCES, ["flight", "drascula"]), SOURCES, NAMES), len(SPEEDS))
    one_game = torch.from_numpy(games[:, None] == games)

    def loss(done):
        still = torch.randint(RESTLESS, len(features), (BATCH // 3,))
        batch = torch.cat([still, torch.randint(len(features), (BATCH - len(still),))])
        frames = int(torch.randint(2, 7, ())) * 8
        first = int(torch.randint(FRAMES - frames + 1, ()))
        x = features[batch, :, :, first : first + frames].flatten(0, 2).bfloat16()
        truth = classes[batch].flatten().repeat_interleave(2)
        with torch.autocast("cpu", torch.bfloat16):
            hidden = network.hidden(x)
        loud = (x[..., -1:] > LOUD) + 1e-3
        hidden, x = ((loud.bfloat16() * y).sum(1).float() / loud.sum(1) for y in (hidden, x))
        outputs = network.linears[-1](hidden)
        voice, session = functional.normalize(outputs[:, :VOICE]), outputs[:, VOICE:] + x @ white @ skip
        directions, true = functional.normalize(centres), functional.one_hot(truth, len(centres))
        kin = torch.where(one_game[truth], directions[truth] @ directions.T, -1).detach()
        doubles = (kin >= kin.topk(ROLES + 1).values[:, -1:]) & (true == 0) & (done > 0.1)
        logits = 24 * (voice @ directions.T - 0.2 * min(4 * done, 1) * true)
        naming = functional.cross_entropy(logits.masked_fill(doubles, -100), truth)

        session, partners = session.unflatten(0, (BATCH, -1)), (torch.arange(2 * TALKERS) ^ 1).repeat(BATCH)
        session = functional.normalize(session - session.mean(1, keepdim=True), dim=2)
        likeness = (session @ session.mT - 9 * torch.eye(2 * TALKERS)).flatten(0, 1)
        pairing = functional.cross_entropy(
            10 * (likeness - 0.1 * functional.one_hot(partners, 2 * TALKERS)), partners
        )
        return torch.stack([naming, 2 * pairing])

    training.descend([*network.parameters(), centres, skip], loss, STEPS, 3e-3, 0.1)
    network.save("speakers", skip=(white @ skip).detach().half().numpy())


if __name__ == "__main__":
    data = corpus.load(sys.argv[1])
    CLIPS, _ = corpus.split(data.talkers)
    NAMES, SOUNDS = list(CLIPS), data.sounds["noises"] + data.sounds["music"]
    SOURCES, PITCHES = np.array([*map(source, NAMES)]), np.array([*map(sim.median_pitch, CLIPS.values())])
    seconds = np.array([sum(map(len, clips)) / RATE for clips in CLIPS.values()])
    CHANCES = np.array([WEIGHTS.get(name, 1) for name in SOURCES]) * np.sqrt(np.minimum(seconds, 120))
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    fit(*training.gather(recording, range(RECORDINGS)))
