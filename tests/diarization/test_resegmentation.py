"""The weighing of evidence, behind a classifier whose scores are given."""

import numpy as np
import pytest
from signals import RATE

from cmfsep.diarization.frames import FRAME_RATE, Frames
from cmfsep.diarization.label_prior import LabelPrior
from cmfsep.diarization.powerset import PowersetHmm
from cmfsep.diarization.resegmentation import Resegmenter
from cmfsep.progress import no_progress
from cmfsep.system.threads import Threads

PLACES = np.arange(1200)
TRUTH = np.stack([talker == PLACES // 100 % 2 for talker in (0, 1)])


class Given:
    """Its scores favour the true talker by `lead`, give or take `noise`."""

    states, reliability = PowersetHmm(2), 1

    def __init__(self, lead, noise):
        alone = lead * TRUTH.T + np.random.default_rng(0).normal(0, noise, TRUTH.T.shape)
        self.scores = np.float32(np.pad(alone, ((0, 0), (1, 1)), constant_values=-9))

    def train(self, *_):
        pass

    def judge(self, frames, places):
        return self.scores[places]


@pytest.fixture(scope="module")
def frames(speech):
    return Frames.of(speech("carlo", "train")[: 40 * RATE])[PLACES]


def resegmenter(frames, classifier, likely=TRUTH, labels=((), ())):
    prior = LabelPrior(labels, len(PLACES))
    return Resegmenter(classifier, frames, PLACES, TRUTH, likely, prior, 0, Threads(1), no_progress)


def test_the_graph_decides_where_the_classifier_cannot(frames):
    alone = resegmenter(frames, Given(0, 0.3)).decode(frames, PLACES).alone
    assert np.mean((alone > 0.5) == TRUTH) > 0.95


@pytest.mark.parametrize(("noise", "confused"), [(0.5, False), (2, True)])
def test_talkers_whose_frames_are_often_mistaken_are_confused(frames, noise, confused):
    assert resegmenter(frames, Given(2, noise)).confuses(0, 1) == confused


def test_complete_labels_count_more_against_speech_outside_them_than_partial_ones(frames):
    turns = [[(n / FRAME_RATE, (n + 100) / FRAME_RATE) for n in range(j, 1200, 200)] for j in (0, 100)]
    whole, part = (
        resegmenter(frames, Given(3, 0.5), labels=[own[:n] for own in turns]).trust for n in (6, 1)
    )
    assert (whole[:, 0] < part[:, 0] - 0.5).all()
