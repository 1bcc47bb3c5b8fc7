import numpy as np

from cmfsep.diarization.frames import FRAME_RATE
from cmfsep.diarization.label_prior import LabelPrior

PLACES = np.arange(round(100 * FRAME_RATE))
SPEAKING = (PLACES / FRAME_RATE % 10 < 5).astype(np.float32)[None]


def evidence(labels, *seconds):
    prior = LabelPrior([labels], len(PLACES))
    return prior.evidence(np.rint(np.array(seconds) * FRAME_RATE).astype(int), prior.trust(PLACES, SPEAKING))[
        0
    ]


def test_complete_labels_speak_for_a_turn_and_against_one():
    inside, outside = evidence([(start, start + 5) for start in range(0, 100, 10)], 22.5, 27.5)
    assert inside > 1
    assert outside < -1


def test_partial_labels_say_nothing_of_the_rest():
    inside, unlabelled = evidence([(0, 5)], 2.5, 52.5)
    assert inside > 1
    assert abs(unlabelled) < 0.1


def test_the_edges_of_late_labels_count_for_less():
    on_time, late = (
        evidence([(t + lag, t + 5 + lag) for t in range(0, 90, 10)], 24.7 + lag) for lag in (0, 1)
    )
    assert late < on_time / 2


def test_a_short_label_counts_for_much():
    assert evidence([(0, 5), (7, 7.3)], 7.15) > 2
