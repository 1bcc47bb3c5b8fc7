"""Timestamps that disagree with the samples."""

import numpy as np
import pytest

from cmfsep.audio.timeline import Timeline

RATE = 8000
PLACES = np.arange(0, 20, 0.02)
AUDIO = np.arange(1, 20 * RATE + 1, dtype=np.float32)[:, None]


def followed(stamps, picture=0.0):
    timeline = Timeline.of(PLACES, stamps, RATE, picture)
    blocks = timeline.follow(np.array_split(AUDIO, 7), len(AUDIO), 1, RATE)
    return np.concatenate(list(blocks))[:, 0], " ".join(timeline.notes(RATE))


def test_each_packet_lands_at_its_stamp():
    stamps = PLACES + 0.5 + 2 * (PLACES >= 5) - 0.1 * (PLACES >= 12)
    audio, notes = followed(stamps)
    kept = (PLACES < 12) | (PLACES > 12.11)
    np.testing.assert_array_equal(audio[np.rint(stamps * RATE).astype(int)][kept], AUDIO[::160, 0][kept])
    assert "0.500 s after" in notes and "lacks 2.000 s at 5.5 s" in notes and "overruns by 0.100 s" in notes


def test_jitter_changes_nothing():
    audio, notes = followed(
        PLACES + np.random.default_rng(0).uniform(0, 0.01, len(PLACES)) + 0.3 * (PLACES == 4)
    )
    assert np.array_equal(audio, AUDIO[:, 0]) and not notes


@pytest.mark.parametrize(("picture", "seconds"), [(0.0, 19.8), (None, 20)])
def test_a_drift_is_followed_only_under_a_picture(picture, seconds):
    assert len(followed(0.99 * PLACES, picture)[0]) / RATE == pytest.approx(seconds, abs=0.02)
