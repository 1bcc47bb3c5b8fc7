"""Clustering, counting and naming, on made-up embeddings."""

from dataclasses import replace

import numpy as np
import pytest

from cmfsep.diarization import clustering
from cmfsep.diarization.clustering import Space
from cmfsep.diarization.counting import Clusters, count_talkers
from cmfsep.diarization.embedding import Segments
from cmfsep.diarization.naming import identify
from cmfsep.diarization.repeats import first_heard
from cmfsep.diarization.verification import statistics


def segments_of(owners):
    random, count = np.random.default_rng(0), len(owners)
    voice, session = (
        np.float32(random.standard_normal((16, size))[owners] + random.standard_normal((count, size)))
        for size in (64, 128)
    )
    starts, ones = 30 * np.arange(count), np.ones(count, np.float32)
    return Segments(np.c_[starts, starts + 20], 20 * ones, voice, session, voice[:, :0], ones)


def no_labels(segments):
    return np.zeros((len(segments), 0), np.float32)


def same_partition(a, b):
    return np.array_equal(a[:, None] == a, b[:, None] == b)


def test_each_segment_is_judged_by_means_that_leave_it_out():
    segments = segments_of(owners := np.arange(30) // 5 % 3)
    space, plain = Space(segments, no_labels(segments)), np.zeros((30, 3))
    for n, cluster in np.ndindex(plain.shape):
        weights = space.weights * (owners == cluster) * (np.arange(30) != n)
        mean = weights @ space.points / (weights.sum() + clustering.SHRINK)
        plain[n, cluster] = clustering.SHARPNESS * space.weights[n] * (space.points[n] - mean / 2) @ mean
    np.testing.assert_allclose(space.refine(owners, 3).scores, plain, atol=1e-3)


@pytest.mark.parametrize("talkers", [1, 2, 5, 10])
def test_talkers_are_counted(talkers):
    segments = segments_of(owners := np.arange(30 * talkers) // 5 % talkers)
    assert same_partition(count_talkers(segments, no_labels(segments), 1, 16)[0].owners, owners)


def test_a_minute_of_three_hours_is_found():
    owners = np.arange(11_000) // 12 % 2
    owners[7000:7065] = 2
    segments = segments_of(owners)
    assert same_partition(
        count_talkers(segments, no_labels(segments), 1, 16)[0].owners[6000:8000], owners[6000:8000]
    )


def test_a_repeat_is_traced_to_its_first_hearing_and_a_rare_voice_is_none():
    owners = np.arange(700) // 12 % 2
    owners[300:310] = 2
    heard = np.r_[:600, 250:350, 600:700, 250:350]
    segments = segments_of(owners)[heard]
    segments.voice[:] += np.random.default_rng(1).normal(0, 0.3, segments.voice.shape)
    found = first_heard(segments)
    np.testing.assert_array_equal(found, (heard[:, None] == heard).argmax(axis=1))
    assert first_heard(segments[:1]).tolist() == [0]


def test_a_count_bounds_the_clusters_and_the_rest_are_still_seen():
    segments = segments_of(np.arange(90) // 5 % 3)
    chosen, voices = count_talkers(segments, no_labels(segments), 2, 2)
    assert (len(chosen.seconds), voices) == (2, 3)


@pytest.mark.parametrize(("distance", "told"), [(4, True), (1, False)], ids=["two-seats", "a-moving-head"])
def test_voices_that_are_alike_are_told_apart_by_their_seats(distance, told):
    seats, alike = np.arange(60) // 5 % 2, segments_of(np.zeros(60, int))
    place = np.float32(distance * seats[:, None] + np.random.default_rng(1).standard_normal((60, 64)))
    found, _ = count_talkers(replace(alike, place=place), no_labels(alike), 2, 2)
    assert same_partition(found.owners, seats) == told


def test_labels_are_the_first_clusters():
    segments = segments_of(owners := np.arange(90) // 5 % 3)
    anchors = np.float32(np.arange(90)[:, None] == [10, 5])
    np.testing.assert_array_equal(count_talkers(segments, anchors, 2, 9)[0].owners, 2 - owners)


def test_the_score_does_not_depend_on_the_order():
    segments = segments_of(np.arange(40) // 5 % 2)
    a, b = segments[:13], segments[13:]
    np.testing.assert_allclose(statistics(a, b, None), statistics(b, a, None), atol=1e-5)


@pytest.mark.parametrize(
    ("matches", "room", "distinctness", "talkers"),
    [
        ([[-3], [2]], 4, 5, [1, 0]),
        ([[1], [2]], 4, 5, [1, 0]),  # one name goes to one person
        ([[-3], [-1]], 4, 5, [1, 2]),  # and not to a stranger,
        ([[-3], [-1]], 1, 5, [1, 1]),  # even if two must then share a stem
        ([[-1, -2], [-1, -6]], 0, 5, [1, 0]),
        ([[4, -3], [3, -2]], 0, -2, [0, 0]),  # one voice, split to make up the count
    ],
)
def test_names_go_to_their_owners(matches, room, distinctness, talkers):
    scores = np.where(np.eye(2), np.inf, distinctness)
    clusters = Clusters(np.arange(2), scores, distinctness, distinctness, np.array([20.0, 10.0]))
    assert identify(clusters, np.float32(matches), 0, room) == talkers
