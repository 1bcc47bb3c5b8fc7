"""Which clusters get the samples' names."""

from itertools import product

import numpy as np
import pytest

from cmfsep.diarization.counting import Clusters
from cmfsep.diarization.naming import identify, ownership


def named(ratios, room, distinctness=5, expected=False):
    """The name of each of two clusters, or its talker's number, and the matches."""
    clusters = Clusters(None, np.where(np.eye(2), np.inf, distinctness), np.array([20.0, 10.0]), 0)
    naming = identify(
        clusters, [], {name: np.float32(row) for name, row in ratios.items()}, room, expected=expected
    )
    return [naming.names[talker] or talker for talker in naming.talkers], naming.matches


@pytest.mark.parametrize(
    ("ratios", "room", "distinctness", "names"),
    [
        ({"anna": [-3, 4]}, 4, 5, [0, "anna"]),
        ({"anna": [3, 6]}, 4, 5, [0, "anna"]),
        ({"anna": [-3, -1]}, 4, 5, [0, 1]),
        ({"anna": [-3, -1]}, 1, 5, [0, 0]),
        ({"anna": [-1, -1], "ben": [-2, -6]}, 0, 5, ["ben", "anna"]),
        ({"anna": [4, 5]}, 4, 2, ["anna", "anna"]),
        ({"anna": [4, 3], "ben": [-3, -2]}, 0, -2, ["anna", "anna"]),
    ],
    ids=[
        "owner",
        "one-each",
        "strangers",
        "strangers-share-a-stem",
        "no-room",
        "split-by-a-mood",
        "split-to-make-up-the-count",
    ],
)
def test_names_go_to_their_owners(ratios, room, distinctness, names):
    assert named(ratios, room, distinctness)[0] == names


@pytest.mark.parametrize("ratios", [[-3, 1], [5, 5.3]], ids=["a-weak-match", "two-as-good"])
def test_an_unsure_match_keeps_its_number_unless_the_owner_was_said_to_be_there(ratios):
    names, matches = named({"anna": ratios}, 4)
    assert names == [0, 1] and matches["anna"].talker == 1 and 0.5 < matches["anna"].probability < 0.65
    assert named({"anna": ratios}, 4, expected=True)[0] == [0, "anna"]


@pytest.mark.parametrize(("shape", "tolerance"), [((4, 1), 1e-5), ((1, 3), 1e-5), ((3, 3), 0.1)])
def test_ownership_is_the_marginal_of_all_matchings(shape, tolerance):
    log_odds = np.random.default_rng(0).normal(1, 2, shape).astype(np.float32)
    marginals, total = np.zeros(shape), 0
    for owners in product(range(-1, shape[0]), repeat=shape[1]):
        pairs = [(talker, sample) for sample, talker in enumerate(owners) if talker >= 0]
        if len({talker for talker, _ in pairs}) == len(pairs):
            total += (weight := np.prod([np.exp(log_odds[pair]) / shape[0] for pair in pairs]))
            for pair in pairs:
                marginals[pair] += weight
    np.testing.assert_allclose(ownership(log_odds), marginals / total, atol=tolerance)


def test_a_name_that_is_given_for_want_of_room_is_reported_as_unlikely():
    names, matches = named({"anna": [4, -5], "ben": [-5, -5]}, 0, expected=True)
    assert names == ["anna", "ben"] and matches["ben"].probability < 0.2 < 0.9 < matches["anna"].probability
