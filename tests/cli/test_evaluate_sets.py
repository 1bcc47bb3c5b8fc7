"""The evaluate command on whole sets: manifests, layouts, orders, masks and forms of output."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from cmfsep.audio.leftovers import note_leftovers

PARTS = dict(zip(("m0", "m1", "m2"), np.random.default_rng(0).standard_normal((3, 3, 4000)), strict=True))
BY_MIXTURE, BY_SOURCE = "{mixture}/{source}.wav", "{source}/{mixture}.wav"
SIX = [(mixture, source) for mixture in PARTS for source in ("s1", "s2")]


@pytest.fixture
def lay_out(write_audio, tmp_path, monkeypatch):
    """Writes each source of each mixture, with so much of the other source in it."""
    monkeypatch.chdir(tmp_path)

    def write(pattern, leak=0.0, names=("s1", "s2")):
        for mixture, (a, b, _) in PARTS.items():
            for source, audio in zip(names, (a + leak * b, b + leak * a), strict=True):
                write_audio(pattern.format(mixture=mixture, source=source), audio)

    return write


@pytest.fixture
def librimix(lay_out, write_audio):
    lay_out("set/" + BY_SOURCE)
    lines = ["mixture_ID,mixture_path,source_1_path,source_2_path,noise_path"]
    for mixture, (a, b, noise) in PARTS.items():
        write_audio(f"set/noise/{mixture}.wav", noise)
        write_audio(f"set/mix_both/{mixture}.wav", a + b + noise)
        lines.append(
            ",".join([mixture, *(f"{part}/{mixture}.wav" for part in ("mix_both", "s1", "s2", "noise"))])
        )
    Path("set/set.csv").write_text("\n".join(lines))


@pytest.fixture
def scores(cli):
    def run(line, status=0):
        result = cli("evaluate", *line.split(), "--json")
        assert result.exit_code == status, result.stderr
        return [json.loads(row) for row in result.stdout.splitlines()]

    return run


def assert_right(rows, key="si_sdr"):
    assert [(row["mixture"], row["source"]) for row in rows] == SIX
    assert [row[key] for row in rows] == pytest.approx([20] * 6, abs=0.8)


@pytest.mark.parametrize("truths", [BY_MIXTURE, BY_SOURCE])
@pytest.mark.parametrize("stems", [BY_MIXTURE, BY_SOURCE])
def test_either_side_may_have_a_folder_for_each_source(lay_out, scores, stems, truths):
    lay_out("stems/dev/" + stems, 0.1)
    lay_out("truth/dev/" + truths)
    assert_right(scores("stems/dev --references truth/dev"), "sir")
    assert {row["mixture"] for row in scores("stems --references truth --no-bss")} == {
        f"dev/{m}" for m in PARTS
    }


@pytest.mark.parametrize(("names", "leak"), [(("anna", "ben"), 0.1), (("s1", "s2"), 0)])
def test_a_layout_that_is_not_plain_is_asked_for(cli, lay_out, scores, write_audio, names, leak):
    lay_out("stems/" + BY_SOURCE, leak, names)
    lay_out("truth/" + BY_SOURCE, 0, names)
    line = "stems --references truth --no-bss"
    assert "--layout by-source" in cli("evaluate", *line.split()).stderr
    for mixture, (a, b, _) in PARTS.items():
        write_audio(f"mixed/{mixture}.wav", a + b)
    for option in "--layout by-source", "--mixture mixed":
        assert {row["mixture"] for row in scores(f"{line} {option}")} == PARTS.keys()
    assert {row["source"] for row in scores(f"{line} --layout by-mixture")} == PARTS.keys()


def test_utterances_of_their_own_lengths_show_the_layout(lay_out, write_audio, scores):
    for length, (mixture, parts) in zip((4000, 3000, 2000), PARTS.items(), strict=True):
        for source, audio in zip(("s1", "s2"), parts, strict=False):
            write_audio(f"set/{source}/{mixture}.wav", audio[:length])
    assert [(row["mixture"], row["source"]) for row in scores("set --references set --no-bss")] == SIX


def test_a_sets_mixtures_are_no_source_and_are_each_a_unit(librimix, lay_out, scores):
    lay_out("stems/" + BY_MIXTURE, 0.1)
    rows = scores("stems --references set --no-bss")
    assert_right(rows)
    expected = stats.ttest_1samp(np.reshape([row["si_sdr"] for row in rows], (3, 2)).mean(axis=1), 0)
    mean = scores("stems --references set --no-bss --summary")[-1]
    assert (mean["low"], mean["high"]) == pytest.approx(expected.confidence_interval(), abs=1e-3)


def test_mixtures_may_be_named_like_sources(write_audio, lay_out, scores):
    for mixture, (a, b, _) in zip(("s1", "s2"), PARTS.values(), strict=False):
        for path, audio in {"e/{}/a": a + 0.1 * b, "e/{}/b": b + 0.1 * a, "t/{}/a": a, "t/{}/b": b}.items():
            write_audio(path.format(mixture) + ".wav", audio)
    assert [row["mixture"] for row in scores("e --references t --no-bss")] == ["s1", "s1", "s2", "s2"]


def test_one_sources_folder_is_not_one_mixture(cli, librimix, lay_out, scores):
    lay_out("stems/" + BY_SOURCE, 0.1)
    assert "--layout" in cli("evaluate", "stems/s1", "--references", "set/s1").stderr
    rows = scores("stems/s1 --references set/s1 --mixture set/mix_both --no-bss")
    assert [(row["mixture"], row["source"], round(row["tmr"])) for row in rows] == [
        (m, "s1", -3) for m in PARTS
    ]


@pytest.mark.parametrize("stems", [BY_MIXTURE, BY_SOURCE])
@pytest.mark.parametrize("truth", ["--manifest set/set.csv", "--references set --mixture set/mix_both"])
def test_a_set_is_scored_in_the_best_order_and_its_noise_only_interferes(
    librimix, lay_out, scores, write_audio, stems, truth
):
    lay_out("stems/" + stems, 0.1, ("talker-2", "talker-1"))
    for mixture, (a, _, noise) in PARTS.items():
        for source, audio in {"other": noise, "remix": a}.items():
            write_audio("stems/" + stems.format(mixture=mixture, source=source), audio)
    assert scores(f"stems {truth}", status=1) == []
    rows = scores(f"stems {truth} --permute --no-bss")
    assert_right(rows)
    assert [row["stem"] for row in rows] == ["talker-2", "talker-1"] * 3
    assert all(row["stem"] in row["estimate_file"] for row in rows)
    assert [row["si_sdr_improvement"] for row in rows] == pytest.approx([23] * 6, abs=0.7)


def test_a_manifests_missing_mixture_is_named_and_in_no_mean(cli, librimix, lay_out, scores):
    lay_out("stems/" + BY_MIXTURE, 0.1)
    shutil.move("stems/m1", "stems/stray")
    command = ["evaluate", "stems", "--manifest", "set/set.csv", "--no-bss"]
    for options, status, message in ([], 1, "1 of 3 mixtures"), (["--skip-unpaired"], 0, "no partner: m1"):
        result = cli(*command, *options)
        assert (result.exit_code, result.stdout.count("s1")) == (status, 2)
        assert message in result.stderr
    assert len(scores("stems/m2 --manifest set/set.csv --no-bss")) == 2


def test_a_better_order_is_pointed_out(cli, librimix, lay_out):
    lay_out("stems/" + BY_MIXTURE, 0.1, ("s2", "s1"))
    assert (
        "(--permute): m0, m1, m2" in cli("evaluate", "stems", "--manifest", "set/set.csv", "--no-bss").stderr
    )
    lay_out("stems/" + BY_MIXTURE, 0.1)
    assert not cli("evaluate", "stems", "--manifest", "set/set.csv", "--no-bss").stderr


def test_an_earlier_runs_stem_is_left_out(cli, lay_out):
    lay_out("truth/" + BY_MIXTURE)
    lay_out("stems/" + BY_MIXTURE)
    lay_out("stems/" + BY_MIXTURE, 0.1, ("s1", "rest"))
    note_leftovers(Path("stems/m0"), [Path("stems/m0/s1.wav"), Path("stems/m0/rest.wav")])
    result = cli("evaluate", "stems/m0", "--references", "truth", "--other-name", "rest", "--no-bss")
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["Source", "s1", "rest", "mean"]
    assert "earlier run wrote them: " + str(Path("stems/m0/s2.wav")) in result.stderr


def test_masks_are_methods_of_their_own_in_every_form(cli, librimix, lay_out, scores):
    lay_out("stems/" + BY_MIXTURE, 0.1)
    line = "stems --manifest set/set.csv --no-bss --ideal wiener --method mine"
    rows = scores(line)
    assert_right([row for row in rows if row["method"] == "mine"])
    ideal = [row["si_sdr"] for row in rows if row["method"] == "ideal-wiener"]
    assert ideal == pytest.approx([1.5] * 6, abs=1)

    sheet = list(csv.DictReader(cli("evaluate", *line.split(), "--csv").stdout.splitlines()))
    assert [float(row["si_sdr"]) for row in sheet] == [row["si_sdr"] for row in rows]

    means = {(r["method"], r.get("source"), r["score"]): r for r in scores(line + " --summary")}
    assert means["ideal-wiener", "s2", "si_sdr"]["mean"] == pytest.approx(np.mean(ideal[1::2]), abs=1e-4)
    mine = means["mine", None, "si_sdr"]
    assert mine["low"] < mine["mean"] < mine["high"]
    low, high, mean = (f"{mine[key]:.2f}" for key in ("low", "high", "mean"))
    table = cli("evaluate", *line.split()).stdout.splitlines()
    assert [text.split()[-2] for text in table[-3:]] == [low, high, mean]
    assert f"mine (all) SI-SDR (dB) 6 {mean} {low} {high}" in " ".join(
        cli("evaluate", *line.split(), "--summary").stdout.split()
    )


class Echo:
    """A recogniser that hears the name of the file."""

    def __init__(self, model, language):
        self.language = language

    def check_transcript(self, text):
        pass

    def transcribe(self, recording):
        return Path(recording.name).stem


def test_a_transcript_follows_its_reference(cli, librimix, lay_out, scores, monkeypatch):
    pytest.importorskip("jiwer")
    monkeypatch.setattr("cmfsep.recogniser.Recogniser", Echo)
    lay_out("stems/" + BY_MIXTURE, 0.1, ("y", "x"))
    line = "stems --manifest set/set.csv --permute --no-bss --recogniser echo"
    Path("set/s1/m0.txt").write_text("y")
    assert [row.get("wer") for row in scores(line)] == [0, *[None] * 5]
    for name in "m0", "s1":  # either would be the words of several sources
        Path(f"{name}.txt").write_text("y")
    assert "no transcript" in cli("evaluate", *line.split(), "--transcripts", ".").stderr


def test_crossed_pairs_borrow_no_transcript(lay_out, scores, monkeypatch):
    pytest.importorskip("jiwer")
    monkeypatch.setattr("cmfsep.recogniser.Recogniser", Echo)
    lay_out("both/" + BY_MIXTURE)
    Path("both/m0/s1.txt").write_text("s2")
    rows = scores("both/m0 --references both/m0 --pair s1=s2 --pair s2=s1 --no-bss --recogniser echo")
    assert [row.get("wer") for row in rows] == [None, 0]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--manifest a.csv --references a",
        "--manifest a.csv --mixture a",
        "--manifest a.csv --layout by-source",
        "--references a --references b",
        "--references a --permute --pair a=b",
        "--references a --json --csv",
        "--references a --collar 1",
        "--references a --skip-overlap",
        "--references a --language en",
        "--references a --method ideal-ratio",
        "--turns a --references a",
        "--turns a --no-bss",
    ],
)
def test_an_option_with_no_effect_is_refused(cli, options):
    assert cli("evaluate", "stems", *options.split()).exit_code == 2


@pytest.mark.parametrize("option", ["--pair s1.wav=s2", "--pair s1=s3", "--other-name rest"])
def test_a_name_that_no_file_has_is_refused(cli, lay_out, option):
    lay_out("both/" + BY_MIXTURE)
    result = cli("evaluate", "both", "--references", "both", *option.split())
    assert (result.exit_code, " named '" in result.stderr) == (1, True)


def test_a_source_that_mix_single_lacks_is_no_part_of_the_catch_all(librimix, write_audio, scores):
    for mixture, (a, _, noise) in PARTS.items():
        for path, audio in {
            "set/mix_single/{}": a + noise,
            "e/{}/s1": a,
            "e/{}/other": noise + 0.1 * a,
        }.items():
            write_audio(path.format(mixture) + ".wav", audio)
    rows = scores("e --references set --mixture set/mix_single --no-bss")
    assert [(row["source"], round(row["tmr"])) for row in rows] == [("s1", 0)] * 3
