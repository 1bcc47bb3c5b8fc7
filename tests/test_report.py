"""The report command and the score files that it reads."""

import base64
import io
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile

from cmfsep.report.examples import choose
from cmfsep.report.page import curves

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
