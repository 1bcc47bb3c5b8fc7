"""What all the tracks tell of the room: its tone on each, each talker's crosstalk, and where music plays."""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import TINY, Flags, Real, power
from cmfsep.audio.recording import windows
from cmfsep.debleeding.cancellation import Room
from cmfsep.debleeding.crosstalk import crosstalk_gains, room_tone
from cmfsep.debleeding.linking import Links
from cmfsep.debleeding.timeline import Timeline
from cmfsep.diarization.embedding import count_voices
from cmfsep.diarization.frames import STFT, Frames
from cmfsep.dsp.smoothing import dilate, runs
from cmfsep.dsp.stft import Stft
from cmfsep.progress import Progress, part_of

FRAME_SECONDS, SLICE = 0.064, 8  # the survey's frames, which overlap by half, and how many make a slice
BANDS = 32
SPEECH = 200, 4000  # Hz; below are thumps and breath, which reach one microphone alone
HEARD = 16  # blocks of eight slices that the speech detector is given at once
INTERLUDE = 8  # slices on either side with no speech: a jingle, and not a laugh


def learn_room(timeline: Timeline, stft: Stft, links: Links, progress: Progress) -> tuple[Room, Flags]:
    """On the bins of `stft`; and whose voice was heard."""
    short = Stft.lasting(FRAME_SECONDS, timeline.rate, 2)
    edges = np.unique(np.geomspace(2, short.bins + 2, BANDS + 1).round().astype(int) - 2)
    speech, tracks = (
        slice(*np.searchsorted(edges[:-1] * timeline.rate / short.size, SPEECH)),
        timeline.channels,
    )
    bleed, heard = np.zeros((tracks, tracks, len(edges) - 1), np.float32), np.zeros(tracks, bool)
    # A talker's echoes keep a pattern with their own track only once they are brought back into step with it.
    lags, which = np.unique(np.rint(links.delays * timeline.rate).astype(int), axis=1, return_inverse=True)
    for number, lag in enumerate(lags.T):
        share = part_of(progress, number / len(lags.T), (number + 1) / len(lags.T))
        bands, fine, spoken = _levels(timeline, lag, short, edges, speech, share)
        interludes = dilate(~dilate(spoken, INTERLUDE), INTERLUDE - 1) & (spoken.mean() > 0.05)
        tone, talkers = room_tone(bands, speech), which.ravel() == number
        for group in (group for group in links.groups if len(group) > 1):
            gains, found = crosstalk_gains(
                bands[~interludes][:, group], fine[~interludes][:, :, group], tone[group], speech
            )
            own = [n for n in group if talkers[n]]
            bleed[np.ix_(group, own)], heard[own] = gains[:, talkers[group]], found[talkers[group]]
    centres = (edges[:-1] + edges[1:] - 1) / 2 * stft.size / short.size
    spread = np.array(
        [np.interp(np.arange(stft.bins), centres, row) for row in np.eye(len(centres))], np.float32
    )
    delays = (links.delays * timeline.rate // stft.hop).astype(np.intp)
    spans = [
        (SLICE * short.hop * start, SLICE * short.hop * stop)
        for start, stop in np.array(runs(np.pad(interludes, 1, "edge"))).reshape(-1, 2) - 1
    ]
    return Room(
        bleed @ spread, np.maximum(tone / np.diff(edges) @ spread, TINY).astype(np.float32), delays, spans
    ), heard


def _levels(
    timeline: Timeline,
    lags: NDArray[np.intp],
    short: Stft,
    edges: NDArray[np.intp],
    speech: slice,
    progress: Progress,
) -> tuple[Real, Real, Flags]:
    """With each track so many samples sooner: what `crosstalk_gains` takes, and which slices hold speech."""
    length, tracks = SLICE * short.hop, timeline.channels
    bands = np.zeros((-(-timeline.length // length), tracks, len(edges) - 1), np.float32)
    fine, spoken, sums = np.zeros((len(bands), SLICE, tracks), np.float32), [], []
    starts = range(0, len(bands), 8)
    spans = [(n * length, (n + 8) * length + short.hop + lags.max()) for n in starts]
    for first, block in zip(starts, windows(timeline, spans), strict=True):
        slices = min(8, len(bands) - first)
        size = slices * length + short.hop
        block = np.pad(block, ((0, max(size + lags.max() - len(block), 0)), (0, 0)), "symmetric")
        spectra = short.transform(
            short.frames(np.stack([x[lag:][:size] for x, lag in zip(block.T, lags, strict=True)]))[:, 1:-1]
        )
        levels = (
            np.add.reduceat(power(spectra), edges[:-1], axis=2)
            .swapaxes(0, 1)
            .reshape(slices, SLICE, tracks, -1)
        )
        bands[first : first + 8], fine[first : first + 8] = levels.mean(axis=1), levels[..., speech].sum(3)
        sums.append(spectra[:, :, : STFT.bins].sum(axis=0))
        if len(sums) == HEARD or first == starts[-1]:
            voices = count_voices(Frames.of_spectrum(np.concatenate(sums)))
            spoken.append(voices[:, 0].reshape(-1, SLICE).mean(axis=1) < 0.5)
            sums = []
        progress((first + slices) / len(bands))
    return bands, fine, np.concatenate(spoken)
