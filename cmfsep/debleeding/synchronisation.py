"""Time offset and sample-rate offset between recorders, from the sound that their tracks share.

Correlating loudness envelopes places a track to some milliseconds. GCC-PHAT (Knapp and Carter, 1976) on
one-bit fingerprints of the waveforms then scores that match, and its peaks' slope over time is the drift.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmfsep.audio.recording import Block
from cmfsep.audio.resampling import resample_blocks
from cmfsep.kernels import fourier

Floats = NDArray[np.float64]

FINGERPRINT_RATE = 4000
# A fingerprint has one level for this many samples of its waveform.
LEVEL_HOP = 40
# Two recorders' sample rates differ by at most this fraction.
MAX_DRIFT = 300e-6
# A phrase is a run of levels that is sought in the other track.
PHRASE_LEVELS = 1500
MAX_PHRASES = 24
# Phrases' offsets may disagree by this much, since sound takes time to cross a room.
SLACK_SECONDS = 0.04
# A piece is a run of the waveform that is sought in the other track.
PIECE_SAMPLES = 4096
MAX_PIECES = 128
# A piece is sought this far to either side of where loudness puts it.
REACH_SAMPLES = 320
# A drift is believed only if this many pieces agree on it.
MIN_AGREEING_PIECES = 5
# Less drift than this from end to end is put down to heads that move, and not to the clocks.
MIN_DRIFT_SECONDS = 0.001


class Clock(NamedTuple):
    """A track's own time t is `start + speed * t` on another's."""

    start: float = 0.0
    speed: float = 1.0

    def within(self, outer: "Clock") -> "Clock":
        return Clock(outer.start + outer.speed * self.start, outer.speed * self.speed)

    @property
    def inverse(self) -> "Clock":
        return Clock(-self.start / self.speed, 1 / self.speed)


@dataclass(frozen=True)
class Fingerprint:
    """Enough of a track to find it in another, in 5 MB an hour.

    signs: of the waveform's slope, eight to a byte. levels: the log loudness, every LEVEL_HOP samples.
    """

    signs: NDArray[np.uint8]
    levels: NDArray[np.float32]

    @property
    def length(self) -> int:
        return 8 * len(self.signs)

    @cached_property
    def changes(self) -> NDArray[np.float32]:
        changes = np.zeros_like(self.levels)
        changes[2:-2] = (self.levels[4:] - self.levels[:-4]).clip(-1.5, 1.5)
        return changes

    def level(self, first: float) -> float:
        """The level of the loudest moment in the piece that starts at sample `first`."""
        start = max(int(first // LEVEL_HOP), 0)
        stop = max(int(first + PIECE_SAMPLES) // LEVEL_HOP, 0)
        return float(self.levels[start:stop].max(initial=-99))

    def piece(self, first: int, length: int = PIECE_SAMPLES) -> Floats:
        """The `length` signs from `first` on, less their mean, with zeros outside the track."""
        start, stop = np.clip([first, first + length], 0, self.length)
        bits = np.unpackbits(self.signs[start // 8 : -(-stop // 8)])[start % 8 :][: stop - start]
        piece = np.zeros(length)
        piece[start - first :][: len(bits)] = bits - bits.sum() / max(len(bits), 1)
        return piece

    def filled(self, gaps: Sequence[tuple[float, float]]) -> "Fingerprint":
        """A copy with silence in the gaps, which are each (time, seconds)."""
        times, seconds = np.transpose(gaps)

        def fill(values: NDArray[Any], rate: float, silence: float) -> NDArray[Any]:
            counts = np.diff(np.rint(seconds.cumsum() * rate).astype(int), prepend=0)
            parts = np.split(values, np.rint(times * rate).astype(int).clip(0))
            return np.concatenate(
                [np.pad(x, (0, n), constant_values=silence) for x, n in zip(parts, [*counts, 0], strict=True)]
            )

        signs = np.packbits(fill(np.unpackbits(self.signs), FINGERPRINT_RATE, 0))
        return Fingerprint(signs, fill(self.levels, FINGERPRINT_RATE / LEVEL_HOP, float(self.levels.min())))


def fingerprint(blocks: Iterable[Block], tracks: int, rate: int) -> list[Fingerprint]:
    """Each track's fingerprint, from blocks of (samples, tracks)."""
    held = np.zeros((1, tracks))
    signs, energies = [], []
    for block in resample_blocks(blocks, tracks, rate, FINGERPRINT_RATE):
        held = np.concatenate([held, block])
        whole = (len(held) - 1) // LEVEL_HOP * LEVEL_HOP
        slopes = np.diff(held[: whole + 1], axis=0)
        held = held[whole:]
        signs.append(np.packbits(slopes > 0, axis=0))
        energies.append(
            np.sqrt(np.square(slopes).reshape(-1, LEVEL_HOP, tracks).sum(axis=1)).astype(np.float32)
        )
    return [
        Fingerprint(own.copy(), _logs(loudness))
        for own, loudness in zip(np.concatenate(signs).T, np.concatenate(energies).T, strict=True)
    ]


def _logs(loudness: NDArray[np.float32]) -> NDArray[np.float32]:
    if not loudness.any():
        return loudness
    return np.asarray(np.log(loudness + 2 * np.quantile(loudness[loudness > 0], 0.1)), np.float32)


def match(track: Fingerprint, other: Fingerprint) -> Clock | None:
    """A track's clock on the other's, if they share sound."""
    if not (track.changes.any() and other.changes.any()):
        return None
    guesses = [Clock(), *_by_loudness(track.changes, other.changes)]
    scores = {}
    for guess in guesses:
        score, clock = _by_waveform(track, other, guess)
        scores[clock] = score
    proven = [clock for clock, score in scores.items() if score > 1]
    # A score rests on a bounded sample. Where sound repeats, the clock that pairs more of it wins.
    return max(proven, key=lambda clock: scores[clock] * np.ptp(_shared(track, other, clock)), default=None)


def _shared(track: Fingerprint, other: Fingerprint, clock: Clock) -> tuple[float, float]:
    """The track's first and last samples that the other has too."""
    end = (other.length - clock.start * FINGERPRINT_RATE) / clock.speed
    return max(-clock.start / clock.speed * FINGERPRINT_RATE, 0), min(track.length, end)


def phrase_offsets(track: NDArray[np.float32], other: NDArray[np.float32]) -> tuple[Floats, Floats, Floats]:
    """From changes of loudness: some phrases' times, their offsets in seconds, and how well those fit."""
    length = min(PHRASE_LEVELS, len(track))
    firsts = np.linspace(0, len(track) - length, min(2 * len(track) // length - 1, MAX_PHRASES)).astype(int)
    size = 1 << (len(other) + length).bit_length()
    spectrum = np.fft.rfft(other, size)
    offsets, strengths = np.zeros((2, len(firsts)))
    for index, first in enumerate(firsts):
        phrase = track[first : first + length]
        fits = np.roll(np.fft.irfft(spectrum * np.fft.rfft(phrase, size).conj(), size), length)
        offsets[index] = (fits.argmax() - length - first) * LEVEL_HOP / FINGERPRINT_RATE
        strengths[index] = fits.max() / (np.linalg.norm(phrase) + 1e-9)
    return (firsts + length / 2) * LEVEL_HOP / FINGERPRINT_RATE, offsets, strengths


def _by_loudness(track: NDArray[np.float32], other: NDArray[np.float32]) -> list[Clock]:
    """The clocks on which most of a track's phrases agree, or that fit one of them best."""
    if len(track) > len(other):
        return [clock.inverse for clock in _by_loudness(other, track)]
    times, offsets, strengths = phrase_offsets(track, other)
    agree = np.abs(offsets - offsets[:, None]) <= SLACK_SECONDS + MAX_DRIFT * np.abs(times - times[:, None])
    clocks = []
    for best in sorted({int(np.argmax(agree @ strengths)), int(strengths.argmax())}):
        when = times[agree[best]]
        found = offsets[agree[best]]
        # The prior keeps a few phrases close together from giving a wild drift.
        spread = when - when.mean()
        drift = spread @ found / (spread @ spread + (SLACK_SECONDS / 4 / MAX_DRIFT) ** 2)
        clocks.append(Clock(found.mean() - drift * when.mean(), 1 + drift))
    return clocks


def _by_waveform(track: Fingerprint, other: Fingerprint, guess: Clock) -> tuple[float, Clock]:
    """The best clock near a guess, and its score, where 1 is more than chance ever gives."""
    first, last = _shared(track, other, guess)
    if last - first < PIECE_SAMPLES / 4:
        return 0.0, guess
    count = int(np.clip((last - first) // PIECE_SAMPLES, 1, MAX_PIECES))
    places = liveliest(track, np.linspace(first, last, count + 1).astype(int))
    theirs = np.rint(guess.start * FINGERPRINT_RATE + guess.speed * places).astype(int)
    fits = gcc_phat(np.array([*map(track.piece, places)]), np.array([*map(other.piece, theirs)]))
    evidence = np.minimum(np.roll(fits, REACH_SAMPLES, axis=1)[:, : 2 * REACH_SAMPLES + 1], 100)
    # Each talker is a straight ridge in the evidence, at their own delay, and the drift is the ridges' slope.
    middle = places.mean()
    span = max(int(np.ptp(places)), PIECE_SAMPLES)
    steps = int(min(MAX_DRIFT * span * 2, REACH_SAMPLES / 2))
    drifts = np.arange(-steps, steps + 1) / span
    drifts = drifts[np.argsort(np.abs(drifts), kind="stable")]
    lags = np.arange(-REACH_SAMPLES // 2, REACH_SAMPLES // 2 + 1)
    pieces = np.arange(count)
    shifts = np.rint(drifts[:, None] * (places - middle)).astype(int)
    moved = np.lib.stride_tricks.sliding_window_view(evidence, len(lags), axis=1)
    ridges = (
        np.array([moved[pieces, REACH_SAMPLES + lags[0] + shift].sum(axis=0) for shift in shifts]) - count
    )
    best = int(np.square(ridges).sum(axis=1).argmax())
    on_ridge = evidence[pieces, REACH_SAMPLES + lags[ridges[best].argmax()] + shifts[best]]
    if np.sum(on_ridge > 20) < MIN_AGREEING_PIECES:
        # A line through a few pieces may only join one talker's delay to another's, so the guess's is kept.
        best = 0
    speed = guess.speed + drifts[best]
    middle_in_other = guess.start + (guess.speed * middle + lags[ridges[best].argmax()]) / FINGERPRINT_RATE
    if abs(speed - 1) * span < MIN_DRIFT_SECONDS * FINGERPRINT_RATE:
        speed = 1.0
    score = ridges[best].max() / (40 + 12 * np.sqrt(count))
    return score, Clock(middle_in_other - speed * middle / FINGERPRINT_RATE, speed)


def liveliest(track: Fingerprint, edges: NDArray[np.intp]) -> NDArray[np.intp]:
    """Between each two edges, where the piece starts in which the loudness changes most."""
    totals = np.cumsum(np.abs(track.changes), dtype=np.float64)
    width = PIECE_SAMPLES // LEVEL_HOP
    places = []
    for start, stop in zip(edges[:-1] // LEVEL_HOP, edges[1:] // LEVEL_HOP, strict=True):
        sums = totals[start + width : stop] - totals[start : max(stop - width, start)]
        places.append(LEVEL_HOP * (start + (sums.argmax() if len(sums) else 0)))
    return np.array(places)


def gcc_phat(ours: Floats, theirs: Floats) -> NDArray[np.float32]:
    """The squared GCC-PHAT at each circular lag. For unrelated sounds it is 1 on average."""
    size = ours.shape[-1]
    spectra = np.empty((2, ours.size // size, size // 2 + 1), np.complex64)
    starts = np.arange(0, ours.size, size)
    window = np.ones(size, np.float32)
    for pieces, spectrum in zip((ours, theirs), spectra, strict=True):
        fourier.analyse(pieces.astype(np.float32).ravel(), starts, window, spectrum)
    cross = spectra[1] * spectra[0].conj()
    fits = np.zeros(ours.size, np.float32)
    fourier.synthesise(cross * (1 / (np.abs(cross) + np.float32(1e-12))), window, size, fits)
    return np.square(fits).reshape(ours.shape)
