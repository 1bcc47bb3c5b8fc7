import numpy as np
import pytest
import soxr
from seating import between, close_microphones, level, spoken
from signals import RATE, noise, si_sdr

import cmfsep
from cmfsep.debleeding import debleeder

TURNS = [(0, 0.8, 4.5), (1, 3.5, 8), (0, 7, 10.5), (1, 11.2, 13.5)]


@pytest.fixture(scope="module")
def talk(speech):
    return close_microphones(spoken(speech, TURNS, 14))


def debleed(*tracks, rates=None):
    names, notes = [f"track {n}" for n in range(len(tracks))], []
    rate = dict(zip(names, rates, strict=True)) if rates else RATE
    found = cmfsep.debleed(dict(zip(names, tracks, strict=True)), rate, notify=notes.append)
    assert [x.shape for x in found.values()] == [x.shape for x in tracks]
    return list(found.values()), notes


def gains(found, tracks, voices):
    return [si_sdr(a, own) - si_sdr(b, own) for a, b, own in zip(found, tracks, voices, strict=True)]


@pytest.fixture(scope="module")
def cleaned(talk):
    found, notes = debleed(*talk[1])
    assert not notes
    return found


def test_bleed_goes_also_where_both_speak(talk, cleaned):
    voices, tracks = talk
    assert min(gains(cleaned, tracks, voices)) > 15
    both = between(3.5, 4.5)
    assert min(gains(np.array(cleaned)[:, both], tracks[:, both], voices[:, both])) > 10


def test_a_voice_alone_is_untouched(talk, cleaned):
    for track, alone in ((0, between(1.2, 3)), (1, between(12, 13.5))):
        assert level(cleaned[track][alone] - talk[1][track][alone]) < level(talk[1][track][alone]) - 80


def test_room_tone_stays_level_while_the_other_speaks(cleaned):
    tone = level(cleaned[1][between(0, 0.6)])
    levels = [level(cleaned[1][between(start, start + 0.25)]) for start in np.arange(0.5, 3, 0.25)]
    assert np.abs(np.array(levels) - tone).max() < 3


@pytest.mark.parametrize("scales", [(1, 10), (1e-12, 1e20)])
def test_gains_make_no_difference(talk, cleaned, scales):
    found, _ = debleed(*(track * np.float32(scale) for track, scale in zip(talk[1], scales, strict=True)))
    assert min(si_sdr(a, b) for a, b in zip(found, cleaned, strict=True)) > 50


def test_channels_of_one_array_are_tracks(talk):
    found = cmfsep.debleed(talk[1].T, RATE)
    assert min(gains(found.T, talk[1], talk[0])) > 15


def test_a_short_quiet_word_under_the_other_is_kept(speech):
    dry = spoken(speech, [(0, 0.6, 9.5), (1, 5, 5.6)], 10) * [[1], [0.4]]
    voices, tracks = close_microphones(dry)
    found, _ = debleed(tracks[0], 10 * tracks[1])
    assert si_sdr(found[0], voices[0]) > 25
    assert si_sdr(found[1], voices[1]) > 10 > -3 > si_sdr(tracks[1], voices[1])


@pytest.mark.parametrize("silent", [0, 1])
def test_a_silent_owner_with_a_louder_and_cleaner_track_gets_no_voice(speech, silent):
    dry = spoken(speech, [(0, 0.6, 6), (1, 0, 1)], 6.5) * [[1], [0]]
    tracks = close_microphones(dry, tone=1e-4)[1] * np.float32([[1], [10]])
    tracks[0] += 6e-4 * noise(tracks.shape[1], seed=9)
    order = slice(None, None, 1 if silent else -1)
    found, notes = debleed(*tracks[order])
    assert si_sdr(found[order][0], tracks[0]) > 40
    assert level(found[order][1]) < level(tracks[1]) - 25
    assert notes == [f"track {silent}: has no voice of its own, only the others'"]


@pytest.mark.parametrize(("rate", "drift"), [(44100, 100e-6), (8000, -100e-6)])
def test_a_second_recorder_keeps_its_own_clock(talk, rate, drift):
    voices, tracks = talk
    part = between(1.7, 13)
    voice, track = (soxr.resample(x[1][part], RATE, rate * (1 + drift)) for x in talk)
    found, notes = debleed(tracks[0], track, rates=[RATE, rate])
    assert min(gains([found[0][part], found[1]], [tracks[0][part], track], [voices[0][part], voice])) > 11
    assert "starts 1.7" in notes[0]
    alone = between(10.3, 11.2, rate)
    assert level(found[1][alone] - track[alone]) < level(track[alone]) - 50


def test_a_stereo_track_keeps_its_channels(talk):
    voices, tracks = talk
    found, _ = debleed(tracks[0], tracks[1][:, None] * np.float32([1, -0.5]))
    assert si_sdr(found[1], voices[1][:, None] * [1, -0.5]) > si_sdr(tracks[1], voices[1]) + 15


def test_tracks_that_share_no_sound_are_unchanged(talk, speech):
    stranger, silence = speech("allison", "test-1"), np.zeros(100, np.float32)
    found, notes = debleed(stranger, *talk[1], silence)
    assert np.array_equal(found[0], stranger)
    assert np.array_equal(found[3], silence)
    assert notes == [f"track {n}: shares no sound with another track, and is unchanged" for n in (0, 3)]
    assert min(gains(found[1:3], talk[1], talk[0])) > 15


def test_six_tracks(speech):
    voices, tracks = close_microphones(
        spoken(speech, [(n, 0.5 + 1.5 * n, 2.3 + 1.5 * n) for n in range(6)], 10)
    )
    tracks *= np.float32([[1], [10], [3], [1], [0.9], [8]])
    found, notes = debleed(*tracks)
    assert not notes
    assert min(gains(found, tracks, voices)) > 12


def test_a_late_recorder_and_a_fan_confuse_no_voices(speech):
    turns = [(0, 0.5, 4), (1, 4, 6), (2, 6, 8), (0, 9.5, 11)]
    voices, tracks = close_microphones(spoken(speech, turns, 11))
    tracks[:, 8 * RATE :] += 2e-3 * noise(3 * RATE, seed=7)
    found, notes = debleed(tracks[0], tracks[1, 3 * RATE :], tracks[2, 3 * RATE :])
    assert not [note for note in notes if "starts" not in note]
    assert min(gains(*([x[between(-8, -3)] for x in xs] for xs in (found, tracks, voices)))) > 10


def test_the_result_is_the_same_on_any_number_of_cores(talk, cleaned, monkeypatch):
    monkeypatch.setattr(debleeder, "count_cores", lambda: 1)
    assert np.array_equal(debleed(*talk[1])[0], cleaned)


@pytest.mark.parametrize("length", [1, 50, 3000])
def test_scraps_come_back_whole(talk, length):
    found, _ = debleed(*talk[1][:, 30000 : 30000 + length])
    assert np.isfinite(found).all()


@pytest.mark.parametrize(
    ("tracks", "rate", "options", "message"),
    [
        ({}, RATE, {}, "0 tracks"),
        (np.ones(99), RATE, {}, "single track"),
        (np.ones((99, 17)), RATE, {}, "17 channels"),
        (dict.fromkeys("abcdefghijklmnopq", np.ones(99)), RATE, {}, "17 tracks"),
        ({"a": np.ones(9), 2: np.ones(9)}, RATE, {}, "name"),
        ({"a": np.ones(9), "b": np.ones(9)}, {"a": RATE}, {}, "one for each"),
        (np.ones((99, 2)), 500, {}, "500 Hz"),
        (np.ones((99, 2)), "fast", {}, "rate"),
        (np.ones((99, 2)), RATE, {"notify": 1}, "notify"),
        (np.ones((99, 2)), RATE, {"progress": 1}, "progress"),
    ],
)
def test_bad_arguments(tracks, rate, options, message):
    with pytest.raises(cmfsep.CmfsepError, match=message):
        cmfsep.debleed(tracks, rate, **options)
