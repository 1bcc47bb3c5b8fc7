"""Resegmentation: from clusters to each frame's posteriors, by a classifier and the powerset HMM in turn.

A state's log-likelihood in a frame adds up the speech detector's, the classifier's, the clusters', the
labels' and, with several microphones, that of position.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cmfsep.arrays import Flags, Real
from cmfsep.audio.recording import Recording
from cmfsep.diarization.activity import POSSIBLE_OVERLAP, Activity
from cmfsep.diarization.classifier import Classifier
from cmfsep.diarization.detection import Voices
from cmfsep.diarization.excerpt import Excerpt
from cmfsep.diarization.frames import FRAME_RATE, Chunk, Frames, Places, map_chunks
from cmfsep.diarization.label_prior import LabelPrior
from cmfsep.diarization.powerset import PowersetHmm
from cmfsep.diarization.spatial_features import SpatialFeatures, spatial_spectra
from cmfsep.diarization.talkers import Talkers
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.smoothing import blur, dilate, erode
from cmfsep.progress import Progress
from cmfsep.system.threads import Threads

# fitting/tuning.py sets the next eight, on simulated conversations.
# A reliable classifier's log-likelihoods have this weight, and those for silence are multiplied by the next.
CLASSIFIER_WEIGHT = 0.85
SILENCE_WEIGHT = 0.45
# The detector's log-odds of speech, and of a second voice, have these weights.
SPEECH_WEIGHT = 0.45
SECOND_VOICE_WEIGHT = 0.3
# Each frame of two voices costs this much, as a frame that is unlike any in training passes for a sum.
OVERLAP_NATS = 0.2
# A talker gains this much in each frame that their cluster covers.
CLUSTER_NATS = 0.6
# They gain half of it where another cluster fits as well, and nearly all if theirs fits this much better.
SURE_MARGIN_NATS = 10.0
# Two voices cost up to this much more where the classifier has heard little of some talker.
SCARCE_NATS = 0.6

# A talker's solos become scarce as they fall over this range.
SCARCE_SECONDS = 25, 5
# The sound of one frame counts against a state by this much at most.
MAX_FRAME_NATS = 10
# A frame is learned as a talker's solo if that has this posterior probability.
SOLO_PROBABILITY = 0.8
ROUNDS = 2
# So many frames of a solo are given up beside another talker, whose words may reach into it.
CLEARANCE_FRAMES = 3
# A chunk has this context on either side, within which the HMM forgets where it started.
CONTEXT_FRAMES = 64


@dataclass(frozen=True)
class Cues:
    """What is known of some frames. scores: (frames, states), the classifier's. voices: the detector's.

    clustered, margins: (talkers, frames), as in `Evidence`.
    scarcity: from 0 to 1, how little the classifier has heard of some talker.
    """

    hmm: PowersetHmm
    scores: Real
    voices: Real
    clustered: Flags
    margins: Real
    scarcity: float

    def of_sound(self) -> Real:
        """(frames, states): the log-likelihoods that the classifier and the detector give."""
        evidence, (none, one, more) = CLASSIFIER_WEIGHT * self.scores, self.voices.T
        # The classifier's silence is the room's, and it takes any other sound for a talker. So it may speak
        # against silence only as far as the detector hears speech nearby.
        vouched = np.where(evidence[:, 0] < 0, ramp(blur(one + more, 12), 0.3, 0.8), 1)
        evidence[:, 0] *= SILENCE_WEIGHT * vouched
        evidence[:, 0] += SPEECH_WEIGHT * np.log(none / (one + more))
        second = SECOND_VOICE_WEIGHT * np.log(3 * more / one)
        second -= OVERLAP_NATS + SCARCE_NATS * self.scarcity
        evidence[:, self.hmm.voices == 2] += second[:, None]
        return evidence

    def evidence(self) -> Real:
        """The same with the clusters' evidence."""
        sureness = self.clustered * (1 + np.tanh(self.margins / SURE_MARGIN_NATS)) / 2
        nats = np.float32(CLUSTER_NATS) * sureness
        return np.asarray(self.of_sound() + nats.T @ self.hmm.speaking.T)


def first_solos(clustered: Flags, labelled: Sequence[Flags | None], excerpt: Excerpt) -> Flags:
    """(talkers, the excerpt's frames): where each seems to be alone, well clear of any other talker.

    clustered: (talkers, frames). labelled: for each talker who has labels, the frames that are theirs alone.
    """
    others = clustered.any(axis=0) & ~clustered
    # A talker's pauses are kept if nobody else is near, so that copied bases have the ends of words.
    solo = erode(clustered | (dilate(clustered, 2) & ~dilate(others, CLEARANCE_FRAMES + 2)), 1)
    solo &= ~dilate(others, CLEARANCE_FRAMES)
    for talker, marked in enumerate(labelled):
        if marked is not None:
            solo[np.arange(len(solo)) != talker] &= ~marked
            if not solo[talker, excerpt.places].any():
                solo[talker] = marked
    solo = solo[:, excerpt.places]
    return np.where(solo.any(axis=1, keepdims=True), solo, clustered[:, excerpt.places])


class Resegmenter:
    def __init__(self, classifier: Classifier, voices: Voices, talkers: Talkers, prior: LabelPrior) -> None:
        self.classifier, self.hmm, self.prior = classifier, classifier.states, prior
        self._voices = voices
        # A talker whose labels lie on no speech has no cluster, and is held to those labels instead.
        has_cluster = talkers.clustered.any(axis=1, keepdims=True)
        self._clustered = np.where(has_cluster, talkers.clustered, prior.depth > 0)
        self._margins = np.where(has_cluster, talkers.margins, np.float32(np.inf))

    def learn(
        self, excerpt: Excerpt, guess: Flags, steps: int, threads: Threads, progress: Progress
    ) -> Flags:
        """guess: (talkers, the excerpt's frames), where each seems to be alone. Returns that, refined."""
        solo, places, speech = guess, excerpt.places, excerpt.speech
        clustered = self._clustered[:, places]
        no_other_cluster = clustered.sum(axis=0) == clustered
        least = guess.sum(axis=1).min() / FRAME_RATE
        self._scarcity = float(ramp(least, *SCARCE_SECONDS))
        for done in range(ROUNDS):
            self.classifier.train(solo, steps // (1 + done), threads)
            cues = self._cues(excerpt.frames, places)
            # Labels are trusted as far as the sound alone bears them out.
            speaking = self.hmm.decode(cues.of_sound()) @ self.hmm.speaking
            self.trust = self.prior.trust(places[speech], speaking[speech].T)
            posteriors = self.hmm.decode(cues.evidence() + self._of_labels(places))
            alone, crowded = posteriors[:, 1 : len(solo) + 1].T, posteriors[:, len(solo) + 1 :].sum(axis=1)
            # A guess stands unless two voices are heard in it, or a rare voice would be worn away.
            solo = (guess & (crowded < 0.5)) | (erode(alone > SOLO_PROBABILITY, 1) & no_other_cluster)
            progress((done + 1) / ROUNDS)
        # Bases that were copied from an overlap would explain both of its voices. Under a babble, though,
        # all frames may seem crowded, and a talker must keep enough to be copied.
        solo = erode(alone > SOLO_PROBABILITY, 1)
        clear = solo & ~dilate(crowded > POSSIBLE_OVERLAP, CLEARANCE_FRAMES)
        return np.where((2 * clear.sum(axis=1) > solo.sum(axis=1))[:, None], clear, solo)

    def decode(self, downmix: Recording, threads: Threads, progress: Progress) -> Activity:
        return Activity.join(list(map_chunks(self._decode, downmix, CONTEXT_FRAMES, threads, progress)))

    def _decode(self, chunk: Chunk) -> Activity:
        frames = Frames.of(chunk.audio[:, 0])
        places = np.minimum(chunk.first + np.arange(len(frames)), len(self._voices) - 1)
        evidence = self._cues(frames, places).evidence() + self._of_labels(places)
        posteriors = self.hmm.decode(evidence)
        if chunk.audio.shape[1] > 1:
            evidence += SpatialFeatures.of(spatial_spectra(chunk.audio)).evidence(self.hmm, posteriors)
            posteriors = self.hmm.decode(evidence)
        return Activity.of(self.hmm, posteriors).part(chunk.own)

    def _cues(self, frames: Frames, places: Places) -> Cues:
        scores = self.classifier.judge(frames, places)
        scores = (scores - scores[:, 1:].max(axis=1, keepdims=True)).clip(-MAX_FRAME_NATS, MAX_FRAME_NATS)
        # Neighbouring frames make the same mistakes, so the more there are, the less each frame adds.
        scores *= np.clip(self.classifier.reliability, 0, 1)
        voices = self._voices[places].astype(np.float32).clip(0) + np.float32(2e-3)
        return Cues(
            self.hmm, scores, voices, self._clustered[:, places], self._margins[:, places], self._scarcity
        )

    def _of_labels(self, places: Places) -> Real:
        return np.asarray(self.prior.evidence(places, self.trust).T @ self.hmm.speaking.T)
