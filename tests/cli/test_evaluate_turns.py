"""The evaluate command on turns."""

import json
from pathlib import Path

import pytest

from cmfsep import Turn
from cmfsep.audio.leftovers import note_leftovers
from cmfsep.labels.files import format_audacity, format_rttm

TRUE = [Turn(0, 4, "anna"), Turn(3, 9, "ben")]
FOUND = [Turn(0, 3, "talker-2"), Turn(3, 9, "talker-1")]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("true.rttm").write_text(format_rttm(TRUE, "one") + format_rttm(TRUE[:1], "two"))
    for name, text in {"one": format_rttm(FOUND, "one"), "two": ""}.items():
        Path("stems", name).mkdir(parents=True)
        Path("stems", name, "turns.rttm").write_text(text)


def ders(cli, line):
    result = cli("evaluate", *line.split(), "--json")
    return {
        row["mixture"]: row["der"] for row in map(json.loads, result.stdout.splitlines())
    }, result.exit_code


@pytest.mark.parametrize("stems", ["stems", "."])
def test_a_batch_in_which_nobody_was_heard_once(cli, stems):
    assert ders(cli, f"{stems} --turns true.rttm") == ({"one": 10, "two": 100}, 0)
    mean = cli("evaluate", stems, "--turns", "true.rttm").stdout.splitlines()[-1].split()
    assert (mean[:2], mean[-1]) == (["mean", "14.0"], "35.71")


def test_a_recording_without_turns_is_named(cli):
    assert ders(cli, "stems/one --turns true.rttm") == ({"one": 10}, 1)
    assert ders(cli, "stems/one --turns true.rttm --skip-unpaired --skip-overlap") == ({"one": 0}, 0)


def test_one_recording_needs_no_name(cli):
    Path("talk.txt").write_text(format_audacity(TRUE))
    assert ders(cli, "stems/one --turns talk.txt --collar 0.25") == ({"talk": 6.25}, 0)


def test_two_runs_are_not_taken_for_one(cli):
    Path("stems/copy.rttm").write_text(format_rttm(FOUND, "one"))
    assert "keep one of them" in cli("evaluate", "stems", "--turns", "true.rttm").stderr
    note_leftovers(Path("stems/one"), [])
    assert "of an earlier run" in cli("evaluate", "stems/one", "--turns", "true.rttm").stderr


def test_only_a_uems_regions_are_scored_and_none_of_noscores(cli):
    Path("a.uem").write_text(";; scored\none 1 0 5\n")
    assert ders(cli, "stems/one --turns true.rttm --skip-unpaired --uem a.uem")[0] == {
        "one": pytest.approx(100 / 6, abs=0.01)
    }
    assert "no region of 'two'" in cli("evaluate", "stems", "--turns", "true.rttm", "--uem", "a.uem").stderr
    Path("a.rttm").write_text(format_rttm(TRUE, "one") + "NOSCORE one 1 3 1 <NA> <NA> <NA> <NA> <NA>\n")
    assert ders(cli, "stems/one --turns a.rttm") == ({"one": 0}, 0)
