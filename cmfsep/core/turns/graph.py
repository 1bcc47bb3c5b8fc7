"""Which stretches of speech sound alike.

The frame that is most like a given one, elsewhere in the recording, is nearly always the same talker's. So
each frame votes for the blocks that hold its nearest neighbours, and the votes gather within each voice.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cmfsep.core.arrays import TINY, Real, largest, norms
from cmfsep.core.turns.frames import LOW, RATE, STFT, Frames, nearby, whitening
from cmfsep.system.threads import Threads

BLOCK = 10  # frames of speech that vote together: about two syllables
VOTES = 3  # of each frame
APART = 25  # frames. Nearer ones are alike whoever speaks, since they share a sound or its echo.
CHAIN = 0.6  # the weight of a link between blocks that follow each other, against 1 for a block's votes
VOICED, LEAST_VOICED = 0.5, 0.4  # a frame votes if it is this harmonic, or more so than this share of them
PITCH = 0.4  # its weight, against 1 for the timbre
CHUNK = 32  # blocks that vote at once


@dataclass(frozen=True)
class Graph:
    """blocks: (blocks, BLOCK), their frames. votes: (blocks, blocks), symmetric, with rows of about one."""

    blocks: NDArray[np.intp]
    votes: Real

    def links(self) -> Real:
        """The votes, and that a talker tends to go on unless there is a pause."""
        gaps = self.blocks[1:, 0] - self.blocks[:-1, -1]
        chain = np.diag((CHAIN * np.exp(-gaps / 15)).astype(np.float32), 1)
        return np.asarray(self.votes + chain + chain.T + np.float32(1e-4 / len(chain)))


def link(frames: Frames, threads: Threads) -> Graph:
    speech = np.flatnonzero(frames.speech)
    harmonicity, pitches = _voicing(frames)
    if len(speech):  # or footsteps and rustling paper would make a talker of their own
        speech = speech[
            harmonicity[speech] >= min(VOICED, float(np.quantile(harmonicity[speech], LEAST_VOICED)))
        ]
    count = len(speech) // BLOCK
    blocks = speech[: count * BLOCK].reshape(count, BLOCK)
    if count < 2:
        return Graph(blocks, np.zeros((count, count), np.float32))
    turned = 2 * np.log(pitches[blocks, None]) - np.array(
        [0, np.pi / 2], np.float32
    )  # nearer pitches, a larger cosine
    timbres = np.concatenate([_timbres(frames, blocks), PITCH * np.cos(turned)], axis=2)
    by_place = np.ascontiguousarray(timbres.swapaxes(0, 1)).reshape(count * BLOCK, -1)

    def vote(first: int) -> Real:
        voters = blocks[first : first + CHUNK].ravel()
        likeness = by_place @ timbres[first : first + CHUNK].reshape(len(voters), -1).T
        likeness = likeness.reshape(BLOCK, count, -1).max(axis=0).T
        likeness[(voters[:, None] > blocks[:, 0] - APART) & (voters[:, None] < blocks[:, -1] + APART)] = -2
        votes = np.zeros(likeness.shape, np.float32)
        np.put_along_axis(votes, largest(likeness, VOTES), 1 / (BLOCK * VOTES), axis=1)
        return np.asarray((votes * (likeness > -2)).reshape(-1, BLOCK, count).sum(axis=1))

    votes = np.concatenate(threads.map(vote, range(0, count, CHUNK)))
    return Graph(blocks, np.asarray((votes + votes.T) / 2, np.float32))


def _timbres(frames: Frames, blocks: NDArray[np.intp]) -> Real:
    """(blocks, BLOCK, any), of unit norm: the spectrum's shape just before and after each frame."""
    bands = nearby(frames.bands.T, 2)[:, blocks.ravel()].transpose(1, 2, 0)
    bands = np.array([[1, 2, 1, 0, 0], [0, 0, 1, 2, 1]], np.float32) @ bands
    shapes = np.log(bands + 1e-3 * bands.mean(axis=2, keepdims=True) + 1e-25)
    shapes = (shapes - shapes.mean(axis=2, keepdims=True)).reshape(len(shapes), -1)
    timbres = (shapes - shapes.mean(axis=0)) @ whitening(shapes, 1e-3)
    return np.asarray(timbres / norms(timbres)[:, None]).reshape(*blocks.shape, -1)


def _voicing(frames: Frames) -> tuple[Real, Real]:
    """How well each frame's low band matches a comb of harmonics, up to 1, and that comb's pitch in Hz."""
    magnitudes, hz = np.abs(frames.low[:, 3:]), np.arange(3, LOW, dtype=np.float32) * (RATE / STFT.size)
    envelope = nearby(magnitudes, 6).mean(axis=-1) + TINY
    ripple = (magnitudes - envelope) / np.sqrt(envelope)
    pitches = np.geomspace(70, 400, 90, dtype=np.float32)
    combs = np.cos(2 * np.pi * hz / pitches[:, None])
    matches = ripple @ (combs.T / norms(combs)) / norms(ripple)[:, None]
    return nearby(matches.max(axis=1), 1).mean(axis=-1), pitches[matches.argmax(axis=1)]
