"""Crosstalk cancellation, for one segment of tracks on one clock.

In each bin, a weighted least-squares filter predicts the bleed from the others' own tracks. Subtracting it
leaves the owner's voice as it was, and a Wiener gain turns what is missed down to the room tone.
Spectra are (tracks, frames, bins).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Real, power
from cmfsep.dsp.hum import find_hum
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.smoothing import smooth
from cmfsep.dsp.stft import Stft
from cmfsep.kernels.bleed import cancel_bleed, gate_bleed, keep_voice

WINDOW = 0.128  # seconds. All counts of frames below are of a quarter of this.
TOP = 8000  # Hz; above it the bleed is only turned down
ROUNDS = 4  # half of them only for talkers who overlap
HISSES = 128  # frames of noise, from which room tone is made
ECHO = 0.45  # of a frame's power is still in the room in the next

# The filter
RIDGE = 2 ** np.abs(np.arange(-7, 2, dtype=np.float32))  # the prior's precision on each frame, by its lag
LEAD = 1  # of those frames looks ahead
BLOCK = 8  # frames that share a filter
MEMORY = 35  # frames of speech over which a talker is taken to keep still
RESTLESS = 8  # times as fast as that is how they move while silent
ALWAYS = 0.02  # the weight of the rest of the segment
MISFIT = 0.1  # of the bleed's power counts as noise in the fit
MISSED = 0.02  # of it is left after subtraction
CORRELATED = 2.0  # times the fit's own variance is left too, since frames that overlap are not independent

# The owner's speech
CAUTION = 0.06  # of the bleed's power is allowed for beside what is left
MARGIN = 4  # times all that is expected in a cell; what passes it is the owner's
STARTS, GOES_ON = 1.0, 0.25  # what a frame must have of that, over all that is expected in it
BEFORE, AFTER = 2, 5  # frames by which speech is widened, for soft consonants and the room's decay


@dataclass(frozen=True)
class Room:
    """bleed: (tracks, talkers, bins), power over that on the talker's own track. tone: (tracks, bins).

    delays: (tracks, talkers), in frames, of an echo. interludes: spans of samples in which nobody speaks.
    """

    bleed: Real
    tone: Real
    delays: NDArray[np.intp]
    interludes: Sequence[tuple[int, int]] = ()

    def outside_interludes(self, start: int, length: int, fade: int) -> Real:
        """A gain for so many samples from this one on, which fades to zero over `fade` in an interlude."""
        gains = np.ones(length, np.float32)
        for first, last in self.interludes:
            if first < start + length and last > start:
                places = np.arange(start, start + length)
                gains *= ramp(np.minimum(places - first, last - places), fade, 0)
        return gains


def remove_bleed(audio: Real, room: Room, stft: Stft, rate: int, start: int) -> Real:
    """(tracks, samples) -> (2, tracks, samples): what to subtract, and how far each is shut, 0 to 1.

    start: where these samples are in the whole.
    """
    low = min(stft.bins, round(TOP * stft.size / rate) + 1)
    spectra = stft.analyse(audio, low)
    # Hum is no part of the bleed, and goes on evenly under all that is done to the rest.
    for spectrum in spectra:
        if (hum := find_hum(spectrum, stft, rate)) is not None:
            spectrum -= hum
    tracks = _Tracks(spectra, room.bleed[:, :, :low].copy(), room.tone[:, :low], room.delays)
    for done in range(ROUNDS):
        overlapping = (tracks.speaking & (tracks.speaking.sum(axis=0) > 1)).any(axis=1)
        for track in np.argsort(-tracks.speaking.sum(axis=1), kind="stable"):
            if done < ROUNDS / 2 or overlapping[track]:
                tracks.improve(track)
    result = np.empty((2, *audio.shape), np.float32)
    for track, samples in enumerate(audio):
        shut, left, removed = (
            tracks.shut(track),
            (tracks.rest[track], tracks.missed[track]),
            stft.analyse(samples),
        )
        removed[:, :low] = spectra[track]
        order = np.random.default_rng([start, track]).integers(HISSES, size=len(removed), dtype=np.int32)
        gate_bleed(
            removed, *left, _treble_gains(spectra[track], *left), shut, room.tone[track], _hiss(stft), order
        )
        result[0, track] = stft.synthesise(removed, len(samples))
        result[1, track] = stft.envelope(shut, len(samples))
    return result * room.outside_interludes(start, audio.shape[1], stft.size)


def _treble_gains(heard: Complex, rest: Complex, missed: Real) -> Real:
    """(frames,): above the low bins, a frame is turned down as their top octave was."""
    octave = np.s_[:, rest.shape[1] // 2 :]
    heard, level, missed = heard[octave], power(rest[octave]), missed[octave]
    kept = (level * (1 - missed / (smooth(level) + missed + 1e-30)) ** 2).sum(axis=1)
    return np.asarray(np.sqrt(np.minimum((kept + 1e-30) / (power(heard).sum(axis=1) + 1e-30), 1)))


@lru_cache(maxsize=1)
def _hiss(stft: Stft) -> Complex:
    """Frames that, in any random order, make a noise of unit power in each bin."""
    frames = np.random.default_rng(0).standard_normal((HISSES, 2 * stft.bins), np.float32).view(np.complex64)
    return np.asarray(frames / np.sqrt(power(stft.make_consistent(frames))[3:-3].mean()))


class _Tracks:
    """Each talker's voice on their own track. Knowing one better helps to take it out of the others.

    rest: the spectra less the bleed that was predicted. missed: the power of the bleed in that.
    """

    def __init__(self, spectra: Complex, bleed: Real, tone: Real, delays: NDArray[np.intp]) -> None:
        self.spectra, self.bleed, self.tone, self.delays = spectra, bleed, tone, delays
        self.rest, self.voices = list(spectra), list(spectra)
        self.missed = [np.zeros(spectra.shape[1:], np.float32)] * len(spectra)
        self.speaking = np.zeros(spectra.shape[:2], bool)
        always = np.ones(spectra.shape[1], np.float32)
        self.reverberation = [keep_voice(x, self.missed[0], always, ECHO)[1] for x in spectra]
        for track, expected in enumerate([self._expected(track) for track in range(len(spectra))]):
            self._find_voice(track, expected, 0)

    def improve(self, track: int) -> None:
        expected = self._expected(track)
        own = smooth(power(self.voices[track]), share=0.15) + self.tone[track] + MISFIT * expected
        rest, doubt = self.spectra[track].copy(), MISSED / CORRELATED * expected
        talkers = np.flatnonzero(self.speaking.any(axis=1) & self.bleed[track].any(axis=1))
        for talker in talkers:
            level, delay, noise = self.bleed[track, talker], self.delays[track, talker], own
            if len(talkers) > 1:
                noise = own + np.maximum(expected - level * _later(self.reverberation[talker], delay), 0)
            cancel_bleed(
                *(_later(self.voices[talker], delay), level, rest, noise, doubt),
                block=BLOCK,
                keep=_keep(_later(self.speaking[talker], delay)),
                always=ALWAYS,
                ridge=RIDGE,
                lead=LEAD,
            )
        self.rest[track] = rest
        self._find_voice(track, CORRELATED * doubt, CAUTION * expected)

    def shut(self, track: int) -> Real:
        """(frames,): 1 where only others speak, and 0 where the owner or nobody does."""
        others = np.array([*map(_later, self.speaking, self.delays[track])])[self.bleed[track].any(axis=1)]
        return smooth((others.any(axis=0) & ~self.speaking[track]).astype(np.float32), 0)

    def _expected(self, track: int) -> Real:
        """The power of all bleed in a track."""
        total = np.zeros(self.spectra.shape[1:], np.float32)
        for talker in np.flatnonzero(self.bleed[track].any(axis=1)):
            total += self.bleed[track, talker] * _later(
                self.reverberation[talker], self.delays[track, talker]
            )
        return total

    def _find_voice(self, track: int, missed: Real, caution: Real | float) -> None:
        rest, self.missed[track] = self.rest[track], missed
        self.speaking[track] = _speaking(power(rest), missed + caution + self.tone[track])
        speaking = self.speaking[track].astype(np.float32)
        self.voices[track], self.reverberation[track] = keep_voice(rest, missed, speaking, ECHO)


def _later(frames: NDArray[Any], delay: int) -> NDArray[Any]:
    return np.concatenate([np.zeros_like(frames[:delay]), frames[:-delay]]) if delay else frames


def _speaking(level: Real, expected: Real) -> NDArray[np.bool_]:
    """The frames in which a track has more than the bleed and the tone that are expected in it."""
    excess = np.maximum(level - MARGIN * expected, 0)
    evidence = smooth(excess.sum(axis=1), 0, 1 / 3) / smooth(expected.sum(axis=1), 0, 1 / 3)
    going = evidence > GOES_ON
    runs = np.cumsum(~going)
    found = going & np.isin(runs, runs[evidence > STARTS])
    return np.convolve(found, np.ones(BEFORE + 1 + AFTER))[BEFORE : BEFORE + len(found)] > 0


def _keep(speaking: NDArray[np.bool_]) -> Real:
    """How much of a filter holds from each block to the next."""
    ages = np.add.reduceat(np.where(speaking, 1, RESTLESS), np.arange(0, len(speaking), BLOCK))
    keep: Real = np.exp(-(ages + np.roll(ages, 1)) / (2 * MEMORY), dtype=np.float32)
    return keep
