"""Who speaks in a frame, learned from sums of the frames in which each talker is alone.

A network remembers its training frames, so one that was given to the wrong talker would confirm itself.
There are two networks therefore. They train on alternate stretches, and each judges the other's.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from cmfsep.arrays import Flags, Real, power
from cmfsep.diarization.calibration import Trial, calibrate, softmax
from cmfsep.diarization.excerpt import Excerpt
from cmfsep.diarization.frames import Frames, Places
from cmfsep.diarization.perceptron import Perceptron
from cmfsep.diarization.powerset import PowersetHmm
from cmfsep.dsp.whitening import whitening
from cmfsep.system.threads import Threads, stop_if_abandoned

# This many frames go to one network before the next go to the other.
FOLD_FRAMES = 40
HIDDEN_SIZES = [128, 64]
BATCH_SIZE = 256
LEARNING_RATE = 3e-3
# Each batch is used a second time after this many steps.
REUSE_STEPS = 20
# Each frame of a training sum gets a random gain of up to this much either way.
GAIN_DB = 5
# Noise of this deviation is added to the training features, whose own deviation is one.
FEATURE_NOISE = 0.5
# These shares of the training sums hold no voice, one voice and two voices.
VOICE_COUNT_SHARES = (0.05, 0.45, 0.5)
CALIBRATION_BATCHES = 4
# If a talker has fewer frames than this in a network's training fold, it trains on all of their frames.
MIN_TALKER_FRAMES = 8


class Classifier:
    """Learns the talkers of these frames. `solo` is (talkers, frames), and needs a true flag somewhere."""

    def __init__(self, excerpt: Excerpt, solo: Flags) -> None:
        states = PowersetHmm(len(solo))
        frames = excerpt.frames
        quiet = excerpt.pauses
        self.folds = _folds(excerpt.places)
        self.states = states
        self.frames = frames
        self._pauses = np.flatnonzero(quiet)
        self._floor = _spectra(frames[quiet]).mean(axis=0) + 1e-7 * frames.bands.mean() + 1e-25
        logs = self._logs(frames[solo.any(axis=0)])
        self._centre = logs.mean(axis=0)
        # Whitened in full, the faintest directions would count as much as the voices do.
        self._whitening = whitening(logs, ridge=0.02, strength=0.5)
        # A state's score sums its talkers' and its number of voices', so pairs share what they learn.
        self._scoring = np.hstack([states.speaking, np.eye(3, dtype=np.float32)[states.voices]])
        self._randoms = [np.random.default_rng(fold) for fold in (0, 1)]
        sizes = [len(self._centre), *HIDDEN_SIZES, self._scoring.shape[1]]
        self._networks = [Perceptron(sizes, random) for random in self._randoms]
        self.reliability = np.float32(0)
        self._biases = np.zeros(len(self._scoring), np.float32)

    def train(self, solo: Flags, steps: int, threads: Threads) -> None:
        """Train and calibrate. `reliability` is then about one, or less if the networks are overconfident."""

        def train_one(fold: int) -> Trial:
            pools = []
            for own in solo:
                training = own & (self.folds != fold)
                if training.sum() < MIN_TALKER_FRAMES:
                    training = own
                pools.append(np.flatnonzero(training))
            self._train(fold, [*pools, self._pauses], steps)
            return self._trial(fold, solo)

        self.reliability, self._biases = calibrate(threads.map(train_one, [0, 1]), self._scoring)

    def judge(self, frames: Frames, places: Places) -> Real:
        """(frames, states): each state's log-likelihood, but for a constant in each frame."""
        scores = np.empty((len(frames), len(self._scoring)), np.float32)
        folds = _folds(places)
        for fold, network in enumerate(self._networks):
            features = self._features(frames[folds == fold])
            scores[folds == fold] = network.forward(features)[-1] @ self._scoring.T
        return np.asarray(self.reliability * scores + self._biases)

    def _train(self, fold: int, pools: Sequence[Places], steps: int) -> None:
        network = self._networks[fold]
        random = self._randoms[fold]
        prior, fresh = self._synthetic_batches(pools, -(-steps // 2), random)
        # Making a batch is half of the work, so each comes a second time, with other noise.
        batches = _each_twice(fresh)
        noise = FEATURE_NOISE * random.standard_normal((8 * BATCH_SIZE, len(self._centre)), np.float32)
        for step, (truth, features) in enumerate(islice(batches, steps)):
            stop_if_abandoned()
            first = random.integers(7 * BATCH_SIZE)
            activations = network.forward(features + noise[first : first + BATCH_SIZE])
            slope = softmax(activations[-1] @ self._scoring.T + prior)
            slope[np.arange(BATCH_SIZE), truth] -= 1
            gradient = network.gradient(activations, slope @ self._scoring / np.float32(BATCH_SIZE))
            network.learn(gradient, LEARNING_RATE * min(1, 2 - 2 * step / steps))

    def _trial(self, fold: int, solo: Flags) -> Trial:
        """One network's scores for sums of the frames that it is to judge."""
        pools = [np.flatnonzero(own & (self.folds == fold)) for own in solo]
        prior, batches = self._synthetic_batches(
            [*pools, self._pauses], CALIBRATION_BATCHES, self._randoms[fold]
        )
        truths, features = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
        return Trial(self._networks[fold].forward(features)[-1] @ self._scoring.T, prior, truths)

    def _synthetic_batches(
        self, pools: Sequence[Places], count: int, random: np.random.Generator
    ) -> tuple[Real, Iterator[tuple[Places, Real]]]:
        """Each state's log prior, and `count` batches of drawn states with the features of a sum in each.

        pools: the frames to draw from for each talker, and last those of the pauses.
        """
        states = self.states
        sizes = np.array([len(pool) for pool in pools])
        pooled = np.concatenate(pools)
        chances = np.array(VOICE_COUNT_SHARES)[states.voices] / np.bincount(states.voices)[states.voices]
        chances[(sizes[states.members] == 0).any(axis=1)] = 0
        truths = random.choice(len(chances), (count, BATCH_SIZE), p=chances / chances.sum())
        # A single voice is summed with a pause, or the room's noise, doubled, would give two voices away.
        who = states.members[truths].swapaxes(1, 2)
        pool_starts = sizes.cumsum() - sizes
        picks = pooled[pool_starts[who] + (random.random(who.shape) * sizes[who]).astype(np.intp)]
        gains = 10 ** (random.uniform(-GAIN_DB, GAIN_DB, (*who.shape, 1)).astype(np.float32) / 20)

        def features(pick: Places, gain: Real) -> Real:
            parts = self.frames[pick]
            return self._features(Frames((gain * parts.low).sum(axis=0), (gain**2 * parts.high).sum(axis=0)))

        prior = np.log(chances + 1e-3 / len(chances), dtype=np.float32)
        return prior, zip(truths, map(features, picks, gains), strict=True)

    def _logs(self, frames: Frames) -> Real:
        spectra = _spectra(frames) + self._floor
        spectra += 1e-4 * frames.bands.mean(axis=1, keepdims=True)
        return np.asarray(np.log(spectra, out=spectra))

    def _features(self, frames: Frames) -> Real:
        return np.asarray((self._logs(frames) - self._centre) @ self._whitening)


def _each_twice(batches: Iterator[tuple[Places, Real]]) -> Iterator[tuple[Places, Real]]:
    while True:
        group = list(islice(batches, REUSE_STEPS))
        if not group:
            return
        yield from group
        yield from group


def _spectra(frames: Frames) -> Real:
    """The low harmonics one by one, and the whole spectrum in bands."""
    return np.hstack([power(frames.low), frames.bands])


def _folds(places: Places) -> Places:
    return places // FOLD_FRAMES % 2
