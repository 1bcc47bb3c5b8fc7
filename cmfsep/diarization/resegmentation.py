"""Resegmentation: from clusters to each frame's posteriors, by a classifier and the powerset HMM in turn.

A state's log-likelihood in a frame adds up the speech detector's, the classifier's, the clusters', the
labels' and, with several microphones, that of position.
"""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Flags, Real
from cmfsep.audio.recording import Recording
from cmfsep.diarization.activity import Activity
from cmfsep.diarization.classifier import Classifier
from cmfsep.diarization.excerpt import Excerpt
from cmfsep.diarization.frames import FRAME_RATE, Chunk, Frames, Places, map_chunks
from cmfsep.diarization.label_prior import LabelPrior
from cmfsep.diarization.spatial_features import SpatialFeatures, spatial_spectra
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.smoothing import blur, erode
from cmfsep.progress import Progress
from cmfsep.system.threads import Threads

WEIGHT = 0.85  # of a reliable classifier's evidence
CLIP = 10  # nats, at most, that one frame's sound counts against a state
SPEECH = 0.45  # the weight of the speech detector's log-odds
QUIET = 0.45  # and of the classifier's, for silence
VOUCHED = 0.3, 0.8  # the detector's mean nearby, between which the classifier may speak against silence
CROWD = 0.3  # and of the detector's for a second voice
OVERLAP = 0.2  # nats a frame against two voices: a frame unlike any in training passes for a sum too easily
LIKELY = 0.6  # nats a frame, for a talker whose cluster is there
SCARCE, SOLOS = 0.6, (25, 5)  # nats more for both, as the least talker's seconds alone fall from 25 to 5
SURE = 0.8  # the posterior from which a frame is learned as a talker's alone
ROUNDS = 2


class Resegmenter:
    """voices: `Scan.voices`. likely: (talkers, frames), where the clusters have each."""

    def __init__(
        self, classifier: Classifier, voices: NDArray[np.float16], likely: Flags, prior: LabelPrior
    ) -> None:
        self.classifier, self.hmm, self.prior = classifier, classifier.states, prior
        self._voices, self._likely = voices, likely

    def learn(
        self, excerpt: Excerpt, guess: Flags, steps: int, threads: Threads, progress: Progress
    ) -> Flags:
        """guess: (talkers, the excerpt's frames), where each seems to be alone. Returns that, refined."""
        solo, places, speech = guess, excerpt.places, excerpt.speech
        likely = self._likely[:, places]
        least = (guess.sum(axis=1) + self.classifier.examples).min() / FRAME_RATE
        self._caution = SCARCE * float(ramp(least, *SOLOS))
        for done in range(ROUNDS):
            self.classifier.train(solo, steps // (1 + done), threads)
            heard = self._heard(excerpt.frames, places)
            speaking = self.hmm.decode(heard) @ self.hmm.speaking
            self.trust = self.prior.trust(places[speech], speaking[speech].T)
            posteriors = self.hmm.decode(heard + self._hinted(places))
            alone, crowded = posteriors[:, 1 : len(solo) + 1].T, posteriors[:, len(solo) + 1 :].sum(axis=1)
            # A guess stands unless two voices are heard in it, or a rare voice would be worn away.
            solo = (guess & (crowded < 0.5)) | (erode(alone > SURE, 1) & (likely.sum(axis=0) == likely))
            progress((done + 1) / ROUNDS)
        return erode(alone > SURE, 1)

    def decode(self, downmix: Recording, threads: Threads, progress: Progress) -> Activity:
        return Activity.join(list(map_chunks(self._decode, downmix, threads, progress)))

    def _decode(self, chunk: Chunk) -> Activity:
        frames = Frames.of(chunk.audio[:, 0])
        places = np.minimum(chunk.first + np.arange(len(frames)), len(self._voices) - 1)
        evidence = self._heard(frames, places) + self._hinted(places)
        posteriors = self.hmm.decode(evidence)
        if chunk.audio.shape[1] > 1:
            evidence += SpatialFeatures.of(spatial_spectra(chunk.audio)).evidence(self.hmm, posteriors)
            posteriors = self.hmm.decode(evidence)
        return Activity.of(self.hmm, posteriors).part(chunk.own)

    def _heard(self, frames: Frames, places: Places) -> Real:
        scores = self.classifier.judge(frames, places)
        scores = (scores - scores[:, 1:].max(axis=1, keepdims=True)).clip(-CLIP, CLIP)
        # Neighbouring frames make the same mistakes, so the more there are, the less each frame adds.
        scores *= WEIGHT * np.clip(self.classifier.reliability, 0, 1)
        none, one, more = self._voices[places].astype(np.float32).clip(0).T + np.float32(2e-3)
        # The classifier's silence is the room's. It takes any other sound for a talker.
        heard = np.where(scores[:, 0] < 0, ramp(blur(one + more, 12), *VOUCHED), 1)
        scores[:, 0] = QUIET * heard * scores[:, 0] + SPEECH * np.log(none / (one + more))
        second = CROWD * np.log(3 * more / one) - OVERLAP - self._caution
        return np.asarray(scores + second[:, None] * (self.hmm.voices == 2), np.float32)

    def _hinted(self, places: Places) -> Real:
        odds = np.float32(LIKELY + self._caution) * self._likely[:, places]
        odds += self.prior.evidence(places, self.trust)
        return np.asarray(odds.T @ self.hmm.speaking.T)
