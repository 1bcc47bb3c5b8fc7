"""Take the other talkers out of each talker's track: survey all of the tracks, then a segment at a time."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cmfsep.arguments import check_callback, check_type
from cmfsep.arrays import TINY, Real, power
from cmfsep.audio.recording import ArrayRecording, Block, Recording, check_spectrum_rate, even_blocks
from cmfsep.debleeding.cancellation import WINDOW, Room, remove_bleed
from cmfsep.debleeding.crosstalk import crosstalk_gains, room_tone
from cmfsep.debleeding.synchronisation import Clock, Fingerprint, fingerprint, link
from cmfsep.debleeding.timeline import Take, Timeline
from cmfsep.dsp.statistics import measure
from cmfsep.dsp.stft import Stft
from cmfsep.errors import CmfsepError
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.separation.segments import AT_ONCE, stream_segments
from cmfsep.system.processors import count_cores
from cmfsep.system.threads import Threads, serial_blas

MAX_TRACKS = 16
SURVEY_SHARE = 0.2  # of the time, roughly
SHARED_SECONDS = 2  # by neighbouring segments, so that a filter is never fitted to one side alone
FRAME_SECONDS, SLICE = 0.064, 8  # the survey's frames, which overlap by half, and how many make a slice
BANDS = 32
SPEECH = 200, 4000  # Hz; below are thumps and breath, which reach one microphone alone


@dataclass(frozen=True)
class Session:
    """What is learned of all the tracks before any is cleaned. notes: what a user should be told."""

    timeline: Timeline
    stft: Stft
    room: Room
    notes: list[str]


def survey(recordings: Sequence[Recording], progress: Progress = no_progress) -> Session:
    """Several recordings are a track each. Of a single one, each channel is a track."""
    single = len(recordings) == 1
    names = _track_names(recordings)
    takes, fingerprints = [], []
    with serial_blas():
        for index, recording in enumerate(recordings):
            check_spectrum_rate(recording)
            take, own = _measure_take(recording, single)
            takes.append(take)
            fingerprints += own
            progress((index + 1) / len(recordings) / 2)
        clocks, groups = link(fingerprints)
        if not single:
            takes = [replace(take, clock=clock) for take, clock in zip(takes, clocks, strict=True)]
        timeline = Timeline(takes)
        stft = Stft.lasting(WINDOW, timeline.rate)
        room, heard = _learn_room(timeline, stft, groups, part_of(progress, 0.5, 1))
    notes = []
    for group in groups:
        if len(group) == 1:
            notes.append(f"{names[group[0]]}: shares no sound with another track, and is unchanged")
            continue
        notes += [_clock_note(names[i], names[group[0]], clocks[i]) for i in group if not single]
        if not heard[group].any():
            notes.append(
                f"{names[group[0]]}: no voice stands out on it or its neighbours; they are unchanged"
            )
            continue
        notes += [f"{names[i]}: has no voice of its own, only the others'" for i in group if not heard[i]]
    return Session(timeline, stft, room, [note for note in notes if note])


def stream(session: Session, progress: Progress = no_progress) -> Iterator[tuple[int, Block]]:
    """Yield a recording's index and its next block of (samples, channels), until all are complete."""
    timeline = session.timeline

    def work(audio: Block, first: int) -> Real:
        tracks = np.ascontiguousarray(audio.T)
        found = remove_bleed(tracks, session.room, session.stft, timeline.rate, first)
        found[0] -= found[1] * tracks  # shutting takes this much away already
        return found.transpose(0, 2, 1)

    threads = Threads(min(count_cores(), AT_ONCE))
    shared = SHARED_SECONDS * timeline.rate
    yield from timeline.corrected(stream_segments(timeline, work, 2, shared, threads, progress))


def debleed(
    tracks: Mapping[str, ArrayLike] | ArrayLike,
    rate: Mapping[str, int] | int,
    *,
    progress: Progress = no_progress,
    notify: Callable[[str], object] = logging.getLogger("cmfsep").warning,  # noqa: B008
) -> dict[str, Real] | Real:
    """Return each talker's track without the other talkers, in the shape that it came in.

    tracks: a dict of them by name, or one array of (samples, channels) with a talker on each channel.
    rate: of all tracks, or a dict of each one's.
    notify: is told of a track that shares no sound, has no voice of its own, or is on another clock.
    """
    check_callback("notify", notify)
    check_callback("progress", progress)
    named = dict(tracks) if isinstance(tracks, Mapping) else {"the tracks": tracks}
    if isinstance(rate, Mapping) and rate.keys() != named.keys():
        raise CmfsepError(
            f"rate has the names {list(rate)}; expected a number, or one for each of {list(named)}"
        )
    for name in named:
        check_type("a track's name", name, str, "text")
    recordings = [
        ArrayRecording(audio, rate[name] if isinstance(rate, Mapping) else rate, name)
        for name, audio in named.items()
    ]
    session = survey(recordings, part_of(progress, 0, SURVEY_SHARE))
    for note in session.notes:
        notify(note)
    blocks: list[list[Block]] = [[] for _ in named]
    for index, block in stream(session, part_of(progress, SURVEY_SHARE, 1)):
        blocks[index].append(block)
    cleaned = {
        name: np.concatenate(own).reshape(np.shape(audio))
        for (name, audio), own in zip(named.items(), blocks, strict=True)
    }
    return cleaned if isinstance(tracks, Mapping) else cleaned["the tracks"]


def check_count(recordings: int) -> None:
    if not 1 <= recordings <= MAX_TRACKS:
        raise CmfsepError(f"there are {recordings} tracks; expected 2 to {MAX_TRACKS}")


def _track_names(recordings: Sequence[Recording]) -> list[str]:
    check_count(len(recordings))
    if len(recordings) > 1:
        return [recording.name for recording in recordings]
    name, channels = recordings[0].name, recordings[0].channels
    if channels == 1:
        raise CmfsepError(f"{name}: is a single track; give one for each talker, or split it with `separate`")
    if channels > MAX_TRACKS:
        raise CmfsepError(f"{name}: has {channels} channels; expected 2 to {MAX_TRACKS}, one for each talker")
    return [f"{name}, channel {number}" for number in range(1, channels + 1)]


def _measure_take(recording: Recording, single: bool) -> tuple[Take, list[Fingerprint]]:
    axes = np.eye(recording.channels, dtype=np.float32)
    if not single and recording.channels > 1:
        axes = measure(recording, inclusive=False).axis[:, None]
    peaks = np.full(axes.shape[1], 1e-30, np.float32)

    def tracks() -> Iterator[Block]:
        for block in recording.blocks():
            yield (mixed := block @ axes)
            np.maximum(peaks, [np.abs(track).max() for track in mixed.T], out=peaks)

    fingerprints = fingerprint(tracks(), len(peaks), recording.rate)
    return Take(recording, axes, np.reciprocal(peaks)), fingerprints


def _learn_room(
    timeline: Timeline, stft: Stft, groups: list[list[int]], progress: Progress
) -> tuple[Room, NDArray[np.bool_]]:
    """Each track's room tone and each talker's bleed on the bins of `stft`, and whose voice was heard."""
    short = Stft.lasting(FRAME_SECONDS, timeline.rate, 2)
    edges = np.unique(np.geomspace(2, short.bins + 2, BANDS + 1).round().astype(int) - 2)
    speech = slice(*np.searchsorted(edges[:-1] * timeline.rate / short.size, SPEECH))
    length = SLICE * short.hop
    bands = np.zeros((-(-timeline.length // length), timeline.channels, len(edges) - 1), np.float32)
    fine = np.zeros((len(bands), SLICE, timeline.channels), np.float32)
    before, done = np.zeros((short.hop, timeline.channels), np.float32), 0
    for block in even_blocks(timeline, 8 * length):
        slices = -(-len(block) // length)
        audio = np.concatenate(
            [before, np.pad(block, ((0, slices * length - len(block)), (0, 0)), "symmetric")]
        )
        frames, before = short.frames(audio.T)[:, 1:-1], audio[-short.hop :]
        levels = np.add.reduceat(power(short.transform(frames)), edges[:-1], axis=2)
        levels = levels.swapaxes(0, 1).reshape(slices, SLICE, timeline.channels, -1)
        bands[done : done + slices], fine[done : done + slices] = (
            levels.mean(axis=1),
            levels[..., speech].sum(3),
        )
        done += slices
        progress(done / len(bands))
    tone = room_tone(bands, speech)
    bleed, heard = np.zeros((timeline.channels, *tone.shape), np.float32), np.zeros(timeline.channels, bool)
    for group in groups:
        if len(group) > 1:
            found = crosstalk_gains(bands[:, group], fine[:, :, group], tone[group], speech)
            bleed[np.ix_(group, group)], heard[group] = found
    centres = (edges[:-1] + edges[1:] - 1) / 2 * stft.size / short.size
    spread = np.array(
        [np.interp(np.arange(stft.bins), centres, row) for row in np.eye(len(centres))], np.float32
    )
    tone /= np.diff(edges)
    return Room(bleed @ spread, np.maximum(tone @ spread, TINY)), heard


def _clock_note(name: str, first: str, clock: Clock) -> str:
    found = []
    if abs(clock.start) > 0.05:  # less is the time that sound takes
        found.append(f"starts {abs(clock.start):.2f} s {'later' if clock.start > 0 else 'earlier'}")
    if abs(drift := 1e6 * (1 / clock.speed - 1)) > 5:
        found.append(f"runs {abs(drift):.0f} ppm {'faster' if drift > 0 else 'slower'}")
    return f"{name}: {' and '.join(found)} than {first}, and keeps its own timing" if found else ""
