"""The report command and the score files that it reads."""

import base64
import io
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile

from cmfsep.scoring.report.examples import choose
from cmfsep.scoring.report.page import curves

pytest.importorskip("matplotlib")

NAME = "<b onclick='x'>&amp;$\\x$"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def sounds(self):
        encoded = (attributes["src"].partition(",")[2] for tag, attributes in self.tags if tag == "audio")
        return [soundfile.read(io.BytesIO(base64.b64decode(text))) for text in encoded]


@pytest.fixture
def score(cli, write_audio, tmp_path):
    """Scores one loud mixture, and returns the score file and the sources."""

    def run(rate=16000, channels=1):
        a, b = 5 * np.random.default_rng(0).standard_normal((2, 4000, channels))
        stems = {f"stems/{NAME}/{NAME}": a + 0.1 * b, f"stems/{NAME}/other": 0.9 * b}
        for name, audio in (stems | {f"truth/{NAME}": a, "truth/b": b, "mix": a + b}).items():
            write_audio(f"private/{name}.wav", audio, rate)
        stems, truth, mix = (tmp_path / "private" / name for name in ("stems", "truth", "mix.wav"))
        path = tmp_path / f"{NAME}.jsonl"
        path.write_text(cli("evaluate", stems, "--references", truth, "--mixture", mix, "--json").stdout)
        return path, a, b

    return run


def test_the_page_stands_alone_and_keeps_names_as_text(cli, score, tmp_path):
    (scores, a, b), output = score(), tmp_path / "report.html"
    result = cli("report", scores, "--title", NAME, "-o", output)
    assert (result.exit_code, result.stdout) == (0, f"{output}\n")
    page = Page(output)
    assert not {"b", "script", "link", "a"} & {tag for tag, _ in page.tags}
    assert all(attributes["src"].startswith("data:") for _, attributes in page.tags if "src" in attributes)
    assert NAME in page.texts
    assert not any(word in text for text in page.texts for word in ("private", tmp_path.name))

    expected = np.array([a + b, a, b, a + 0.1 * b, 0.9 * b])[..., 0]
    heard = np.array([audio for audio, _ in page.sounds()])
    np.testing.assert_allclose(heard, expected * 0.8 / np.abs(expected).max(), atol=1e-4)

    first = output.read_bytes()
    cli("report", scores, "--title", NAME, "-o", output)
    assert output.read_bytes() == first


def test_audio_that_a_browser_cannot_play_is_converted(cli, score, tmp_path):
    cli("report", score(768_000, 9)[0], "-o", tmp_path / "report.html")
    assert {(audio.shape, rate) for audio, rate in Page(tmp_path / "report.html").sounds()} == {
        ((250, 2), 48000)
    }


def test_audio_that_has_gone_is_refused_or_left_out(cli, score, tmp_path):
    scores, output = score()[0], tmp_path / "report.html"
    shutil.rmtree(tmp_path / "private")
    result = cli("report", scores, "-o", output)
    assert (result.exit_code, output.exists()) == (1, False)
    assert "--examples 0" in result.stderr
    assert cli("report", scores, "-o", output, "--examples", 0).exit_code == 0
    assert Page(output).sounds() == []


def test_no_input_is_replaced(cli, score, tmp_path):
    scores = score()[0]
    for output in scores, tmp_path / "private/mix.wav":
        assert "would replace" in cli("report", scores, "-o", output).stderr


def test_two_methods_of_one_name_are_not_averaged(cli, score, tmp_path):
    scores = score()[0]
    again = shutil.copy(scores, tmp_path / "private")
    assert "a second time" in cli("report", scores, again, "-o", tmp_path / "report.html").stderr


def test_bare_scores_saved_on_windows_give_a_table(cli, tmp_path):
    lines = [json.dumps({"source": "a", "si_sdr": value, "sir": None}) for value in (1, 2.5)]
    (tmp_path / "mine.jsonl").write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    cli("report", tmp_path / "mine.jsonl", "-o", tmp_path / "report.html")
    assert "mine 2 1.75" in " ".join(Page(tmp_path / "report.html").texts)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xff\xfe{\0", "not UTF-8"),
        (b"Source  SI-SDR\n", "line 1 is not one JSON object"),
        (b'\n{"source": "a"}', 'line 2 has no "si_sdr"'),
        (b'{"source": "a", "si_sdr": "3,5"}', '"3,5" as its "si_sdr"'),
        (b'{"source": "a", "si_sdr": NaN}', "NaN"),
        (b'{"source": "a", "si_sdr": 1, "reference_files": "a.wav"}', "reference_files"),
    ],
)
def test_a_bad_score_file_is_refused(cli, tmp_path, content, cause):
    (tmp_path / "bad.jsonl").write_bytes(content)
    result = cli("report", tmp_path / "bad.jsonl", "-o", tmp_path / "report.html")
    assert result.exit_code == 1
    assert "bad.jsonl" in result.stderr
    assert cause in result.stderr


def write_scores(folder, **methods):
    """Each method's SI-SDR for one source of each mixture."""
    for method, values in methods.items():
        rows = (
            {"mixture": f"m{k}", "source": "a", "si_sdr": v} for k, v in enumerate(values) if v is not None
        )
        (folder / f"{method}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return [folder / f"{method}.jsonl" for method in methods]


def test_methods_are_compared_on_the_mixtures_that_they_share(cli, tmp_path):
    scores, output = (
        write_scores(tmp_path, old=[0, 10, 20, -50], new=[1, 11.5, 22, None]),
        tmp_path / "r.html",
    )
    cli("report", *scores, "-o", output)
    page = Page(output)
    text = " ".join(" ".join(page.texts).split())
    assert all(
        part in text for part in ("Against old", "new 3 +1.50 ±1.24", "better in 3 of 3", "-50.00 to 20.00")
    )
    assert "strong" in dict(page.tags)
    dots = [float(attributes["cx"][:-1]) for _, attributes in page.tags if attributes.get("class") == "dot"]
    assert (dots[1] - dots[0]) / (dots[2] - dots[0]) == pytest.approx(0.5, abs=0.001)
    assert len(dots) == 3 + 4 + 3

    cli("report", *scores, "-o", output, "--baseline", "new")
    assert "better in 0 of 3" in Page(output).texts


@pytest.mark.parametrize("options", [["--baseline", "new"], ["--baseline", "old"], ["--examples", "2"]])
def test_an_option_with_no_effect_is_refused(cli, tmp_path, options):
    assert cli("report", *write_scores(tmp_path, old=[1]), "-o", tmp_path / "r.html", *options).exit_code == 2


def test_fewer_errors_are_better(cli, tmp_path):
    lines = (json.dumps({"method": method, "der": der}) for method, der in {"old": 9, "new": 5}.items())
    (tmp_path / "turns.jsonl").write_text("\n".join(lines))
    cli("report", tmp_path / "turns.jsonl", "-o", tmp_path / "r.html")
    assert "better in 1 of 1" in Page(tmp_path / "r.html").texts


def test_masks_silent_references_and_turns_share_a_page(cli, write_audio, tmp_path):
    a, b = np.random.default_rng(0).standard_normal((2, 4000))
    for name, audio in {"t/a": a, "t/b": b, "t/c": 0 * a, "e/a": a + b / 9, "e/b": b, "e/c": a / 99}.items():
        write_audio(f"{name}.wav", audio)
    (tmp_path / "t.rttm").write_text("SPEAKER talk 1 0 1 <NA> <NA> a <NA> <NA>")
    stems = cli(
        "evaluate", tmp_path / "e", "--references", tmp_path / "t", "--json", "--ideal", "ratio"
    ).stdout
    turns = cli("evaluate", tmp_path / "t.rttm", "--turns", tmp_path / "t.rttm", "--json").stdout
    for name in "xy":
        (tmp_path / f"{name}.jsonl").write_text(stems + turns)
    cli("report", tmp_path / "x.jsonl", tmp_path / "y.jsonl", "-o", tmp_path / "r.html", "--examples", 0)
    assert {"Against x", "ideal-ratio", "11 rows", "Difference in DER (%)"} <= set(
        Page(tmp_path / "r.html").texts
    )


def test_examples_run_from_best_to_worst():
    rows = [
        {"method": "m", "si_sdr": value, "estimate_file": "a.wav", "reference_files": [f"{value}/a.wav"]}
        for value in (3, 9, 1, 5, 7)
    ]
    picked = {count: [own[0]["si_sdr"] for own in choose(rows, count)] for count in (0, 1, 3, 9)}
    assert picked == {0: [], 1: [5], 3: [9, 5, 1], 9: [9, 7, 5, 3, 1]}


def test_curves_pool_tmrs_only_when_there_are_many():
    few = [{"method": "m", "tmr": tmr, "si_sdr": value} for tmr, value in [(-0.001, 1), (0.001, 3), (2.5, 7)]]
    assert curves(few, "si_sdr") == {"m": {0: 2, 2.5: 7}}
    many = [{"method": "m", "tmr": tmr, "si_sdr": 1} for tmr in np.linspace(-5, 5, 1000)]
    assert sorted(curves(many, "si_sdr")["m"]) == list(range(-5, 6))
