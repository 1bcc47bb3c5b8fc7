"""Means, their intervals, paired differences, and rows as CSV."""

import csv

import numpy as np
import pytest
from scipy import stats

from cmfsep.scoring import summary
from cmfsep.scoring.tables import as_csv


def test_the_interval_is_students_over_mixtures():
    values = np.random.default_rng(0).standard_normal((7, 2))
    rows = [{"mixture": str(k), "si_sdr": value} for k, pair in enumerate(values) for value in pair]
    mean = summary.mean(rows, "si_sdr")
    expected = stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval()
    assert (mean.value - mean.margin, mean.value + mean.margin) == pytest.approx(expected)
    assert summary.mean(rows[:2], "si_sdr").margin is None


def test_each_second_of_speech_counts_once():
    rows = [{"mixture": "a", "der": 10, "speech": 30}, {"mixture": "b", "der": 50, "speech": 10}]
    assert summary.mean(rows, "der").value == 20


def row(source, file, value, tmr=0):
    return {"mixture": "m", "source": source, "reference_files": [file], "si_sdr": value, "tmr": tmr}


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        (row("other", "/here/b.wav", 5), [3]),  # the same source under another name
        (row("a", "/there/a.wav", 5), [4]),  # a copy of the set
        (row("a", "/there/a.wav", 5, tmr=6), []),  # another set
    ],
)
def test_differences_are_between_scores_of_one_source(ours, expected):
    baseline = [row("a", "/here/a.wav", 1), row("b", "/here/b.wav", 2)]
    assert [found["si_sdr"] for found in summary.differences([ours], baseline, "si_sdr")] == expected


def cells(name):
    return list(csv.reader(as_csv([{"source": name, "si_sdr": -1.5}]).splitlines(keepends=True)))[1]


@pytest.mark.parametrize(
    "name",
    [
        "=1+1",
        "+a",
        "-a",
        "@a",
        " =a",
        "\t=a",
        "'a",
        "007",
        "1e5",
        "1.50",
        "1-2",
        "2024-01-05",
        "Mar1",
        "TRUE",
        "9" * 16,
    ],
)
def test_a_name_that_a_spreadsheet_would_change_is_marked_as_text(name):
    assert cells(name) == ["'" + name, "-1.5"]


@pytest.mark.parametrize("name", ["s1", "103", "19-198-0001_27-123349-0024", 'a,"b"\n;=1', "mark", "Zoë"])
def test_other_names_are_written_as_they_are(name):
    assert cells(name) == [name, "-1.5"]


def test_excel_is_told_of_utf_8():
    assert as_csv([{"source": "Zoë;=1"}]) == '\ufeffsource\n"Zoë;=1"\n'
