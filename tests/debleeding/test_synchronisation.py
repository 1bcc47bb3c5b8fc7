import numpy as np
import pytest
import soxr
from seating import close_microphones, spoken
from signals import RATE

from cmfsep.debleeding.linking import link
from cmfsep.debleeding.synchronisation import fingerprint, match


def sketched(track):
    return fingerprint([track[:, None].astype(np.float32)], 1, RATE)[0]


@pytest.fixture(scope="module")
def tracks(speech):
    return close_microphones(spoken(speech, [(n % 2, 6 * n, 6 * n + 6.5) for n in range(14)], 85))[1]


@pytest.mark.parametrize(("start", "stop", "ppm"), [(0, 85, 0), (20.5, 85, 100), (3, 50, -100), (0, 85, 40)])
def test_start_and_drift_are_found(tracks, start, stop, ppm):
    late = soxr.resample(tracks[1][int(start * RATE) : stop * RATE], RATE, RATE * (1 + ppm / 1e6))
    clock = match(sketched(-late), sketched(tracks[0]))
    assert clock.start == pytest.approx(start, abs=0.01)
    assert 1e6 * (1 / clock.speed - 1) == pytest.approx(ppm, abs=6 if ppm else 0)


def test_tracks_that_never_ran_together_are_tied_through_a_third(tracks):
    parts = tracks[0][: 30 * RATE], tracks[0][50 * RATE :], tracks[1][10 * RATE : 75 * RATE]
    clocks, _, groups, _ = link([sketched(part) for part in parts])
    assert groups == [[0, 1, 2]]
    assert [clock.start for clock in clocks] == pytest.approx([0, 50, 10], abs=0.02)


def test_the_same_hum_and_the_same_voice_are_no_shared_sound(speech):
    voice = speech("allison", "train")
    hum = sum(0.003 * np.sin(2 * np.pi * 50 * h * np.arange(30 * RATE) / RATE) for h in (1, 2, 3, 5, 7))
    assert match(sketched(voice[: 30 * RATE] + hum), sketched(voice[-30 * RATE :] + hum)) is None


@pytest.mark.parametrize("seed", range(4))
def test_a_loop_is_matched_where_the_most_of_it_is_shared(tracks, seed):
    random = np.random.default_rng(seed)
    loops = [np.tile(track[: 40 * RATE], 8) for track in tracks]
    first, second = (sketched(x + random.normal(0, 0.1 * x.std(), len(x))) for x in loops)
    assert match(second, first).start == pytest.approx(0, abs=0.02)


def assert_in_step(tracks):
    noise = np.random.default_rng(0).normal(0, 0.03 * tracks.std(), tracks.shape)
    clocks, gaps, _, _ = link([sketched(track) for track in tracks + noise])
    assert not any(gaps) and clocks[1].start == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("muted", [15, 60])
def test_a_clip_that_is_played_twice_is_no_jump_though_one_track_misses_it_once(tracks, muted):
    tracks = tracks.copy()
    tracks[:, 60 * RATE : 70 * RATE] = tracks[:, 15 * RATE : 25 * RATE]
    tracks[0, muted * RATE : (muted + 10) * RATE] = 0
    assert_in_step(tracks)


def test_a_loop_is_not_followed_to_its_repeats(tracks):
    loops = np.tile(tracks[:, : 24 * RATE], 6)
    loops[0, 40 * RATE : 48 * RATE] = 0
    assert_in_step(loops)
