"""The copy-to-train experiment: its statistics, and its Makefile on a tiny corpus."""

import importlib
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import stats

FOLDER = Path(__file__).parents[2] / "experiments/copy-to-train"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module


def test_equal_units_give_students_interval(script):
    values = np.random.default_rng(0).standard_normal(7)
    value, margin = script("results").ratio([(3 * x, 3) for x in values])
    assert (value - margin, value + margin) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_comparisons_are_paired_and_repeats_add_no_confidence(script):
    def results(tmrs):
        units = [(10, 20, 30), (20, 80, 85), (10, 50, 70)]  # words, and percent correct by each method
        rows = [
            {"method": method, "unit": number, "tmr": tmr, "words": words, "words_correct": correct}
            for number, (words, *scores) in enumerate(units)
            for method, correct in zip(("old", "new"), scores, strict=True)
            for tmr in tmrs
        ]
        return script("results").Results(rows, "words_correct")

    once = results([0])
    assert once.difference("new", "old").value == pytest.approx(100 * (27 - 23) / 40)
    assert once.improvement("new", "old").value == pytest.approx(100 * (27 - 23) / 23)
    assert once.difference("new", "old").margin < once.level("old").margin / 3
    assert results([-3, 0, 3]).difference("new", "old") == pytest.approx(once.difference("new", "old"))


def test_rounded_percentages_do_not_break_a_tie(script):
    rows = [
        {"method": method, "unit": words, "words": words, "words_correct": round(100 * hits / words, 4)}
        for method, words, hits in [("old", 46, 30), ("old", 39, 31), ("new", 46, 31), ("new", 39, 30)]
    ]
    assert script("results").Results(rows, "words_correct").difference("new", "old").value == 0


@pytest.mark.parametrize(
    ("second", "word"), [((2, 1), "Held"), ((1, 2), "Undecided"), ((-1, 2), "Undecided"), ((-2, 1), "Failed")]
)
def test_a_claim_is_as_good_as_its_worst_comparison(script, second, word):
    assert script("verdicts").verdict([(5, 1), second]).startswith(f"**{word}.**")


@pytest.fixture
def make(sample_data, tmp_path):
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    for talker in "allison", "carlo":
        (tmp_path / "talkers" / talker).mkdir(parents=True)
        for name, seconds in {"train": 3, "test-1": 1}.items():
            audio, rate = soundfile.read(sample_data / talker / f"{name}.flac", seconds * 16000)
            soundfile.write(tmp_path / "talkers" / talker / f"{name}.wav", audio, rate)
    shutil.copytree(FOLDER, tmp_path / "mine")
    python = shlex.quote(sys.executable)
    command = [
        "make",
        "-f",
        "mine/Makefile",
        f"PYTHON={python}",
        f"CMFSEP={python} -m cmfsep",
        "CORPUS=talkers",
    ]
    return lambda *more: subprocess.run(
        [*command, "TMRS=3", "RANKS=4", "OUT=out", *more], cwd=tmp_path, capture_output=True, text=True
    )


def test_the_experiment_runs_and_resumes(make, tmp_path):
    pytest.importorskip("matplotlib")
    first = make("-j2")
    assert first.returncode == 0, first.stderr
    verdicts = (tmp_path / "out/verdicts.md").read_text(encoding="utf-8")
    assert "Pairs of clips: 1." in verdicts  # and so no interval, and no verdict
    assert verdicts.count("**Undecided.**") == 3
    assert "| mixture | -3." in verdicts or "| mixture | -2." in verdicts  # the masker, at −3 dB
    assert len(list((tmp_path / "out").glob("figure-[234].png"))) == 3
    assert "-m cmfsep" not in make().stdout

    (tmp_path / "out/allison+carlo/scores/default.jsonl").unlink()
    again = make("out/verdicts.md").stdout
    assert (again.count("cmfsep evaluate"), again.count("cmfsep separate")) == (1, 0)
    assert (tmp_path / "out/verdicts.md").read_text(encoding="utf-8") == verdicts
    assert "another OUT" in make("TMRS=0").stderr


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("CORPUS=nowhere", "fewer than two talkers"),
        ("CORPUS=my talkers", "plain name"),
        ("OUT=a;b", "plain name"),
        ("PAIRS=allison", "not a pair"),
        ("PAIRS=allison+dora", "dora holds no train"),
        ("CLIPS=9", "no test-N"),
    ],
)
def test_bad_settings_stop_it_at_once(make, tmp_path, setting, cause):
    assert cause in make(setting).stderr
    assert not (tmp_path / "out").exists()


def test_the_papers_methods_are_literal_and_do_not_adapt(make):
    lines = [line for line in make("-n").stdout.splitlines() if "cmfsep separate" in line]
    flags = {line.rsplit("/", 1)[1]: ("--literal" in line, "--no-adapt" in line) for line in lines}
    assert flags["nmf-copy"] == flags["kameoka-copy"] == (True, True)
    assert (flags["kameoka-4"], flags["default"]) == ((False, True), (False, False))


def test_the_phase_study_measures_what_moves(script, sample_data, monkeypatch):
    phases = script("phases")
    monkeypatch.setattr(phases, "PART", slice(16000, 20000))
    mixture = phases.Mixture([sample_data / "allison", sample_data / "carlo"])
    nmf, held, free, true = map(
        mixture.measure, [mixture.nmf(), mixture.cmf("mixture"), mixture.cmf(), mixture.cmf("true", steps=0)]
    )
    assert max(nmf[1], held[1]) < 0.1 < 1 < free[1] < true[1]
    assert true[2] < 0.1 < free[2]
    assert free[3] < held[3]
