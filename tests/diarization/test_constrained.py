import numpy as np
import pytest
from signals import RATE

from cmfsep.diarization.affinity import link
from cmfsep.diarization.constrained import Hints, cluster_with_hints
from cmfsep.diarization.frames import FRAME_RATE, Frames
from cmfsep.system.threads import Threads


@pytest.fixture(scope="module")
def turns(speech):
    """The graph of ten turns of 4 s, and who speaks in each frame: (talkers, frames)."""
    voices = [speech(name, "train")[: 20 * RATE].reshape(5, -1) for name in ("allison", "carlo")]
    frames = Frames.of(np.stack(voices, axis=1).ravel())
    return link(frames, Threads()), np.arange(len(frames)) / FRAME_RATE // 4 % 2 == [[0], [1]]


@pytest.mark.parametrize("trained", [0, 1])
@pytest.mark.parametrize("voice", [0, 1])
def test_the_talker_with_bases_gets_the_voice_that_they_explain(turns, trained, voice):
    graph, truth = turns
    powers = np.float32(np.outer(np.arange(2) == trained, truth[voice]))
    solo = cluster_with_hints(graph, Hints(np.zeros_like(truth), powers, np.float32(~truth[voice]))).solo
    assert truth[voice][solo[trained]].mean() > 0.9


def test_nobody_is_alone_where_a_label_has_someone_else_too(turns):
    graph, truth = turns
    marked, both = truth.copy(), slice(round(9 * FRAME_RATE), round(11 * FRAME_RATE))
    marked[:, both] = True
    solo = cluster_with_hints(
        graph, Hints(marked, np.zeros(truth.shape, np.float32), np.zeros(truth.shape[1]))
    ).solo
    assert solo.any(axis=1).all()
    assert not solo[:, both].any()


def test_a_label_that_runs_into_the_others_turn_does_not_spread_through_their_voice(turns):
    graph, truth = turns
    seconds = np.arange(truth.shape[1]) / FRAME_RATE
    marked = np.stack([seconds < 2, (seconds > 4) & (seconds < 11)])
    solo = cluster_with_hints(
        graph, Hints(marked, np.zeros(truth.shape, np.float32), np.zeros(len(seconds)))
    ).solo
    later = solo & (seconds > 12)
    assert (later & truth).sum() > 0.95 * later.sum()
