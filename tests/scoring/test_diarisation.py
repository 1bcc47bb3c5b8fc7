"""Diarisation error, against pyannote.metrics."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cmfsep import CmfsepError, Turn, diarisation_error

TRUE = [Turn(0, 4, "anna"), Turn(3, 9, "ben")]


def turns(names, least):
    turn = st.builds(
        lambda start, length, name: Turn(start / 8, (start + length) / 8, name),
        st.integers(0, 200),
        st.integers(1, 60),
        st.sampled_from(names),
    )
    return st.lists(turn, min_size=least, max_size=12).map(without_repeats)


def without_repeats(turns):
    """pyannote counts a talker twice where two of their turns overlap."""
    kept = []
    for turn in sorted(turns):
        if all(old.name != turn.name or old.end <= turn.start for old in kept):
            kept.append(turn)
    return kept


@pytest.fixture(scope="module")
def pyannote():
    core, metrics = (pytest.importorskip(f"pyannote.{name}") for name in ("core", "metrics.diarization"))

    def score(found, true, collar, skip_overlap):
        annotations = core.Annotation(), core.Annotation()
        for annotation, own in zip(annotations, (true, found), strict=True):
            for track, (start, end, name) in enumerate(own):
                annotation[core.Segment(start, end), track] = name
        metric = metrics.DiarizationErrorRate(collar=2 * collar, skip_overlap=skip_overlap)  # both sides
        return metric(*annotations, uem=core.Timeline([core.Segment(0, 99)]), detailed=True)

    return score


@given(found=turns("abxy", 0), true=turns("abc", 1), collar=st.sampled_from([0, 0.25]), skip=st.booleans())
def test_every_part_agrees_with_pyannote(pyannote, found, true, collar, skip):
    expected = pyannote(found, true, collar, skip)
    assume(expected["total"])
    score = diarisation_error(found, true, collar=collar, skip_overlap=skip)
    percents = [
        100 * expected[key] / expected["total"] for key in ("missed detection", "false alarm", "confusion")
    ]
    assert [score.missed, score.false_alarm, score.confusion] == pytest.approx(percents, abs=1e-6)
    assert (score.speech, score.der) == pytest.approx(
        (expected["total"], 100 * expected["diarization error rate"])
    )


def test_talkers_are_paired_and_count_once():
    score = diarisation_error([(0, 3, "y"), (1, 2, "y"), (3, 9, "x"), (20, 21, "z")], TRUE)
    assert (score.missed, score.false_alarm, score.confusion) == (10, 10, 0)
    assert score.talkers == {"y": "anna", "x": "ben"}


@pytest.mark.parametrize(
    "bad",
    [
        *({"found": value} for value in (None, "abc", [(1, 2)], [(2, 1, "a")], [("0", 1, "a")], [(0, 1, 2)])),
        {"found": [(k, k + 1, str(k)) for k in range(1001)]},
        *({"collar": value} for value in (-1, "1", 100)),
        {"true": []},
        {"skip_overlap": "yes"},
    ],
)
def test_a_bad_argument_is_refused(bad):
    with pytest.raises(CmfsepError):
        diarisation_error(**{"found": TRUE, "true": TRUE} | bad)
