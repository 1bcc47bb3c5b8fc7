"""Resegmentation: from clusters to each frame's posteriors, by a classifier and the powerset HMM in turn."""

import numpy as np

from cmfsep.arrays import Flags, Real
from cmfsep.diarization.activity import Activity
from cmfsep.diarization.classifier import Classifier, Places
from cmfsep.diarization.frames import Frames
from cmfsep.diarization.label_prior import LabelPrior
from cmfsep.diarization.spatial_features import SpatialFeatures
from cmfsep.dsp.smoothing import erode
from cmfsep.progress import Progress
from cmfsep.system.threads import Threads

WEIGHT = 0.85  # of a reliable classifier's evidence
CLIP = 10  # nats, at most, that one frame's sound counts against a state
OVERLAP = 0.1  # nats a frame against two voices: a frame unlike any in training passes for a sum too easily
LIKELY = 0.6  # nats a frame, for a talker whom the graph has there
SURE = 0.8  # the chance from which a frame is learned as a talker's alone
ROUNDS = 2
CONFUSED = 0.06  # of two talkers' frames, that the classifier gets wrong if they are the halves of one voice


class Resegmenter:
    """Learns the talkers from a sample, and then follows them through any part of the recording.

    guess: (talkers, frames), where each seems to be alone. It is refined, and kept as `solo`.
    likely: the same shape, where each seems to speak, perhaps with another.
    """

    def __init__(
        self,
        classifier: Classifier,
        frames: Frames,
        places: Places,
        guess: Flags,
        likely: Flags,
        prior: LabelPrior,
        steps: int,
        threads: Threads,
        progress: Progress,
    ) -> None:
        self.classifier, self.states, self.prior = classifier, classifier.states, prior
        self._likely = np.zeros(prior.depth.shape, bool)
        self._likely[:, places] = likely
        solo = guess
        for done in range(ROUNDS):
            self.classifier.train(solo, steps, threads)
            heard = self._heard(frames, places)
            speaking = self.states.decode(heard) @ self.states.speaking
            self.trust = prior.trust(places[frames.speech], speaking[frames.speech].T)
            posteriors = self.states.decode(heard + self._marked(places))
            alone, crowded = posteriors[:, 1 : len(solo) + 1].T, posteriors[:, len(solo) + 1 :].sum(axis=1)
            # A guess stands unless two voices are heard in it, or a rare voice would be worn away.
            solo = (guess & (crowded < 0.5)) | (erode(alone > SURE, 1) & (likely.sum(axis=0) == likely))
            progress((done + 1) / ROUNDS)
        self.solo = erode(alone > SURE, 1)
        self._scores, self._speakers = heard[:, 1 : len(solo) + 1].T, (alone > 0.5) & frames.speech

    def confuses(self, first: int, second: int) -> bool:
        """Whether single frames of these two are often taken for each other's."""
        lead = self._scores[first] - self._scores[second]
        wrong = [lead[self._speakers[first]] < 0, lead[self._speakers[second]] > 0]
        return sum(float(some.mean()) if len(some) else 1 for some in wrong) / 2 > CONFUSED

    def decode(self, frames: Frames, places: Places, spatial: SpatialFeatures | None = None) -> Activity:
        evidence = self._heard(frames, places) + self._marked(places)
        posteriors = self.states.decode(evidence)
        if spatial:
            posteriors = self.states.decode(evidence + spatial.evidence(self.states, posteriors))
        return Activity.of(self.states, posteriors)

    def _heard(self, frames: Frames, places: Places) -> Real:
        scores = self.classifier.judge(frames, places)
        scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -CLIP)
        # Neighbouring frames make the same mistakes, so the more there are, the less each frame adds.
        weight = WEIGHT * np.clip(self.classifier.reliability, 0, 1)
        return np.asarray(weight * scores - np.float32(OVERLAP) * (self.states.voices == 2))

    def _marked(self, places: Places) -> Real:
        odds = self.prior.evidence(places, self.trust) + np.float32(LIKELY) * self._likely[:, places]
        return np.asarray(odds.T @ self.states.speaking.T)
