import numpy as np
import pytest
from signals import RATE

from cmfsep.diarization.affinity import link
from cmfsep.diarization.frames import FRAME_RATE, Frames
from cmfsep.diarization.minority import find_minority
from cmfsep.system.threads import Threads


@pytest.fixture(scope="module")
def interrupted(speech):
    """The graph of a minute of one voice with 2.5 s of another in it, and which blocks are the other's."""
    audio = np.insert(speech("carlo", "train"), 30 * RATE, speech("allison", "test-1")[: 5 * RATE // 2])
    graph = link(Frames.of(audio), Threads())
    return graph, abs(graph.blocks.mean(axis=1) / FRAME_RATE - 31.25) < 1.25


def test_one_short_turn_stands_out(interrupted):
    graph, truth = interrupted
    minority = find_minority(graph, np.ones_like(truth))
    assert (minority & truth).sum() > 0.7 * (minority | truth).sum()


def test_a_labelled_turn_is_no_stray(interrupted):
    graph, truth = interrupted
    assert not find_minority(graph, ~truth)[truth].any()


def test_two_voices_that_say_much_leave_none(speech):
    turns = np.stack([speech(name, "train")[: 20 * RATE].reshape(5, -1) for name in ("allison", "carlo")], 1)
    graph = link(Frames.of(turns.ravel()), Threads())
    assert not find_minority(graph, np.ones(len(graph.blocks), bool)).any()
