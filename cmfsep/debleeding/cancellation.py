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

# This is in seconds. The frames that are counted below are a quarter of it apart.
WINDOW = 0.128
# Above this frequency the bleed is not subtracted, but only turned down.
MAX_FILTER_HZ = 8000
# The second half of the rounds is only for talkers who overlap another.
ROUNDS = 4
# Room tone is made from this many frames of noise.
NOISE_FRAMES = 128
# This share of a frame's power is still in the room in the next frame.
DECAY_PER_FRAME = 0.45

# This is the precision of the prior on each of the filter's taps, which grows with the tap's lag.
RIDGE = 2 ** np.abs(np.arange(-7, 2, dtype=np.float32))
LOOKAHEAD_FRAMES = 1
# The filter is constant over a block.
BLOCK_FRAMES = 8
# A talker is taken to keep still for about this many frames of speech.
MEMORY_FRAMES = 35
# What is known of a talker's position ages this many times as fast while they are silent.
SILENT_AGEING = 8
# Every block of the segment has at least this weight in a filter, however distant it is.
DISTANT_WEIGHT = 0.02
# This share of the bleed's power counts as noise in the fit.
MISFIT_SHARE = 0.1
# This share of the bleed's power is expected to be left after subtraction.
MISSED_SHARE = 0.02
# The fit's own variance is multiplied by this, since frames that overlap are not independent.
VARIANCE_INFLATION = 2.0

# In detecting the owner's speech, this share of the bleed's power is allowed for beside what is left of it.
CAUTION_SHARE = 0.06
# A cell's power beyond this many times its expected bleed and room tone is the owner's speech.
SPEECH_MARGIN = 4
# Speech starts where a frame's excess power is more than this many times its expected power.
ONSET_THRESHOLD = 1.0
# Speech extends both ways from there for as long as that ratio stays above this.
SUSTAIN_THRESHOLD = 0.25
# Speech is widened by these frames, for soft consonants before it and the room's decay after it.
PRE_ROLL_FRAMES = 2
HANGOVER_FRAMES = 5


@dataclass(frozen=True)
class Room:
    """What is known of the room before any bleed is removed.

    bleed: (tracks, talkers, bins), each talker's power on a track over that on their own.
    tone: (tracks, bins), the power of the room tone.
    delays: (tracks, talkers), how many frames late a talker's echo is on a track.
    interludes: spans of samples in which nobody speaks.
    """

    bleed: Real
    tone: Real
    delays: NDArray[np.intp]
    interludes: Sequence[tuple[int, int]] = ()

    def outside_interludes(self, start: int, length: int, fade: int) -> Real:
        """A gain for `length` samples from `start`, which falls to zero over `fade` in an interlude."""
        gains = np.ones(length, np.float32)
        for first, last in self.interludes:
            if first < start + length and last > start:
                places = np.arange(start, start + length)
                gains *= ramp(np.minimum(places - first, last - places), fade, 0)
        return gains


def remove_bleed(audio: Real, room: Room, stft: Stft, rate: int, start: int) -> Real:
    """(tracks, samples) -> (2, tracks, samples): what to subtract, and how far each is shut, 0 to 1.

    start: the index of the first of these samples in the whole recording.
    """
    low = min(stft.bins, round(MAX_FILTER_HZ * stft.size / rate) + 1)
    spectra = stft.analyse(audio, low)
    # Hum is no part of the bleed, and goes on evenly under all that is done to the rest.
    for spectrum in spectra:
        hum = find_hum(spectrum, stft, rate)
        if hum is not None:
            spectrum -= hum
    tracks = _Tracks(spectra, room.bleed[:, :, :low].copy(), room.tone[:, :low], room.delays)
    for round_number in range(ROUNDS):
        overlapping = (tracks.speaking & (tracks.speaking.sum(axis=0) > 1)).any(axis=1)
        for track in np.argsort(-tracks.speaking.sum(axis=1), kind="stable"):
            if round_number < ROUNDS / 2 or overlapping[track]:
                tracks.improve(track)
    result = np.empty((2, *audio.shape), np.float32)
    for track, samples in enumerate(audio):
        shut = tracks.shut(track)
        rest = tracks.rest[track]
        missed = tracks.missed[track]
        removed = stft.analyse(samples)
        removed[:, :low] = spectra[track]
        order = np.random.default_rng([start, track]).integers(
            NOISE_FRAMES, size=len(removed), dtype=np.int32
        )
        treble = _treble_gains(spectra[track], rest, missed)
        gate_bleed(removed, rest, missed, treble, shut, room.tone[track], _unit_noise(stft), order)
        result[0, track] = stft.synthesise(removed, len(samples))
        result[1, track] = stft.envelope(shut, len(samples))
    return result * room.outside_interludes(start, audio.shape[1], stft.size)


def _treble_gains(heard: Complex, rest: Complex, missed: Real) -> Real:
    """(frames,): above the low bins, a frame is turned down as their top octave was."""
    octave = np.s_[:, rest.shape[1] // 2 :]
    heard = heard[octave]
    missed = missed[octave]
    level = power(rest[octave])
    kept = (level * (1 - missed / (smooth(level) + missed + 1e-30)) ** 2).sum(axis=1)
    return np.asarray(np.sqrt(np.minimum((kept + 1e-30) / (power(heard).sum(axis=1) + 1e-30), 1)))


@lru_cache(maxsize=1)
def _unit_noise(stft: Stft) -> Complex:
    """Frames that, in any random order, make a noise of unit power in each bin."""
    frames = (
        np.random.default_rng(0).standard_normal((NOISE_FRAMES, 2 * stft.bins), np.float32).view(np.complex64)
    )
    return np.asarray(frames / np.sqrt(power(stft.make_consistent(frames))[3:-3].mean()))


class _Tracks:
    """Each talker's voice on their own track. Knowing one better helps to take it out of the others.

    rest: the spectra less the predicted bleed. missed: the power of the bleed that is left in them.
    """

    def __init__(self, spectra: Complex, bleed: Real, tone: Real, delays: NDArray[np.intp]) -> None:
        self.spectra = spectra
        self.bleed = bleed
        self.tone = tone
        self.delays = delays
        self.rest = list(spectra)
        self.voices = list(spectra)
        self.missed = [np.zeros(spectra.shape[1:], np.float32)] * len(spectra)
        self.speaking = np.zeros(spectra.shape[:2], bool)
        always = np.ones(spectra.shape[1], np.float32)
        self.reverberation = [keep_voice(x, self.missed[0], always, DECAY_PER_FRAME)[1] for x in spectra]
        # Finding a voice changes its reverberation, so all the expected bleed is computed first.
        expected_bleed = [self._expected(track) for track in range(len(spectra))]
        for track, expected in enumerate(expected_bleed):
            self._find_voice(track, expected, 0)

    def improve(self, track: int) -> None:
        expected = self._expected(track)
        own = smooth(power(self.voices[track]), share=0.15) + self.tone[track] + MISFIT_SHARE * expected
        rest = self.spectra[track].copy()
        doubt = MISSED_SHARE / VARIANCE_INFLATION * expected
        talkers = np.flatnonzero(self.speaking.any(axis=1) & self.bleed[track].any(axis=1))
        for talker in talkers:
            level = self.bleed[track, talker]
            delay = self.delays[track, talker]
            noise = own
            if len(talkers) > 1:
                # The other talkers' bleed is noise to this talker's filter.
                noise = own + np.maximum(expected - level * _delayed(self.reverberation[talker], delay), 0)
            cancel_bleed(
                _delayed(self.voices[talker], delay),
                level,
                rest,
                noise,
                doubt,
                block=BLOCK_FRAMES,
                keep=_keep(_delayed(self.speaking[talker], delay)),
                always=DISTANT_WEIGHT,
                ridge=RIDGE,
                lead=LOOKAHEAD_FRAMES,
            )
        self.rest[track] = rest
        self._find_voice(track, VARIANCE_INFLATION * doubt, CAUTION_SHARE * expected)

    def shut(self, track: int) -> Real:
        """(frames,): 1 where only others speak, and 0 where the owner or nobody does."""
        speaking = np.array([*map(_delayed, self.speaking, self.delays[track])])
        others = speaking[self.bleed[track].any(axis=1)]
        return smooth((others.any(axis=0) & ~self.speaking[track]).astype(np.float32), 0)

    def _expected(self, track: int) -> Real:
        """The power of all bleed in a track."""
        total = np.zeros(self.spectra.shape[1:], np.float32)
        for talker in np.flatnonzero(self.bleed[track].any(axis=1)):
            reverberation = _delayed(self.reverberation[talker], self.delays[track, talker])
            total += self.bleed[track, talker] * reverberation
        return total

    def _find_voice(self, track: int, missed: Real, caution: Real | float) -> None:
        rest = self.rest[track]
        self.missed[track] = missed
        self.speaking[track] = _speaking(power(rest), missed + caution + self.tone[track])
        speaking = self.speaking[track].astype(np.float32)
        self.voices[track], self.reverberation[track] = keep_voice(rest, missed, speaking, DECAY_PER_FRAME)


def _delayed(frames: NDArray[Any], delay: int) -> NDArray[Any]:
    return np.concatenate([np.zeros_like(frames[:delay]), frames[:-delay]]) if delay else frames


def _speaking(level: Real, expected: Real) -> NDArray[np.bool_]:
    """The frames in which a track has more than the bleed and the tone that are expected in it."""
    excess = np.maximum(level - SPEECH_MARGIN * expected, 0)
    evidence = smooth(excess.sum(axis=1), 0, 1 / 3) / smooth(expected.sum(axis=1), 0, 1 / 3)
    sustained = evidence > SUSTAIN_THRESHOLD
    run_numbers = np.cumsum(~sustained)
    found = sustained & np.isin(run_numbers, run_numbers[evidence > ONSET_THRESHOLD])
    widened = np.convolve(found, np.ones(PRE_ROLL_FRAMES + 1 + HANGOVER_FRAMES))
    return widened[PRE_ROLL_FRAMES : PRE_ROLL_FRAMES + len(found)] > 0


def _keep(speaking: NDArray[np.bool_]) -> Real:
    """How much of a filter holds from each block to the next."""
    ages = np.add.reduceat(np.where(speaking, 1, SILENT_AGEING), np.arange(0, len(speaking), BLOCK_FRAMES))
    keep: Real = np.exp(-(ages + np.roll(ages, 1)) / (2 * MEMORY_FRAMES), dtype=np.float32)
    return keep
