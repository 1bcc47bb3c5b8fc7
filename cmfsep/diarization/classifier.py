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
from cmfsep.diarization.frames import Frames, Places, whitening
from cmfsep.diarization.perceptron import Perceptron
from cmfsep.diarization.powerset import PowersetHmm
from cmfsep.system.threads import Threads, stop_if_abandoned

STRETCH = 40  # frames that go to one network before the next go to the other
HIDDEN = [128, 64]
BATCH, LEARNING_RATE = 256, 3e-3
REUSE = 20  # steps after which a batch comes again
GAIN_DB = 5  # either way, on each frame of a sum
NOISE = 0.5  # on the features, whose deviation is one
VOICES = (0.05, 0.45, 0.5)  # the shares of training sums that hold no voice, one and two
TRIALS = 4  # batches on which each network is calibrated
LEAST = 8  # frames of a talker that a network needs


class Classifier:
    """Learns the talkers of these frames. `solo` is (talkers, frames), and needs a true flag somewhere.

    variants: the same frames at other pitches, each with the frame that it comes from.
    examples: each talker's speech from elsewhere, if there is any.
    """

    def __init__(
        self,
        excerpt: Excerpt,
        variants: Sequence[tuple[Frames, Places]],
        solo: Flags,
        examples: Sequence[Frames | None],
    ) -> None:
        states, frames, places, quiet = PowersetHmm(len(solo)), excerpt.frames, excerpt.places, excerpt.pauses
        usual = float(np.median(frames.level[solo.any(axis=0)]))
        self.folds, self.states = _folds(places), states
        self._origins = np.concatenate([np.arange(len(frames)), *(origins for _, origins in variants)])
        known = [
            frames,
            *(some for some, _ in variants),
            *(_as_loud(x, usual) if x else frames[:0] for x in examples),
        ]
        self.frames = Frames(
            np.vstack([some.low for some in known]), np.vstack([some.high for some in known])
        )
        self._examples = np.split(np.arange(len(self.frames)), np.cumsum([len(some) for some in known]))[
            1 + len(variants) : -1
        ]
        self.examples = np.array([len(some) for some in self._examples])  # frames of each talker
        self._pauses = np.flatnonzero(quiet)
        self._floor = _spectra(frames[quiet]).mean(axis=0) + 1e-7 * frames.bands.mean() + 1e-25
        logs = self._logs(frames[solo.any(axis=0)])
        self._centre, self._whitening = logs.mean(axis=0), whitening(logs, 0.02)
        # A state's score sums its talkers' and its number of voices', so pairs share what they learn.
        self._scoring = np.hstack([states.speaking, np.eye(3, dtype=np.float32)[states.voices]])
        self._randoms = [np.random.default_rng(fold) for fold in (0, 1)]
        sizes = [len(self._centre), *HIDDEN, self._scoring.shape[1]]
        self._networks = [Perceptron(sizes, random) for random in self._randoms]
        self.reliability, self._biases = np.float32(0), np.zeros(len(self._scoring), np.float32)

    def train(self, solo: Flags, steps: int, threads: Threads) -> None:
        """Then `reliability` is about one if the networks are as right as they are sure, and less if not."""

        def train_one(fold: int) -> Trial:
            pools = []
            for own, example in zip(solo, self._examples, strict=True):
                apart = own & (self.folds != fold)
                pools.append(
                    np.concatenate(
                        [np.flatnonzero((apart if apart.sum() >= LEAST else own)[self._origins]), example]
                    )
                )
            self._train(fold, [*pools, self._pauses], steps)
            return self._trial(fold, solo)

        self.reliability, self._biases = calibrate(threads.map(train_one, [0, 1]), self._scoring)

    def judge(self, frames: Frames, places: Places) -> Real:
        """(frames, states): each state's log-likelihood, but for a constant in each frame."""
        scores, folds = np.empty((len(frames), len(self._scoring)), np.float32), _folds(places)
        for fold, network in enumerate(self._networks):
            scores[folds == fold] = (
                network.forward(self._features(frames[folds == fold]))[-1] @ self._scoring.T
            )
        return np.asarray(self.reliability * scores + self._biases)

    def _train(self, fold: int, pools: Sequence[Places], steps: int) -> None:
        network, random = self._networks[fold], self._randoms[fold]
        prior, fresh = self._sums(pools, -(-steps // 2), random)
        # Making a batch is half of the work, so each comes a second time, with other noise.
        batches = (batch for some in iter(lambda: [*islice(fresh, REUSE)], []) for batch in some * 2)
        noise = NOISE * random.standard_normal((8 * BATCH, len(self._centre)), np.float32)
        for step, (truth, features) in enumerate(islice(batches, steps)):
            stop_if_abandoned()
            levels = network.forward(features + noise[random.integers(7 * BATCH) :][:BATCH])
            slope = softmax(levels[-1] @ self._scoring.T + prior)
            slope[np.arange(BATCH), truth] -= 1
            gradient = network.gradient(levels, slope @ self._scoring / np.float32(BATCH))
            network.learn(gradient, LEARNING_RATE * min(1, 2 - 2 * step / steps))

    def _trial(self, fold: int, solo: Flags) -> Trial:
        """One network's scores for sums of the frames that it is to judge."""
        pools = [np.flatnonzero(own & (self.folds == fold)) for own in solo]
        prior, batches = self._sums([*pools, self._pauses], TRIALS, self._randoms[fold])
        truths, features = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
        return Trial(self._networks[fold].forward(features)[-1] @ self._scoring.T, prior, truths)

    def _sums(
        self, pools: Sequence[Places], count: int, random: np.random.Generator
    ) -> tuple[Real, Iterator[tuple[Places, Real]]]:
        """The log of each state's chance, and so many batches of states and of features of sums in them."""
        states = self.states
        sizes, pooled = np.array([len(pool) for pool in pools]), np.concatenate(pools)
        posteriors = np.array(VOICES)[states.voices] / np.bincount(states.voices)[states.voices]
        posteriors *= (sizes[states.members] > 0).all(axis=1)
        # A lone voice is summed with a pause, or the room's noise, doubled, would give two voices away.
        truths = random.choice(len(posteriors), (count, BATCH), p=posteriors / posteriors.sum())
        who = states.members[truths].swapaxes(1, 2)
        picks = pooled[
            (sizes.cumsum() - sizes)[who] + (random.random(who.shape) * sizes[who]).astype(np.intp)
        ]
        gains = 10 ** (random.uniform(-GAIN_DB, GAIN_DB, (*who.shape, 1)).astype(np.float32) / 20)

        def features(pick: Places, gain: Real) -> Real:
            parts = self.frames[pick]
            return self._features(Frames((gain * parts.low).sum(axis=0), (gain**2 * parts.high).sum(axis=0)))

        prior = np.log(posteriors + 1e-3 / len(posteriors), dtype=np.float32)
        return prior, zip(truths, map(features, picks, gains), strict=True)

    def _logs(self, frames: Frames) -> Real:
        spectra = _spectra(frames) + self._floor
        spectra += 1e-4 * frames.bands.mean(axis=1, keepdims=True)
        return np.asarray(np.log(spectra, out=spectra))

    def _features(self, frames: Frames) -> Real:
        return np.asarray((self._logs(frames) - self._centre) @ self._whitening)


def _as_loud(frames: Frames, level: float) -> Frames:
    gain = np.float32(10 ** ((level - np.median(frames.level)) / 20))
    return Frames(gain * frames.low, gain**2 * frames.high)


def _spectra(frames: Frames) -> Real:
    """The low harmonics one by one, and the whole spectrum in bands."""
    return np.hstack([power(frames.low), frames.bands])


def _folds(places: Places) -> Places:
    return places // STRETCH % 2
