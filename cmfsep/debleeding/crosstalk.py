"""Crosstalk gains: the power of each talker on each track, over that on their own.

While one person speaks, the tracks' levels keep one pattern. The patterns are clustered first and only then
assigned to tracks, so that nothing rests on the tracks' gains, or on how much each person says.
"""

import numpy as np
from numpy.typing import NDArray

from cmfsep.arrays import Flags, Real
from cmfsep.dsp.assignment import best_pairs
from cmfsep.dsp.noise_floor import pauses

# A slice is audible on a track if it is this far above the room tone.
AUDIBLE_DB = 8
# A voice varies by more than this within a slice, and a fan does not.
LIVELY_DB = 7
# Two slices are one voice if their patterns differ by less than this, as an RMS over the tracks.
SAME_VOICE_DB = 1.8
# A slice holds a new voice if it is this far above what the known voices could make of it.
EXPLAINED_DB = 5
# A pattern is sought among at most this many slices.
CANDIDATE_SLICES = 400
# This many patterns are allowed beyond two for each track, since a talker who moves is found more than once.
SPARE_PATTERNS = 6
# A pattern with this many slices counts half when tracks are assigned.
FEW_SLICES = 20
# As a sign of the nearest microphone, a dB of dryness is worth this many dB of level.
DRYNESS_WEIGHT = 6
# This is taken for the product of two talkers' bleed into each other's tracks, when one is never heard.
ROUND_TRIP = 0.01
# Two owners must differ by this much on their two tracks, or they are one voice that was found twice.
DISTINCT_DB = 6
# The bleed in one band is at most this many times the bleed over the speech bands.
MAX_BAND_RATIO = 30


def room_tone(bands: Real, speech: slice) -> Real:
    """(slices, tracks, bands) of power -> (tracks, bands), where each track is quietest but not muted."""
    tone = np.zeros(bands.shape[1:], np.float32)
    for track, own in enumerate(bands.swapaxes(0, 1)):
        quiet = pauses(own[:, speech].sum(axis=1))
        if quiet.any():
            tone[track] = np.median(own[quiet], axis=0)
    return tone


def crosstalk_gains(bands: Real, fine: Real, tone: Real, speech: slice) -> tuple[Real, Flags]:
    """The power of each talker's bleed over their own track's, (tracks, talkers, bands), and who was heard.

    bands: (slices, tracks, bands) of power. fine: (slices, frames, tracks), of the `speech` bands together.
    """
    levels = bands[:, :, speech].sum(axis=2)
    floors = tone[:, speech].sum(axis=1) + 1e-8 * levels.max(axis=0) + 1e-30
    snr = _decibels(1 + levels / floors)
    fine = _decibels(1 + fine / floors)
    lively = np.ptp(fine, axis=1).max(axis=1) > LIVELY_DB
    voices = _cluster_voices(np.where(levels > 0, snr, np.nan), lively)
    tracks = levels.shape[1]
    bleed = np.zeros((tracks, *tone.shape), np.float32)
    solo_slices = np.zeros(tracks, int)
    overall = np.zeros((tracks, tracks))
    for owner, slices in _assign_tracks(voices, snr, fine):
        above = np.maximum(bands[slices] - tone, 0) / levels[slices, owner, None, None]
        on_all = above.sum(axis=0)
        on_own = above[:, owner].sum(axis=0) + 1e-20
        overall[:, owner] = on_all[:, speech].sum(axis=1) / on_own[speech].sum()
        bleed[:, owner] = np.minimum(on_all / on_own, MAX_BAND_RATIO * overall[:, owner, None])
        solo_slices[owner] = len(slices)
    well_heard = solo_slices >= FEW_SLICES
    trips = (overall * overall.T)[np.triu(np.outer(well_heard, well_heard), 1)]
    max_trip = 3 * min(ROUND_TRIP, 3 * trips.max() if trips.any() else 1)
    for talker, track in np.argwhere(overall.T > 0):
        if not solo_slices[track]:
            # This track's owner was never heard, so their bleed is guessed from the bleed the other way.
            reverse = max(overall[track, talker], 1e-3 * floors[track] / floors[talker])
            bleed[talker, track] = ROUND_TRIP / reverse
        elif solo_slices[talker] < min(FEW_SLICES, solo_slices[track]):
            # Someone who has only spoken over another would seem to bleed far more than they do.
            trip = overall[track, talker] * overall[talker, track]
            bleed[track, talker] /= max(trip / max_trip, 1)
    bleed[np.diag_indices(tracks)] = 0
    return bleed, solo_slices > 0


def _decibels(power: Real) -> Real:
    result: Real = 10 * np.log10(power)
    return result


def _cluster_voices(snr: Real, lively: Flags) -> list[NDArray[np.intp]]:
    """The slices of each voice, the commonest first. snr: (slices, tracks) in dB, NaN where muted."""
    shared = np.flatnonzero(lively & ((snr > AUDIBLE_DB).sum(axis=1) > 1))
    snr = snr[shared]
    voices: list[NDArray[np.intp]] = []
    explainable = np.full(snr.shape, float(AUDIBLE_DB))
    unmuted_tracks = np.isfinite(snr).sum(axis=1)
    unexplained = np.ones(len(snr), bool)
    while unexplained.any() and len(voices) < 2 * snr.shape[1] + SPARE_PATTERNS:
        # A pattern that lacks some tracks would fit several voices, so whole ones come first.
        fullest = unexplained & (unmuted_tracks == unmuted_tracks[unexplained].max())
        stride = -(-fullest.sum() // CANDIDATE_SLICES)
        candidates = snr[fullest][::stride]
        neighbours = [np.sum(_distance(candidates, one) < SAME_VOICE_DB) for one in candidates]
        typical = candidates[np.argmax(neighbours)]
        same_tracks = (np.isnan(snr) == np.isnan(typical)).all(axis=1)
        members = (_distance(snr, typical) < SAME_VOICE_DB) & same_tracks
        if (members & unexplained).sum() < 2:
            unexplained &= ~fullest
            continue
        voices.append(shared[members])
        pattern = snr[members].mean(axis=0)
        # Give each slice as much of this voice as it has room for on every track.
        headroom = np.fmin.reduce(snr - pattern, axis=1, keepdims=True)
        explainable = np.fmax(explainable, pattern + headroom)
        unexplained &= ~members & (snr > explainable + EXPLAINED_DB).any(axis=1)
    return voices


def _distance(snr: Real, pattern: Real) -> Real:
    """The distance from each slice to a pattern at any loudness, over the tracks that the pattern has."""
    gaps = (snr - pattern)[:, np.isfinite(pattern)]
    result: Real = np.nan_to_num(gaps.std(axis=1), nan=np.inf)
    return result


def _assign_tracks(
    voices: list[NDArray[np.intp]], snr: Real, fine: Real
) -> list[tuple[int, NDArray[np.intp]]]:
    """Each owner's track and slices. If everyone speaks, a track's gain adds the same to every assignment."""
    nearness = np.zeros((len(voices), snr.shape[1]))
    for row, slices in zip(nearness, voices, strict=True):
        row += snr[slices].mean(axis=0) + DRYNESS_WEIGHT * _dryness(fine[slices])
        row -= row.mean()
        row *= len(slices) / (len(slices) + FEW_SLICES)
    patterns = np.array([snr[slices].mean(axis=0) for slices in voices]).reshape(nearness.shape)
    kept = np.arange(len(voices))
    while True:
        rows, owners = best_pairs(nearness[kept])
        chosen = kept[rows]
        across = patterns[chosen][:, owners]
        ahead = across.diagonal()[:, None] - across
        duplicates = np.argwhere(np.triu(ahead + ahead.T < DISTINCT_DB, 1))
        if not len(duplicates):
            return [(owner, voices[v]) for v, owner in zip(chosen, owners, strict=True) if patterns[v, owner]]
        # One voice was given two tracks, so its rarer pattern is dropped and the tracks are assigned again.
        rarer = min(chosen[duplicates[0]], key=lambda voice: len(voices[voice]))
        kept = kept[kept != rarer]


def _dryness(fine: Real) -> Real:
    """How much louder each track is while a sound rises than while it falls: a far microphone lags."""
    overall = fine.mean(axis=2)
    rising = np.sign(overall[:, 2:] - overall[:, :-2])
    result: Real = 2 * np.mean((rising - rising.mean())[..., None] * fine[:, 1:-1], axis=(0, 1))
    return result
