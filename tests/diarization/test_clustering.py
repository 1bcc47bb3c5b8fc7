"""Clustering and counting, on made-up embeddings."""

from dataclasses import replace

import numpy as np
import pytest

from cmfsep.diarization import clustering
from cmfsep.diarization.clustering import Clusterer
from cmfsep.diarization.counting import count_talkers
from cmfsep.diarization.embedding import Segments
from cmfsep.diarization.repeats import first_heard
from cmfsep.diarization.verification import pair_statistics


def segments_of(labels):
    """Segments of 0.64 s, which lie about as near to their talker's mean as real ones do."""
    random, count = np.random.default_rng(0), len(labels)
    voice, session = (
        np.float32(random.standard_normal((16, size))[labels] + random.standard_normal((count, size)))
        for size in (64, 48)
    )
    ripple = np.float32(random.standard_normal((count, 192)))  # as in a dry recording
    voice, session, ripple = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (voice, session, ripple))
    starts, ones = 30 * np.arange(count), np.ones(count, np.float32)
    return Segments(
        np.c_[starts, starts + 20], 5 * ones, voice, session, ripple, voice[:, :0], voice[:, :0], -20 * ones
    )


def no_labels(segments):
    return np.zeros((len(segments), 0), np.float32)


def chosen(segments, least=1, most=16):
    return count_talkers(segments, no_labels(segments), least, most).chosen


def same_partition(a, b):
    return np.array_equal(a[:, None] == a, b[:, None] == b)


def test_each_segment_is_judged_by_means_that_leave_it_out():
    segments = segments_of(labels := np.arange(30) // 5 % 3)
    clusterer, plain = Clusterer.by_voice(segments, no_labels(segments)), np.zeros((30, 3))
    for n, cluster in np.ndindex(plain.shape):
        weights = clusterer.weights * (labels == cluster) * (np.arange(30) != n)
        mean = weights @ clusterer.points / (weights.sum() + 1)
        plain[n, cluster] = (
            clustering.SHARPNESS_NATS * clusterer.weights[n] * (clusterer.points[n] - mean / 2) @ mean
        )
    np.testing.assert_allclose(clusterer.scores(np.eye(3, dtype=np.float32)[labels]), plain, atol=1e-3)


@pytest.mark.parametrize("talkers", [1, 2, 5, 10])
def test_talkers_are_counted(talkers):
    assert same_partition(
        chosen(segments_of(labels := np.arange(30 * talkers) // 5 % talkers)).labels, labels
    )


def test_a_minute_of_three_hours_is_found():
    labels = np.arange(11_000) // 12 % 2
    labels[7000:7065] = 2
    assert same_partition(chosen(segments_of(labels)).labels[6000:8000], labels[6000:8000])


@pytest.mark.parametrize(("segments", "talkers"), [(3, 1), (8, 2)])
def test_a_voice_needs_two_seconds_to_be_a_talker(segments, talkers):
    labels = np.zeros(60, int)
    labels[np.linspace(5, 55, segments).astype(int)] = 1
    assert len(chosen(segments_of(labels))) == talkers


def test_a_repeat_is_traced_to_its_first_hearing_and_a_rare_voice_is_none():
    labels = np.arange(700) // 12 % 2
    labels[300:310] = 2
    heard = np.r_[:600, 250:350, 600:700, 250:350]
    segments = segments_of(labels)[heard]
    segments.voice[:] += np.random.default_rng(1).normal(0, 0.02, segments.voice.shape)
    np.testing.assert_array_equal(first_heard(segments), (heard[:, None] == heard).argmax(axis=1))
    assert first_heard(segments[:1]).tolist() == [0]


def test_a_count_bounds_the_clusters_and_the_rest_are_still_seen():
    segments = segments_of(np.arange(90) // 5 % 3)
    two, rival = count_talkers(segments, no_labels(segments), 2, 2)
    assert (len(two), len(rival), rival.distinct) == (2, 3, True)


def test_an_announcer_who_was_not_counted_takes_no_cluster_from_the_talkers():
    segments = segments_of(labels := np.r_[[2] * 8, np.arange(80) // 5 % 2])
    assert same_partition(chosen(segments, 2, 2).labels[8:], labels[8:])


@pytest.mark.parametrize(("distance", "told"), [(4, True), (1, False)], ids=["two-seats", "a-moving-head"])
def test_voices_that_are_alike_are_told_apart_by_their_seats(distance, told):
    seats, alike = np.arange(60) // 5 % 2, segments_of(np.zeros(60, int))
    place = np.float32(distance * seats[:, None] + np.random.default_rng(1).standard_normal((60, 64)))
    assert same_partition(chosen(replace(alike, place=place), 2, 2).labels, seats) == told


def test_voices_that_probably_differ_are_followed_when_they_swap_seats(monkeypatch):
    monkeypatch.setattr("cmfsep.diarization.counting.DISTINCT", 1000)  # No two voices are surely two.
    talkers = np.arange(60) // 5 % 2
    seats = talkers ^ (np.arange(60) >= 30)
    place = np.float32(4 * seats[:, None] + np.random.default_rng(1).standard_normal((60, 64)))
    assert same_partition(chosen(replace(segments_of(talkers), place=place), 2, 2).labels, talkers)


def test_labels_are_the_first_clusters():
    segments = segments_of(labels := np.arange(90) // 5 % 3)
    anchors = np.float32(np.arange(90)[:, None] == [10, 5])
    np.testing.assert_array_equal(count_talkers(segments, anchors, 2, 9).chosen.labels, 2 - labels)


def test_the_statistics_of_a_pair_do_not_depend_on_its_order_and_survive_an_empty_cluster():
    statistics = pair_statistics(segments_of(labels := np.arange(40) // 5 % 3), labels, 4)
    assert np.isfinite(statistics).all()
    np.testing.assert_allclose(statistics, statistics.swapaxes(0, 1), atol=1e-4)
