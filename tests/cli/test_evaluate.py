"""The evaluate command: which files it pairs, what it prints and what it refuses."""

import json
import shutil
import sys

import numpy as np
import pytest

A, B, C = 0.1 * np.random.default_rng(0).standard_normal((3, 8000))


@pytest.fixture
def lay_out(write_audio, tmp_path, monkeypatch):
    """lay_out("folder", name=samples, ...) under the working folder."""
    monkeypatch.chdir(tmp_path)
    return lambda folder, **signals: [write_audio(f"{folder}/{name}.wav", x) for name, x in signals.items()]


@pytest.fixture
def one(lay_out):
    lay_out("stems/both", anna=A + 0.1 * B, ben=B + 0.01 * A)
    lay_out("truth", anna=A, ben=B)
    lay_out(".", both=A + B)


@pytest.fixture
def batch(lay_out):
    for name, masker in {"m1": B, "m2": 2 * C}.items():
        lay_out(f"stems/{name}", anna=A + 0.1 * masker, ben=masker + 0.1 * A)
        lay_out(f"truth/{name}", anna=A, ben=masker)
        lay_out("mixtures", **{name: A + masker})


def rows(result, status=0):
    assert result.exit_code == status, result.stderr
    return [json.loads(line, parse_constant=pytest.fail) for line in result.stdout.splitlines()]


def si_sdrs(result):
    return {row["source"]: round(row["si_sdr"]) for row in rows(result)}


def refusal(result):
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    return result.stderr


@pytest.mark.parametrize("stems", ["stems/both", "stems"])
def test_one_mixture(cli, one, stems):
    anna, ben = rows(cli("evaluate", stems, "--references", "truth", "--mixture", "both.wav", "--json"))
    assert (anna["mixture"], anna["source"], ben["source"]) == ("both", "anna", "ben")
    assert (anna["si_sdr_improvement"], ben["si_sdr_improvement"]) == pytest.approx((20, 40), abs=0.3)


def test_the_table_ends_with_the_mean(cli, one):
    heading, *lines = map(
        str.split, cli("evaluate", "stems/both", "--references", "truth").stdout.splitlines()
    )
    assert heading == ["Source", "TMR", "SI-SDR", "SDR", "SIR", "SAR"]
    assert [line[0] for line in lines] == ["anna", "ben", "mean"]
    assert float(lines[-1][2]) == pytest.approx(30, abs=0.1)


def test_no_bss_leaves_out_only_bss_eval(cli, one):
    command = ["evaluate", "stems/both", "--references", "truth", "--json"]
    whole, quick = rows(cli(*command))[0], rows(cli(*command, "--no-bss"))[0]
    assert whole.keys() - quick.keys() == {"sdr", "sir", "sar"}
    assert quick.items() <= whole.items()


def test_swapped_stems_are_not_reordered(cli, one, lay_out):
    lay_out("stems/both", anna=B, ben=A)
    assert max(si_sdrs(cli("evaluate", "stems/both", "--references", "truth", "--json")).values()) < -20
    swap = ["--pair", "anna=ben", "--pair", "ben=anna"]
    assert si_sdrs(cli("evaluate", "stems/both", "--references", "truth", "--json", *swap)) == {
        "anna": 200,
        "ben": 200,
    }


def test_a_batch(cli, batch):
    options = ["--mixture", "mixtures", "--json", "--method", "mine"]
    scored = rows(cli("evaluate", "stems", "--references", "truth", *options))
    assert [(r["method"], r["mixture"], r["source"], round(r["tmr"])) for r in scored] == [
        ("mine", "m1", "anna", 0),
        ("mine", "m1", "ben", 0),
        ("mine", "m2", "anna", -6),
        ("mine", "m2", "ben", 6),
    ]
    assert rows(cli("evaluate", "stems/m2", "--references", "truth", *options)) == scored[2:]


def test_a_batch_in_nested_folders(cli, batch, lay_out):
    lay_out("stems/day/m1", anna=A + 0.01 * C, ben=C)
    lay_out("truth/day/m1", anna=A, ben=C)
    lay_out("mixtures/day", m1=A + C)
    scored = rows(cli("evaluate", "stems", "--references", "truth", "--mixture", "mixtures", "--json"))
    gains = {row["mixture"]: round(row["si_sdr_improvement"]) for row in scored if row["source"] == "anna"}
    assert gains == {"day/m1": 40, "m1": 20, "m2": 20}


@pytest.mark.parametrize("fault", ["stems/m1", "truth/m1", "stems/m1/ben.wav", "mixtures/m1.wav"])
def test_a_batch_names_a_bad_mixture_and_goes_on(cli, batch, tmp_path, fault):
    shutil.move(fault, tmp_path / "gone")
    result = cli("evaluate", "stems", "--references", "truth", "--mixture", "mixtures", "--json")
    assert [row["mixture"] for row in rows(result, status=1)] == ["m2", "m2"]
    assert "m1" in result.stderr


def test_a_batch_refuses_one_mixture_or_one_set_of_references_for_all(cli, batch):
    assert "not a folder" in refusal(
        cli("evaluate", "stems", "--references", "truth", "--mixture", "mixtures/m1.wav")
    )
    assert "of one mixture" in refusal(cli("evaluate", "stems", "--references", "truth/m1"))


def test_other_is_the_sum_of_the_references_without_a_stem(cli, lay_out):
    lay_out("stems", anna=A + 0.1 * B, other=B + C + 0.1 * A)
    lay_out("truth", anna=A, ben=B, tap=C)
    assert si_sdrs(cli("evaluate", "stems", "--references", "truth", "--json")) == {"anna": 20, "other": 23}


def test_what_is_no_source_is_left_out(cli, one, lay_out, tmp_path):
    lay_out("stems/both", remix=A, other=0.01 * C, **{"._anna": A})
    lay_out("truth", both=A + B)
    (tmp_path / "stems/both/spectrograms.png").touch()
    result = cli("evaluate", "stems/both", "--references", "truth", "--mixture", "truth/both.wav", "--json")
    assert si_sdrs(result) == {"anna": 20, "ben": 40}


def test_names_that_differ_are_refused_until_paired(cli, lay_out):
    lay_out("stems", anna=A + 0.1 * B, other=B + 0.1 * A)
    lay_out("truth", take1=A, take2=B)
    for options in [], ["--skip-unpaired"]:
        message = refusal(cli("evaluate", "stems", "--references", "truth", *options))
        assert all(word in message for word in ("'anna'", "'take1', 'take2'", "--pair"))
    result = cli("evaluate", "stems", "--references", "truth", "--pair", "anna=take1", "--json")
    assert si_sdrs(result) == {"anna": 20, "other": 20}


def test_a_skipped_reference_still_interferes(cli, one, tmp_path):
    whole = rows(cli("evaluate", "stems/both", "--references", "truth", "--json"))
    (tmp_path / "stems/both/ben.wav").unlink()
    assert "no stem for the reference 'ben'" in refusal(
        cli("evaluate", "stems/both", "--references", "truth")
    )
    (anna,) = rows(cli("evaluate", "stems/both", "--references", "truth", "--json", "--skip-unpaired"))
    assert anna["sir"] == whole[0]["sir"]


@pytest.mark.parametrize(
    ("path", "samples", "rate", "cause"),
    [
        ("stems/both/ben.wav", B[:-1], 16000, "7999 samples"),
        ("stems/both/ben.wav", B, 8000, "8000 Hz"),
        ("stems/both/ben.wav", np.c_[B, B], 16000, "2 channel"),
        ("stems/both/ben.aiff", B, 16000, "same name"),
        ("both.wav", A[:100], 16000, "100 samples"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(cli, one, write_audio, path, samples, rate, cause):
    write_audio(path, samples, rate)
    message = refusal(cli("evaluate", "stems/both", "--references", "truth", "--mixture", "both.wav"))
    assert path in message
    assert cause in message


def test_missing_and_empty_folders(cli, one, tmp_path):
    assert "nowhere" in refusal(cli("evaluate", "nowhere", "--references", "truth"))
    (tmp_path / "empty").mkdir()
    assert "empty: holds no audio" in refusal(cli("evaluate", "stems/both", "--references", "empty"))


@pytest.mark.parametrize(
    "options", [["--pair", "anna"], ["--pair", "a=b", "--pair", "c=b"], ["--transcripts", "."]]
)
def test_bad_usage(cli, one, options):
    assert cli("evaluate", "stems/both", "--references", "truth", *options).exit_code == 2


@pytest.mark.parametrize(
    ("module", "options", "extra"),
    [("pystoi", ["--stoi"], "stoi"), ("torch", ["--recogniser", "any"], "asr")],
)
def test_a_missing_extra_prints_its_install_command(cli, one, tmp_path, monkeypatch, module, options, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "truth/anna.txt").write_text("hello")
    message = refusal(cli("evaluate", "stems/both", "--references", "truth", "-q", *options))
    assert f'pip install ".[{extra}]"' in message


class Parrot:
    """A recogniser that always hears the same."""

    def __init__(self, model, language):
        self.language = language

    def check_transcript(self, text):
        pass

    def transcribe(self, recording):
        return "ONE TWO TREE FOUR FIVE"


def test_the_language_decides_how_numbers_are_spelled(cli, one, tmp_path, monkeypatch):
    pytest.importorskip("jiwer")
    monkeypatch.setattr("cmfsep.recogniser.Recogniser", Parrot)
    (tmp_path / "truth/anna.txt").write_text("1 2")
    command = ["evaluate", "stems/both", "--references", "truth", "--recogniser", "parrot", "--json"]
    for language, correct in {"en": 100, "it": 0}.items():
        assert rows(cli(*command, "--language", language))[0]["words_correct"] == correct


def test_words_are_counted_where_there_is_a_transcript(cli, batch, tmp_path, monkeypatch):
    pytest.importorskip("jiwer")
    monkeypatch.setattr("cmfsep.recogniser.Recogniser", Parrot)
    command = ["evaluate", "stems", "--references", "truth", "--recogniser", "parrot"]
    assert "no transcript such as anna.txt" in refusal(cli(*command))

    (tmp_path / "truth/m1/anna.txt").write_text("One, two, three, four.")
    (tmp_path / "truth/m2/anna.txt").write_text("Two")
    result = cli(*command, "--json")
    assert [(r.get("words"), r.get("words_correct"), r.get("wer")) for r in rows(result)] == [
        (4, 75, 50),
        (None, None, None),
        (1, 100, 400),
        (None, None, None),
    ]
    assert "no transcript: ben" in result.stderr
    assert cli(*command).stdout.split()[-3:] == ["5", "80.0", "120.0"]  # each word counts once

    (tmp_path / "said/m2").mkdir(parents=True)
    (tmp_path / "said/ben.txt").write_text("one two")
    (tmp_path / "said/m2/ben.txt").write_text("one two three")
    assert [r.get("words") for r in rows(cli(*command, "--json", "--transcripts", "said"))] == [
        None,
        2,
        None,
        3,
    ]
