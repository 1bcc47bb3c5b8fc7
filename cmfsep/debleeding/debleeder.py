"""Take the other talkers out of each talker's track: survey all of the tracks, then a segment at a time."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arguments import check_callback, check_flag, check_type
from cmfsep.arrays import Flags, Real, power, shares
from cmfsep.audio.metadata import Metadata
from cmfsep.audio.recording import ArrayRecording, Block, Recording, check_spectrum_rate
from cmfsep.core.rendering import share_out
from cmfsep.debleeding.aligning import Filled, TrackAligner
from cmfsep.debleeding.cancellation import WINDOW, Room, remove_bleed
from cmfsep.debleeding.linking import Links, link
from cmfsep.debleeding.room import learn_room
from cmfsep.debleeding.synchronisation import Fingerprint, fingerprint
from cmfsep.debleeding.timeline import Take, TrackTimeline
from cmfsep.dsp.smoothing import smooth
from cmfsep.dsp.statistics import measure
from cmfsep.dsp.stft import Stft
from cmfsep.enhancement.denoiser import Denoiser
from cmfsep.enhancement.dereverberation import late_echo
from cmfsep.errors import CmfsepError, first_of
from cmfsep.networks.cells import WINDOW_SECONDS
from cmfsep.progress import Progress, no_progress, part_of
from cmfsep.separation.segments import AT_ONCE, stream_segments
from cmfsep.system.processors import count_cores
from cmfsep.system.threads import Threads, serial_blas

MAX_TRACKS = 16
# The progress bar gives the survey this share of the time.
SURVEY_SHARE = 0.2
# A track's loud speech has about this RMS, once its peak is one.
LOUD_RMS = 0.1
MAX_LISTED_GAPS = 20
# Neighbouring segments share this much, so that a filter is never fitted to one side of a moment alone.
SHARED_SECONDS = 2


@dataclass(frozen=True)
class Session:
    """What is learned of all the tracks before any is cleaned. notes: what a user should be told."""

    timeline: TrackTimeline
    stft: Stft
    room: Room
    notes: list[str]
    aligners: list[TrackAligner] | None
    clean: bool
    dereverb: bool

    def metadata(self, originals: Sequence[Metadata]) -> list[Metadata]:
        """Of each output, from that of each recording."""
        if not self.aligners:
            return list(originals)
        pairs = list(zip(self.aligners, originals, strict=True))
        starts = ((old.time_reference - a.lead) / a.track.rate for a, old in pairs if old.time_reference)
        start = next(starts, None)
        return [aligner.metadata(old, start) for aligner, old in pairs]


def survey(
    recordings: Sequence[Recording],
    progress: Progress = no_progress,
    *,
    align: bool = False,
    clean: bool = False,
    dereverb: bool = False,
) -> Session:
    """Several recordings are a track each. Of a single one, each channel is a track."""
    single, names = len(recordings) == 1, _track_names(recordings)
    measured, fingerprints, threads = [], [], Threads(min(count_cores(), AT_ONCE))
    with serial_blas():
        for index, (axes, scales, own) in enumerate(
            threads.stream(partial(_measure_take, single=single), recordings, AT_ONCE)
        ):
            measured.append((axes, scales))
            fingerprints += own
            progress((index + 1) / len(recordings) / 2)
        links = link(fingerprints, one_clock=single)
        takes = [
            Take(Filled(x, links.gaps[n]), *measured[n], links.clocks[n]) for n, x in enumerate(recordings)
        ]
        timeline = TrackTimeline(takes)
        stft = Stft.lasting(WINDOW, timeline.rate)
        room, heard = learn_room(timeline, stft, links, threads, part_of(progress, 0.5, 1))
    aligners = [
        TrackAligner(take.recording, start / timeline.rate, take.clock.speed, timeline.length / timeline.rate)
        for take, start in zip(takes, timeline.starts, strict=True)
    ]
    notes = list(
        _notes(names, links, heard, align, "is only cleaned" if clean or dereverb else "is unchanged")
    )
    return Session(timeline, stft, room, notes, aligners if align and not single else None, clean, dereverb)


def stream(
    session: Session, progress: Progress = no_progress, *, for_mix: Callable[[Real], None] | None = None
) -> Iterator[tuple[int, Block]]:
    """Yield a recording's index and its next block of (samples, channels), until all are complete.

    for_mix: is given blocks of (tracks + 1, samples, 1) on the common clock: the voices, then the noise.
    """
    timeline = session.timeline
    scales = np.concatenate([take.scales for take in timeline.takes])

    def corrections(blocks: Iterator[Real]) -> Iterator[Real]:
        for block in blocks:
            if for_mix:
                voices, noises = block[2:] / scales
                for_mix(np.vstack([voices.T, noises.sum(axis=1)])[:, :, None])
            yield block[:2]

    threads, done = Threads(min(count_cores(), AT_ONCE)), [0] * len(timeline.takes)
    work, layers = partial(_work, session, for_mix=bool(for_mix)), 4 if for_mix else 2
    segments = stream_segments(timeline, work, layers, SHARED_SECONDS * timeline.rate, threads, progress)
    for index, block in timeline.corrected(corrections(segments)):
        if session.aligners:
            yield from ((index, part) for part in session.aligners[index].moved(done[index], block))
        else:
            yield index, timeline.takes[index].recording.recorded(done[index], block)
        done[index] += len(block)


def _work(session: Session, audio: Block, first: int, *, for_mix: bool) -> Real:
    """(layers, samples, tracks): what `TrackTimeline.corrected` takes, then a mix's voices and noises."""
    tracks, rate = np.ascontiguousarray(audio.T), session.timeline.rate
    removed, shut = remove_bleed(tracks, session.room, session.stft, rate, first)
    noises = np.zeros_like(tracks)
    # A jingle that nobody speaks over is part of the programme, and neither noise nor echo.
    outside = session.room.outside_interludes(first, len(audio), session.stft.size)
    for n, track in enumerate(tracks):
        if session.clean or for_mix:
            noise, share = _noise_of(track - removed[n], rate)
            if session.clean:
                removed[n] += outside * noise
                shut[n] = np.maximum(shut[n], outside * share)
            # In a mix a jingle keeps the background's gain, as it may be on the quietest talker's track.
            noises[n] = noise * (1 - outside) if session.clean else noise
        if session.dereverb:
            removed[n] += outside * late_echo((track - removed[n] - noises[n])[:, None], rate)[:, 0]
    # Shutting a track takes this much of it away already.
    layers = [removed - shut * tracks, shut]
    if for_mix:
        layers += [tracks - removed - noises, noises]
    return np.stack(layers).transpose(0, 2, 1)


def _noise_of(track: Real, rate: int) -> tuple[Real, Real]:
    """And its share of each sample, for the channels and the band that the timeline does not have."""
    denoiser = Denoiser.of_any_voice(stft := Stft.lasting(WINDOW_SECONDS, rate), rate, LOUD_RMS)
    parts = denoiser.split(stft.analyse(track), 1, share_out)
    share = smooth(shares(np.sqrt(power(parts).sum(axis=2)))[1], 0)
    everywhere = np.interp(np.arange(len(track)), stft.centres(len(track)), share)
    return stft.synthesise(parts[1], len(track)), everywhere.astype(np.float32)


def debleed(
    tracks: Mapping[str, ArrayLike] | ArrayLike,
    rate: Mapping[str, int] | int,
    *,
    align: bool = False,
    clean: bool = False,
    dereverb: bool = False,
    progress: Progress = no_progress,
    notify: Callable[[str], object] = logging.getLogger("cmfsep").warning,  # noqa: B008
) -> dict[str, Real] | Real:
    """Return each talker's track without the other talkers, in the shape that it came in.

    tracks: a dict of them by name, or one array of (samples, channels) with a talker on each channel.
    rate: of all tracks, or a dict of each one's.
    align: put all on one clock, with one start and length. clean: take each one's noise and hum off too.
    dereverb: take the room's late echo off each.
    notify: is told of a track that shares no sound, has no voice of its own, or is on another clock.
    """
    check_flag("align", align)
    check_flag("clean", clean)
    check_flag("dereverb", dereverb)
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
    session = survey(
        recordings, part_of(progress, 0, SURVEY_SHARE), align=align, clean=clean, dereverb=dereverb
    )
    for note in session.notes:
        notify(note)
    blocks: list[list[Block]] = [[] for _ in named]
    for index, block in stream(session, part_of(progress, SURVEY_SHARE, 1)):
        blocks[index].append(block)
    cleaned = {
        name: np.concatenate(own).reshape(-1, *np.shape(audio)[1:])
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


def _measure_take(recording: Recording, single: bool) -> tuple[Real, Real, list[Fingerprint]]:
    """`Take.axes`, `Take.scales`, and each track's fingerprint."""
    check_spectrum_rate(recording.name, recording.rate)
    axes = np.eye(recording.channels, dtype=np.float32)
    if not single and recording.channels > 1:
        axes = measure(recording, inclusive=False).axis[:, None]
    peaks = np.full(axes.shape[1], 1e-30, np.float32)

    def tracks() -> Iterator[Block]:
        for block in recording.blocks():
            yield (mixed := np.dot(block, axes))
            np.maximum(peaks, [np.abs(track).max() for track in mixed.T], out=peaks)

    fingerprints = fingerprint(tracks(), len(peaks), recording.rate)
    return axes, np.reciprocal(peaks), fingerprints


def _notes(names: list[str], links: Links, heard: Flags, align: bool, untouched: str) -> Iterator[str]:
    timing = "is aligned with it" if align else "keeps its own timing"
    for group in links.groups:
        first = names[group[0]]
        if len(group) == 1:
            fate = f"cannot be aligned, and {untouched}" if align else f"and {untouched}"
            yield f"{first}: shares no sound with another track, {fate}"
            continue
        for n in group:
            found, (start, speed) = [], links.clocks[n]
            # A smaller offset is only the time that sound takes to cross a room.
            if abs(start) > 0.05:
                found.append(f"starts {abs(start):.2f} s {'later' if start > 0 else 'earlier'}")
            if abs(drift := 1e6 * (1 / speed - 1)) > 5:
                found.append(f"runs {abs(drift):.0f} ppm {'faster' if drift > 0 else 'slower'}")
            if found:
                yield f"{names[n]}: {' and '.join(found)} than {first}, and {timing}"
            if gaps := [f"{seconds:.3f} s at {time:.1f} s" for time, seconds in links.gaps[n]]:
                listed = first_of(gaps, MAX_LISTED_GAPS)
                if align:
                    listed += ", which are filled with silence"
                yield f"{names[n]}: lacks {listed}"
            for talker in np.flatnonzero(links.delays[n]):
                yield f"{names[n]}: has an echo of {names[talker]}, {links.delays[n, talker]:.2f} s late"
        if not heard[group].any():
            yield f"{first}: no talker bleeds between it and its neighbours, so each {untouched}"
        else:
            yield from (
                f"{names[n]}: has no voice of its own, only the others'" for n in group if not heard[n]
            )
