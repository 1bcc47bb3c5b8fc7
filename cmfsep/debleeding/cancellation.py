"""Crosstalk cancellation, for one segment of tracks on one clock.

In each bin, a weighted least-squares filter predicts the bleed from the others' own tracks. Subtracting it
leaves the owner's voice as it was, and a Wiener gain turns what is missed down to the room tone.
Spectra are (tracks, frames, bins).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Complex, Real, power
from cmfsep.dsp.hum import find_hum
from cmfsep.dsp.levels import ramp
from cmfsep.dsp.smoothing import smooth
from cmfsep.dsp.stft import Stft
from cmfsep.kernels.bleed import follow_bleed

WINDOW = 0.128  # seconds. All counts of frames below are of a quarter of this.
TOP = 8000  # Hz; above it the bleed is only turned down
ROUNDS = 4  # half of them only for talkers who overlap
CHUNK = 48  # frames that are rendered at once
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


def remove_bleed(audio: Real, room: Room, stft: Stft, rate: int, start: int) -> Real:
    """(tracks, samples) -> (2, tracks, samples): what to subtract, and how far each is shut, 0 to 1.

    start: where these samples are in the whole.
    """
    low = min(stft.bins, round(TOP * stft.size / rate) + 1)
    spectra = np.stack([stft.analyse(track)[:, :low].copy() for track in audio])
    # Hum is no part of the bleed, and goes on evenly under all that is done to the rest.
    hums = [find_hum(spectrum, stft, rate) for spectrum in spectra]
    for spectrum, hum in zip(spectra, hums, strict=True):
        spectrum -= 0 if hum is None else hum
    tracks = _Tracks(spectra, room.bleed[:, :, :low], room.tone[:, :low], room.delays)
    for done in range(ROUNDS):
        overlapping = (tracks.speaking & (tracks.speaking.sum(axis=0) > 1)).any(axis=1)
        for track in np.argsort(-tracks.speaking.sum(axis=1), kind="stable"):
            if done < ROUNDS / 2 or overlapping[track]:
                tracks.improve(track)
    result = np.zeros((2, *audio.shape), np.float32)
    for track, samples in enumerate(audio):
        shut = tracks.shut(track)
        white = np.random.default_rng([start, track]).standard_normal(samples.shape, np.float32)
        hiss, frames = stft.frames(white / np.sqrt(np.mean(stft.window**2))), stft.frames(samples)
        removed = np.empty((len(frames), stft.bins), np.complex64)
        for first in range(0, len(frames), CHUNK):
            part = slice(max(first - 1, 0), first + CHUNK + 1)  # with the neighbours that are blurred in
            spectrum, filler = stft.transform(frames[part]), stft.transform(hiss[part])
            spectrum[:, :low] = spectra[track, part]
            rest, missed = tracks.rest[track, part], tracks.missed[track, part]
            spectrum -= _cleaned(spectrum, rest, missed, shut[part], room.tone[track], filler)
            removed[first : first + CHUNK] = spectrum[first - part.start :][:CHUNK]
        result[0, track] = stft.synthesise(removed, len(samples))
        result[1, track] = np.interp(np.arange(len(samples)), stft.centres(len(samples)), shut)
    for first, last in room.interludes:
        if first < start + audio.shape[1] and last > start:
            places = np.arange(start, start + audio.shape[1])
            result *= ramp(np.minimum(places - first, last - places), stft.size, 0)
    return result


def _cleaned(
    spectrum: Complex, rest: Complex, missed: Real, shut: Real, tone: Real, hiss: Complex
) -> Complex:
    """One track without its bleed, given the `rest` of its low bins. `hiss` has unit power."""
    low = rest.shape[1]
    cleaned = np.concatenate([rest, spectrum[:, low:]], axis=1)
    level = smooth(power(cleaned))
    gains = np.empty_like(level)
    gains[:, :low] = 1 - missed / (level[:, :low] + missed + 1e-30)
    kept, was = (power(x[:, low // 2 : low]).sum(axis=1) + 1e-30 for x in (rest * gains[:, :low], spectrum))
    gains[:, low:] = np.sqrt(np.minimum(kept / was, 1))[:, None]
    gains += shut[:, None] * np.minimum(2 * tone / (level + tone) - gains, 0)
    cleaned *= gains
    # The room tone that was turned down with the bleed is put back, unless the track had none just then.
    passed = np.square(gains)
    cleaned += np.sqrt((1 - passed) * np.maximum(np.minimum(tone, 4 * level) - passed * level, 0)) * hiss
    return cleaned


class _Tracks:
    """Each talker's voice on their own track. Knowing one better helps to take it out of the others."""

    def __init__(self, spectra: Complex, bleed: Real, tone: Real, delays: NDArray[np.intp]) -> None:
        self.spectra, self.bleed, self.tone, self.delays = spectra, bleed, tone, delays
        self.rest, self.voices = spectra.copy(), np.empty_like(spectra)
        self.missed = np.empty(spectra.shape, np.float32)  # the power of the bleed in the rest
        self.speaking = np.zeros(spectra.shape[:2], bool)
        self.reverberation = _ring(power(spectra))
        for track in range(len(spectra)):
            self._find_voice(track, self._expected(track), 0)
        self.reverberation = _ring(power(self.voices))

    def improve(self, track: int) -> None:
        expected = self._expected(track)
        noise = smooth(power(self.voices[track]), share=0.15) + self.tone[track] + MISFIT * expected
        rest, missed = self.spectra[track].copy(), MISSED * expected
        for talker in np.flatnonzero(self.speaking.any(axis=1) & self.bleed[track].any(axis=1)):
            level, delay = self.bleed[track, talker], self.delays[track, talker]
            others = np.maximum(expected - level * _later(self.reverberation[talker], delay), 0)
            bleed, variance = follow_bleed(
                _later(self.voices[talker], delay) * np.sqrt(level),
                rest,
                1 / (noise + others),
                block=BLOCK,
                keep=_keep(_later(self.speaking[talker], delay)),
                always=ALWAYS,
                ridge=RIDGE,
                lead=LEAD,
            )
            rest -= bleed
            missed += CORRELATED * variance
        self.rest[track] = rest
        self._find_voice(track, missed, CAUTION * expected)
        self.reverberation[track] = _ring(power(self.voices[track]))

    def shut(self, track: int) -> Real:
        """(frames,): 1 where only others speak, and 0 where the owner or nobody does."""
        others = self._heard_on(track, self.speaking)[self.bleed[track].any(axis=1)].any(axis=0)
        return smooth((others & ~self.speaking[track]).astype(np.float32), 0)

    def _expected(self, track: int) -> Real:
        """The power of all bleed in a track."""
        result: Real = np.einsum("jf,jtf->tf", self.bleed[track], self._heard_on(track, self.reverberation))
        return result

    def _heard_on(self, track: int, talkers: NDArray[Any]) -> NDArray[Any]:
        delays = self.delays[track]
        return np.array([*map(_later, talkers, delays)]) if delays.any() else talkers

    def _find_voice(self, track: int, missed: Real, caution: Real | float) -> None:
        level = power(self.rest[track])
        self.missed[track] = missed
        self.speaking[track] = speaking = _speaking(level, missed + caution + self.tone[track])
        self.voices[track] = self.rest[track] * (speaking[:, None] * level / (level + missed + 1e-30))


def _later(frames: NDArray[Any], delay: int) -> NDArray[Any]:
    return np.concatenate([np.zeros_like(frames[:delay]), frames[:-delay]]) if delay else frames


def _ring(level: Real) -> Real:
    """(..., frames, bins) of power as a room draws it out, in place."""
    level *= 1 - ECHO
    for frame in range(1, level.shape[-2]):
        level[..., frame, :] += ECHO * level[..., frame - 1, :]
    return level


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
