"""Fit the colour of a segment: the directions of its mean spectrum that tell a recording's talkers apart.

This is linear discriminant analysis, on the stretches that the speaker network learns from. The network sees
spectra only through its convolutions, and learns little of a talker's line or microphone from them.
"""

import numpy as np
from numpy.random import Generator
from scipy.linalg import eigh

from cmfsep.arrays import Real
from cmfsep.diarization.embedding import MAX_SEGMENT_FRAMES, attention_of, mean_spectra
from cmfsep.networks.inference import fitted
from cmfsep.networks.wiring import WIRING
from fitting.job import Job
from fitting.network import stored_layer
from fitting.speakers import FRAMES, RECORDINGS, SPEEDS, Studio

BATCHES = 60
STOCK_SHARE = 0.15  # of the speaker network's rooms and backgrounds are enough for so few weights.
RIDGE = 0.01  # of the mean variance within a talker, which is added in every direction


def spectra(studio: Studio, random: Generator) -> Real:
    """(recordings, talkers, 2, bands), of a segment's length from the middle of each stretch of a batch."""
    features = np.concatenate(studio.batch(random).features.numpy())
    starts = np.arange((FRAMES - MAX_SEGMENT_FRAMES) // 2, len(features), FRAMES)
    weights = attention_of(fitted("speakers")(features))[:, None]
    means = mean_spectra(features, weights, np.column_stack([starts, starts + MAX_SEGMENT_FRAMES]))
    return means.reshape(RECORDINGS, -1, 2, means.shape[1])


def covariances(studio: Studio, batches: int) -> tuple[Real, Real]:
    """Within a recording, and within one of its talkers."""
    means = np.concatenate([spectra(studio, np.random.default_rng(number)) for number in range(batches)])
    in_recording = (means - means.mean(axis=(1, 2), keepdims=True)).reshape(-1, means.shape[3])
    in_talker = (means[:, :, 0] - means[:, :, 1]).reshape(-1, means.shape[3]) / np.sqrt(2)
    return tuple(rows.T @ rows / len(rows) for rows in (in_recording, in_talker))


def fit(job: Job) -> str:
    (layer,), stock = WIRING["colour"].layers, job.smaller(STOCK_SHARE)
    total, within = covariances(Studio(job.corpora["fit"], SPEEDS, stock), job.scaled(BATCHES))
    ratios, directions = eigh(total, within + RIDGE * within.diagonal().mean() * np.eye(len(within)))
    # Each direction counts by the share of its variance that lies between the talkers.
    weights = (directions * np.sqrt((1 - 1 / ratios).clip(0.02)))[:, -layer.outputs :].astype(np.float32)
    np.savez_compressed(
        job.weights / "colour.npz", **stored_layer(0, weights[None], np.zeros(layer.outputs, np.float32))
    )

    held_out = covariances(Studio(job.corpora["test"], (1,), stock.smaller(0.2)), job.scaled(10))
    total, within = (np.trace(weights.T @ each @ weights) for each in held_out)
    return f"{1 - within / total:.0%} of its variance in a recording lies between the held-out talkers"
