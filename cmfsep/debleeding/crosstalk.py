"""Crosstalk gains: the power of each talker on each track, over that on their own.

While one person speaks, the tracks' levels keep one pattern. The patterns are clustered first and only then
assigned to tracks, so that nothing rests on the tracks' gains, or on how much each person says.
"""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Flags, Real
from cmfsep.dsp.assignment import best_pairs
from cmfsep.dsp.noise_floor import pauses

AUDIBLE = 8  # dB above a track's room tone
LIVELY = 7  # dB by which a voice varies within a slice, and a fan does not
SAME = 1.8  # dB between the patterns of two slices of one voice, as a root mean square over the tracks
EXPLAINED = 5  # dB by which a slice may pass what known voices could make of it
CANDIDATES = 400  # slices among which a pattern is sought
SPARE = 6  # patterns beyond two a track, since a voice that moves is found more than once
FEW = 20  # slices; a pattern with so many counts half when tracks are handed out
DRYNESS = 6  # dB of level that a dB of dryness is worth, as a sign of the nearest microphone
ROUND_TRIP = 0.01  # the product of two talkers' bleed into each other's tracks, when one is never heard
DISTINCT = 6  # dB by which two owners must differ on their two tracks; less is one voice found twice
BAND_RANGE = 30  # times that one band's bleed may be of all bands'


def room_tone(bands: Real, speech: slice) -> Real:
    """(slices, tracks, bands) of power -> (tracks, bands), where each track is quietest but not muted."""
    tone = np.zeros(bands.shape[1:], np.float32)
    for track, own in enumerate(bands.swapaxes(0, 1)):
        if (quiet := pauses(own[:, speech].sum(axis=1))).any():
            tone[track] = np.median(own[quiet], axis=0)
    return tone


def crosstalk_gains(bands: Real, fine: Real, tone: Real, speech: slice) -> tuple[Real, Flags]:
    """The power of each talker's bleed over their own track's, (tracks, talkers, bands), and who was heard.

    bands: (slices, tracks, bands) of power. fine: (slices, frames, tracks), of the `speech` bands together.
    """
    levels = bands[:, :, speech].sum(axis=2)
    floors = tone[:, speech].sum(axis=1) + 1e-8 * levels.max(axis=0) + 1e-30
    clear = _decibels(1 + levels / floors)
    fine = _decibels(1 + fine / floors)
    voices = _voices(np.where(levels > 0, clear, np.nan), np.ptp(fine, axis=1).max(axis=1) > LIVELY)
    tracks = levels.shape[1]
    bleed, said = np.zeros((tracks, *tone.shape), np.float32), np.zeros(tracks, int)
    overall = np.zeros((tracks, tracks))
    for owner, slices in _hand_out(voices, clear, fine):
        above = np.maximum(bands[slices] - tone, 0) / levels[slices, owner, None, None]
        theirs, own = above.sum(axis=0), above[:, owner].sum(axis=0) + 1e-20
        overall[:, owner] = theirs[:, speech].sum(axis=1) / own[speech].sum()
        bleed[:, owner] = np.minimum(theirs / own, BAND_RANGE * overall[:, owner, None])
        said[owner] = len(slices)
    trips = (overall * overall.T)[np.triu(np.outer(said >= FEW, said >= FEW), 1)]
    most = 3 * min(ROUND_TRIP, 3 * trips.max() if trips.any() else 1)
    for talker, track in np.argwhere(overall.T > 0):
        if not said[track]:
            bleed[talker, track] = ROUND_TRIP / max(
                overall[track, talker], 1e-3 * floors[track] / floors[talker]
            )
        elif said[talker] < min(FEW, said[track]):
            # Someone who has only spoken over another would seem to bleed far more than they do.
            trip = overall[track, talker] * overall[talker, track]
            bleed[track, talker] /= max(trip / most, 1)
    bleed[np.diag_indices(tracks)] = 0
    return bleed, said > 0


def _decibels(power: Real) -> Real:
    result: Real = 10 * np.log10(power)
    return result


def _voices(clear: Real, lively: Flags) -> list[NDArray[np.intp]]:
    """The slices of each voice, the commonest first. clear: (slices, tracks) in dB, NaN where muted."""
    shared = np.flatnonzero(lively & ((clear > AUDIBLE).sum(axis=1) > 1))
    clear = clear[shared]
    voices: list[NDArray[np.intp]] = []
    reach, running = np.full(clear.shape, float(AUDIBLE)), np.isfinite(clear).sum(axis=1)
    left = np.ones(len(clear), bool)
    while left.any() and len(voices) < 2 * clear.shape[1] + SPARE:
        # A pattern that lacks some tracks would fit several voices, so whole ones come first.
        fullest = left & (running == running[left].max())
        some = clear[fullest][:: -(-fullest.sum() // CANDIDATES)]
        typical = some[np.argmax([np.sum(_distance(some, one) < SAME) for one in some])]
        members = (_distance(clear, typical) < SAME) & (np.isnan(clear) == np.isnan(typical)).all(axis=1)
        if (members & left).sum() < 2:
            left &= ~fullest
            continue
        voices.append(shared[members])
        pattern = clear[members].mean(axis=0)
        # As much of this voice as each slice has room for.
        reach = np.fmax(reach, pattern + np.fmin.reduce(clear - pattern, axis=1, keepdims=True))
        left &= ~members & (clear > reach + EXPLAINED).any(axis=1)
    return voices


def _distance(clear: Real, pattern: Real) -> Real:
    """From each slice to a pattern at any loudness, over the tracks that the pattern has."""
    gaps = (clear - pattern)[:, np.isfinite(pattern)]
    result: Real = np.nan_to_num(gaps.std(axis=1), nan=np.inf)
    return result


def _hand_out(voices: list[NDArray[np.intp]], clear: Real, fine: Real) -> list[tuple[int, NDArray[np.intp]]]:
    """Each voice's track. When everyone speaks, a track's gain adds the same to every way of handing out."""
    nearness = np.zeros((len(voices), clear.shape[1]))
    for row, slices in zip(nearness, voices, strict=True):
        row += clear[slices].mean(axis=0) + DRYNESS * _dryness(fine[slices])
        row -= row.mean()
        row *= len(slices) / (len(slices) + FEW)
    patterns = np.array([clear[slices].mean(axis=0) for slices in voices]).reshape(nearness.shape)
    kept = np.arange(len(voices))
    while True:
        rows, owners = best_pairs(nearness[kept])
        chosen = kept[rows]
        across = patterns[chosen][:, owners]
        ahead = across.diagonal()[:, None] - across
        twice = np.argwhere(np.triu(ahead + ahead.T < DISTINCT, 1))
        if not len(twice):
            return [(owner, voices[v]) for v, owner in zip(chosen, owners, strict=True) if patterns[v, owner]]
        kept = kept[kept != min(chosen[twice[0]], key=lambda voice: len(voices[voice]))]


def _dryness(fine: Real) -> Real:
    """How much louder each track is while a sound rises than while it falls: a far microphone lags."""
    overall = fine.mean(axis=2)
    rising = np.sign(overall[:, 2:] - overall[:, :-2])
    result: Real = 2 * np.mean((rising - rising.mean())[..., None] * fine[:, 1:-1], axis=(0, 1))
    return result
