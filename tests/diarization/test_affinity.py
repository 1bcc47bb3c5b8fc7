import numpy as np
import pytest
from signals import RATE, noise

from cmfsep.diarization import affinity as graphs
from cmfsep.diarization.clustering import cluster, merge_scores
from cmfsep.diarization.frames import FRAME_RATE, Frames
from cmfsep.system.threads import Threads


@pytest.fixture(scope="module")
def turns(speech):
    """Eight turns of 4 s, with the graph of their frames and the talker of each block."""
    voices = [speech(name, "train")[: 16 * RATE].reshape(4, -1) for name in ("allison", "carlo")]
    frames = Frames.of(np.stack(voices, axis=1).ravel())
    graph = graphs.link(frames, Threads(2))
    return frames, graph, (graph.blocks[:, 5] / FRAME_RATE // 4 % 2).astype(int)


def test_each_frame_votes_for_the_blocks_of_its_nearest_neighbours(turns, monkeypatch):
    monkeypatch.setattr(graphs, "PITCH", 0)
    graph = graphs.link(turns[0], Threads(2))
    timbres, votes = graphs._timbres(turns[0], graph.blocks), np.zeros(graph.votes.shape)
    for block, place in np.ndindex(graph.blocks.shape):
        frame, nearest = graph.blocks[block, place], (timbres @ timbres[block, place]).max(axis=1)
        near = (graph.blocks[:, 0] - graphs.APART < frame) & (frame < graph.blocks[:, -1] + graphs.APART)
        votes[block, np.argsort(np.where(near, -9, nearest))[-graphs.VOTES :]] += 1
    np.testing.assert_allclose(graph.votes, (votes + votes.T) / 2 / votes[0].sum(), atol=1e-5)


def test_the_graph_falls_into_voices(turns):
    _, graph, truth = turns
    owners = cluster(graph.links(), np.zeros((len(truth), 0), np.float32), 2)
    assert abs(np.mean(owners == truth) - 0.5) > 0.42


@pytest.mark.parametrize("anchored", [1, 2])
def test_anchors_name_the_voices(turns, anchored):
    _, graph, truth = turns
    anchors = np.eye(2, dtype=np.float32)[1 - truth] * (graph.blocks[:, :1] < 8 * FRAME_RATE)
    assert np.mean(cluster(graph.links(), anchors[:, :anchored], 2) == 1 - truth) > 0.9


def test_the_halves_of_one_voice_are_more_alike_than_two_voices(turns):
    _, graph, truth = turns
    alike = merge_scores(graph.votes, np.where(truth, 1 + np.arange(len(truth)) // 2 % 2, 0), 3)
    assert alike[2, 1] > 0.7
    assert alike[1:, 0].max() < 0.5


def test_bursts_of_noise_get_no_vote(speech):
    voice = speech("carlo", "train")[: 20 * RATE]
    bursts = noise(5 * RATE) * voice.std() * (np.arange(5 * RATE) % 8000 < 4000)
    blocks = graphs.link(Frames.of(np.concatenate([voice, bursts])), Threads()).blocks
    assert len(blocks) > 20
    assert np.sum(blocks > 20 * FRAME_RATE) < 10


def test_offsets_are_against_the_nearest_frames_of_distant_blocks(turns, monkeypatch):
    monkeypatch.setattr(graphs, "PITCH", 0)
    monkeypatch.setattr(graphs, "OFFSET_PITCH", 0)
    graph = graphs.link(turns[0], Threads(2))
    timbres, sounds = (
        graphs._timbres(turns[0], graph.blocks),
        graphs._shapes(turns[0].bands[graph.blocks], 1e-4),
    )
    differences = []
    for block, place in np.ndindex(graph.blocks.shape):
        likeness = timbres @ timbres[block, place]
        far = np.flatnonzero(np.abs(graph.blocks - graph.blocks[block, place]).min(axis=1) >= graphs.FAR)
        peers = far[np.argsort(likeness[far].max(axis=1))[-graphs.PEERS :]]
        differences.append(sounds[block, place] - sounds[peers, likeness[peers].argmax(axis=1)].mean(axis=0))
    plain = graphs._offsets(np.pad(differences, ((0, 0), (0, 1))))
    np.testing.assert_allclose(graph.offsets @ graph.offsets.T, plain @ plain.T, atol=0.05)
