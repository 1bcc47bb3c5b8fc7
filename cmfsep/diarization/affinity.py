"""Which stretches of speech sound alike.

The frame that is most like a given one, elsewhere in the recording, is nearly always the same talker's. So
each frame votes for the blocks that hold its nearest neighbours, and the votes gather within each voice.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import TINY, Real, largest, norms
from cmfsep.diarization.frames import LOW, RATE, STFT, Frames, whitening
from cmfsep.dsp.bands import Grid
from cmfsep.dsp.pitch import PITCHES, matches
from cmfsep.dsp.smoothing import nearby, smooth
from cmfsep.system.threads import Threads

BLOCK = 10  # frames of speech that vote together: about two syllables
VOTES = 3  # of each frame
APART = 25  # frames. Nearer ones are alike whoever speaks, since they share a sound or its echo.
CHAIN = 0.6  # the weight of a link between blocks that decode each other, against 1 for a block's votes
VOICED, LEAST_VOICED = 0.5, 0.4  # a frame votes if it is this harmonic, or more so than this share of them
PITCH = 0.4  # its weight, against 1 for the timbre
PEERS, FAR = 10, 64  # blocks that a frame's sound is set against, at least so many frames away
OFFSET_PITCH = 3  # the weight of a neper of pitch in that comparison, against a neper in one band
CHUNK = 32  # blocks that vote at once


@dataclass(frozen=True)
class Graph:
    """blocks: (blocks, BLOCK), their frames. votes: (blocks, blocks), symmetric, with rows of about one.

    offsets: (blocks, any), how each one's sound differs from the nearest elsewhere, whitened.
    """

    blocks: NDArray[np.intp]
    votes: Real
    offsets: Real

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
        return Graph(blocks, *np.zeros((2, count, count), np.float32))
    log_pitches = np.log(pitches[blocks, None])
    # As an angle, so that nearer pitches have a larger cosine.
    turned = np.cos(2 * log_pitches - np.array([0, np.pi / 2], np.float32))
    timbres = np.concatenate([_timbres(frames, blocks), PITCH * turned], axis=2)
    by_place = np.ascontiguousarray(timbres.swapaxes(0, 1)).reshape(count * BLOCK, -1)
    sounds = np.concatenate([_shapes(frames.bands[blocks], 1e-4), OFFSET_PITCH * log_pitches], axis=2)

    def vote(first: int) -> tuple[Real, Real]:
        voters = blocks[first : first + CHUNK].ravel()
        each = by_place @ timbres[first : first + CHUNK].reshape(len(voters), -1).T
        each = each.reshape(BLOCK, count, -1)
        likeness = each.max(axis=0).T
        distance = np.maximum(blocks[:, 0] - voters[:, None], voters[:, None] - blocks[:, -1])
        likeness[distance < APART] = -2
        votes = np.zeros(likeness.shape, np.float32)
        np.put_along_axis(votes, largest(likeness, VOTES), 1 / (BLOCK * VOTES), axis=1)
        votes *= likeness > -2
        peers = largest(likeness - 4 * (distance < FAR), min(PEERS, count // 3 + 1))
        nearest = each[:, peers, np.arange(len(voters))[:, None]].argmax(axis=0)
        return votes.reshape(-1, BLOCK, count).sum(axis=1), sounds[peers, nearest].mean(axis=1)

    votes, usual = map(np.concatenate, zip(*threads.map(vote, range(0, count, CHUNK)), strict=True))
    return Graph(blocks, (votes + votes.T) / 2, _offsets(sounds.reshape(usual.shape) - usual))


def _offsets(differences: Real) -> Real:
    """(frames, any) -> each block's mean, in a space where the frames vary about alike in each direction."""
    centred = (differences - differences.mean(axis=0)).astype(np.float64)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    white = centred @ axes / np.sqrt(variances + 0.2 * variances.mean() + TINY)
    return np.asarray(white.reshape(-1, BLOCK, len(axes)).mean(axis=1), np.float32)


def _shapes(bands: Real, floor: float) -> Real:
    """Log spectra without their level. floor: of each one's mean, under which a band counts for little."""
    logs = np.log(bands + floor * bands.mean(axis=-1, keepdims=True) + 1e-25)
    return np.asarray(logs - logs.mean(axis=-1, keepdims=True))


def _timbres(frames: Frames, blocks: NDArray[np.intp]) -> Real:
    """(blocks, BLOCK, any), of unit norm: the spectrum's shape just before and after each frame."""
    bands = nearby(frames.bands.T, 2)[:, blocks.ravel()].transpose(1, 2, 0)
    bands = np.array([[1, 2, 1, 0, 0], [0, 0, 1, 2, 1]], np.float32) @ bands
    shapes = _shapes(bands, 1e-3).reshape(len(bands), -1)
    timbres = (shapes - shapes.mean(axis=0)) @ whitening(shapes, 1e-3)
    return np.asarray(timbres / norms(timbres)[:, None]).reshape(*blocks.shape, -1)


def _voicing(frames: Frames) -> tuple[Real, Real]:
    """How well each frame's low band matches a comb of harmonics, up to 1, and that comb's pitch in Hz."""
    match = matches(np.abs(frames.low), Grid(LOW, RATE / STFT.size))[:, PITCHES < 400]
    return smooth(match.max(axis=1), 0, 1 / 3), PITCHES[match.argmax(axis=1)]
