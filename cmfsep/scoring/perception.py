"""STOI and PESQ, which predict what a listener would make of speech. Each needs its extra."""

import warnings
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from cmfsep.audio.recording import Block, Recording, even_blocks
from cmfsep.audio.resampling import resample_blocks
from cmfsep.dsp.pauses import cut_at_pauses
from cmfsep.errors import CmfsepError, import_extra
from cmfsep.scoring.metrics import CHUNK, Floats

MAX_STOI_MINUTES = 20  # pystoi holds the whole recording in memory, several times over.
# The ITU's code writes past its arrays at the 51st burst of sound, and can count one every 0.39 s.
PESQ_SECONDS = 19
WORST_PESQ = 1.0  # This is the bottom of the scale of mean opinion scores.
# A channel under this share of the loudest one's level holds only hiss, which STOI and PESQ take for speech.
DEAD_CHANNEL_RATIO = 0.02


def check_stoi_length(recording: Recording) -> None:
    if recording.length > MAX_STOI_MINUTES * 60 * recording.rate:
        raise CmfsepError(
            f"{recording.name}: lasts {recording.length / recording.rate / 60:.1f} minutes; STOI takes up "
            f"to {MAX_STOI_MINUTES}, so score an excerpt or leave STOI out"
        )


def stoi(estimate: Recording, reference: Recording) -> float | None:
    """The mean over the channels that the reference sounds in; None if it is too brief to measure."""
    measure = import_extra("pystoi", "stoi").stoi
    if reference.length < 0.4 * reference.rate:  # STOI compares stretches of 384 ms.
        return None
    clean, heard = (np.concatenate(list(recording.blocks())) for recording in (reference, estimate))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Not enough STFT frames")  # pystoi would go on to return 1e-5.
        try:
            return fmean(measure(a, b, reference.rate) for a, b in _channels(clean, heard))
        except RuntimeWarning:
            return None


def pesq(estimate: Recording, reference: Recording) -> float | None:
    """Wide-band from 16 kHz up, and narrow-band below. None if the reference holds no utterance.

    Long audio is scored in pieces, each of which counts by how much of it the reference sounds in.
    """
    library = import_extra("pesq", "pesq")
    rate, mode = (16000, "wb") if reference.rate >= 16000 else (8000, "nb")
    count = reference.channels
    loudest = max(float(np.abs(block).max(initial=0)) for block in reference.blocks())
    # The two are resampled and cut as one recording, with the reference in the first `count` channels.
    side_by_side = map(
        np.hstack, zip(even_blocks(reference, CHUNK), even_blocks(estimate, CHUNK), strict=True)
    )
    both = resample_blocks(side_by_side, 2 * count, reference.rate, rate)
    values, weights = [], []
    for piece in cut_at_pauses(both, rate, PESQ_SECONDS, slice(count)):
        # PESQ sets the level of each piece anew, and would take the hiss of a long pause for speech.
        weight = int(np.count_nonzero(np.abs(piece[:, :count]) > loudest / 100))
        if weight == 0:
            continue
        for clean, heard in _channels(piece[:, :count], piece[:, count:]):
            try:
                # PESQ has no score for a silent estimate, and to leave it out would flatter the mean.
                values.append(library.pesq(rate, clean, heard, mode) if heard.any() else WORST_PESQ)
            except (library.NoUtterancesError, library.BufferTooShortError):
                continue
            except (library.PesqError, ValueError) as error:
                raise CmfsepError(f"{estimate.name}: PESQ failed on it ({error}); leave PESQ out") from error
            weights.append(weight)
    return fmean(values, weights) if values else None


def _channels(clean: Block, heard: Block) -> Iterator[tuple[Floats, Floats]]:
    """The channels that the reference sounds in, at a peak of 1, as both libraries have fixed thresholds."""
    levels = clean.std(axis=0, dtype=np.float64)
    for a, b, level in zip(clean.T.astype(np.float64), heard.T.astype(np.float64), levels, strict=True):
        if level > DEAD_CHANNEL_RATIO * levels.max():
            yield a / np.abs(a).max(), b / (np.abs(b).max() or 1)
