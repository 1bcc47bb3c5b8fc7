"""What all the tracks tell of the room: its tone on each, each talker's crosstalk, and where music plays."""

import numpy as np
import soxr
from numpy.typing import NDArray

from cmfsep.arrays import TINY, Flags, Real, power
from cmfsep.audio.recording import windows
from cmfsep.debleeding.cancellation import Room
from cmfsep.debleeding.crosstalk import crosstalk_gains, room_tone
from cmfsep.debleeding.linking import Links
from cmfsep.debleeding.timeline import Timeline
from cmfsep.diarization.detection import count_voices
from cmfsep.diarization.features import Spectrogram
from cmfsep.diarization.frames import STFT
from cmfsep.dsp.smoothing import dilate, runs
from cmfsep.dsp.stft import Stft
from cmfsep.progress import Progress, part_of
from cmfsep.system.threads import Threads

FRAME_SECONDS, SLICE = 0.064, 8  # the survey's frames, which overlap by half, and how many make a slice
BANDS = 32
SPEECH = 200, 4000  # Hz; below are thumps and breath, which reach one microphone alone
HEARD = 256  # slices of all tracks, that are measured at once
INTERLUDE = 8  # slices on either side with no speech: a jingle, and not a laugh


def learn_room(
    timeline: Timeline, stft: Stft, links: Links, threads: Threads, progress: Progress
) -> tuple[Room, Flags]:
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
        bands, fine, spoken = _levels(timeline, lag, short, edges, speech, threads, share)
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
    threads: Threads,
    progress: Progress,
) -> tuple[Real, Real, Flags]:
    """With each track so many samples sooner: what `crosstalk_gains` takes, and which slices hold speech."""
    length, tracks = SLICE * short.hop, timeline.channels
    count, step = -(-timeline.length // length), max(HEARD // tracks, 8)
    starts = range(0, count, step)
    spans = [(n * length, (n + step) * length + short.hop + lags.max()) for n in starts]

    def measure(piece: tuple[int, Real]) -> tuple[Real, Real, Flags]:
        slices, block = min(step, count - piece[0]), piece[1]
        size = slices * length + short.hop
        levels, total = [], np.zeros(size, np.float32)
        for track, lag in zip(block.T, lags, strict=True):
            track = np.pad(track, (0, max(size + lag - len(track), 0)), "symmetric")
            spectrum = short.analyse(track[lag:][:size], frames=slice(1, -1))
            levels.append(np.add.reduceat(power(spectrum), edges[:-1], axis=1).reshape(slices, SLICE, -1))
            total += track[lag:][:size]
        # At this rate the detector's frames are the survey's, whatever the tracks' rate is.
        heard = np.pad(soxr.resample(total, short.hop, STFT.hop), (0, STFT.hop))
        silence = count_voices(Spectrogram.of(heard))[1 : 1 + slices * SLICE, 0]
        both = np.stack(levels, axis=2)
        return both.mean(axis=1), both[..., speech].sum(axis=3), silence.reshape(-1, SLICE).mean(axis=1) < 0.5

    found = []
    for part in threads.stream(measure, zip(starts, windows(timeline, spans), strict=True), 2):
        found.append(part)
        progress(len(found) / len(starts))
    bands, fine, spoken = map(np.concatenate, zip(*found, strict=True))
    return bands, fine, spoken
