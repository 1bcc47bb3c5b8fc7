"""What all the tracks tell of the room: its tone on each, each talker's crosstalk, and where music plays."""

import numpy as np
import soxr
from numpy.typing import NDArray

from cmfsep.arrays import TINY, Flags, Real, power
from cmfsep.audio.recording import windows
from cmfsep.debleeding.cancellation import Room
from cmfsep.debleeding.crosstalk import crosstalk_gains, room_tone
from cmfsep.debleeding.linking import Links
from cmfsep.debleeding.timeline import TrackTimeline
from cmfsep.diarization.detection import count_voices
from cmfsep.diarization.features import Spectrogram
from cmfsep.diarization.frames import STFT
from cmfsep.dsp.smoothing import dilate, runs
from cmfsep.dsp.stft import Stft
from cmfsep.progress import Progress, part_of
from cmfsep.system.threads import Threads

# The room is surveyed in frames of this length, which overlap by half.
FRAME_SECONDS = 0.064
SLICE_FRAMES = 8
BANDS = 32
# Below this range are thumps and breath, which reach one microphone alone.
SPEECH_HZ = 200, 4000
# This many slices, counted over all tracks, are measured at once.
BATCH_SLICES = 256
# An interlude has no speech for this many slices on either side, so that a jingle is one and a laugh is not.
INTERLUDE_SLICES = 8


def learn_room(
    timeline: TrackTimeline, stft: Stft, links: Links, threads: Threads, progress: Progress
) -> tuple[Room, Flags]:
    """The room on the bins of `stft`, and whether each track's own talker was heard."""
    survey_stft = Stft.lasting(FRAME_SECONDS, timeline.rate, 2)
    edges = np.unique(np.geomspace(2, survey_stft.bins + 2, BANDS + 1).round().astype(int) - 2)
    speech = slice(*np.searchsorted(edges[:-1] * timeline.rate / survey_stft.size, SPEECH_HZ))
    tracks = timeline.channels
    bleed = np.zeros((tracks, tracks, len(edges) - 1), np.float32)
    heard = np.zeros(tracks, bool)
    # A talker's echoes keep a pattern with their own track only once they are brought back into step with it.
    lags, which = np.unique(np.rint(links.delays * timeline.rate).astype(int), axis=1, return_inverse=True)
    for number, lag in enumerate(lags.T):
        share = part_of(progress, number / len(lags.T), (number + 1) / len(lags.T))
        bands, fine, spoken = _levels(timeline, lag, survey_stft, edges, speech, threads, share)
        interludes = np.zeros_like(spoken)
        if spoken.mean() > 0.05:
            interludes = dilate(~dilate(spoken, INTERLUDE_SLICES), INTERLUDE_SLICES - 1)
        tone = room_tone(bands, speech)
        talkers = which.ravel() == number
        for group in links.groups:
            if len(group) == 1:
                continue
            gains, found = crosstalk_gains(
                bands[~interludes][:, group], fine[~interludes][:, :, group], tone[group], speech
            )
            own = [n for n in group if talkers[n]]
            bleed[np.ix_(group, own)] = gains[:, talkers[group]]
            heard[own] = found[talkers[group]]
    centres = (edges[:-1] + edges[1:] - 1) / 2 * stft.size / survey_stft.size
    spread = np.array(
        [np.interp(np.arange(stft.bins), centres, row) for row in np.eye(len(centres))], np.float32
    )
    delays = (links.delays * timeline.rate // stft.hop).astype(np.intp)
    spans = [
        (SLICE_FRAMES * survey_stft.hop * start, SLICE_FRAMES * survey_stft.hop * stop)
        for start, stop in np.array(runs(np.pad(interludes, 1, "edge"))).reshape(-1, 2) - 1
    ]
    tone_by_bin = np.maximum(tone / np.diff(edges) @ spread, TINY).astype(np.float32)
    return Room(bleed @ spread, tone_by_bin, delays, spans), heard


def _levels(
    timeline: TrackTimeline,
    lags: NDArray[np.intp],
    survey_stft: Stft,
    edges: NDArray[np.intp],
    speech: slice,
    threads: Threads,
    progress: Progress,
) -> tuple[Real, Real, Flags]:
    """The `bands` and `fine` of `crosstalk_gains`, and which slices hold speech.

    lags: the samples by which each track is moved earlier.
    """
    length = SLICE_FRAMES * survey_stft.hop
    count = -(-timeline.length // length)
    step = max(BATCH_SLICES // timeline.channels, 8)
    starts = range(0, count, step)
    spans = [(n * length, (n + step) * length + survey_stft.hop + lags.max()) for n in starts]

    def measure(piece: tuple[int, Real]) -> tuple[Real, Real, Flags]:
        start, block = piece
        slices = min(step, count - start)
        size = slices * length + survey_stft.hop
        levels = []
        total = np.zeros(size, np.float32)
        for track, lag in zip(block.T, lags, strict=True):
            track = np.pad(track, (0, max(size + lag - len(track), 0)), "symmetric")
            spectrum = survey_stft.analyse(track[lag:][:size], frames=slice(1, -1))
            levels.append(
                np.add.reduceat(power(spectrum), edges[:-1], axis=1).reshape(slices, SLICE_FRAMES, -1)
            )
            total += track[lag:][:size]
        # At this rate the detector's frames are the survey's, whatever the tracks' rate is.
        resampled = np.pad(soxr.resample(total, survey_stft.hop, STFT.hop), (0, STFT.hop))
        silence = count_voices(Spectrogram.of(resampled))[1 : 1 + slices * SLICE_FRAMES, 0]
        spoken = silence.reshape(-1, SLICE_FRAMES).mean(axis=1) < 0.5
        powers = np.stack(levels, axis=2)
        return powers.mean(axis=1), powers[..., speech].sum(axis=3), spoken

    found = []
    for part in threads.stream(measure, zip(starts, windows(timeline, spans), strict=True), 2):
        found.append(part)
        progress(len(found) / len(starts))
    bands, fine, spoken = map(np.concatenate, zip(*found, strict=True))
    return bands, fine, spoken
