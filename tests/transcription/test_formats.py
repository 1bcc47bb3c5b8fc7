"""Transcripts as files: read back as labels, with names that stay text."""

import json

import pytest

from cmfsep.audio.labels import read_labels
from cmfsep.transcription.formats import FORMATS, WIDTH, Line, as_subrip, as_text, as_webvtt

LINES = [
    Line(0.5, 3, "Anna Lee", "We met at 9:30, and then: nothing at all for a week"),
    Line(2.5, 2.9, "Anna Berg", "Yes."),
    Line(3, 4, "Anna Lee", "or two."),
    Line(3661, 3662.5, "Anna Berg", "Così."),
]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_transcript_goes_back_in_as_labels(suffix, tmp_path):
    (tmp_path / "a").write_text(FORMATS[suffix](LINES), "utf-8")
    wanted = [(0.5, 4, "Anna Lee"), LINES[1], LINES[3]] if suffix == ".txt" else LINES
    assert read_labels(tmp_path / "a").turns() == [line[:3] for line in wanted]


def test_an_interjection_follows_the_sentence_that_it_is_said_over():
    assert as_text(LINES).split("\n\n")[:2] == [
        f"[00:00:00.5 - 00:00:04.0] Anna Lee: {LINES[0].text} or two.",
        "[00:00:02.5 - 00:00:02.9] Anna Berg: Yes.",
    ]


def test_rows_are_short():
    assert max(map(len, as_subrip(LINES).splitlines())) <= WIDTH


def test_names_and_words_stay_text():
    line = Line(0, 1, "<b>A&B{\\an8}\n\n-->", "<i>x --> y")
    assert as_webvtt([line]).endswith("<v &lt;b&gt;A&amp;B{\\an8} --&gt;>&lt;i&gt;x --&gt; y\n\n")
    assert not set("<>{}\\") & set(as_subrip([line]).split("\n", 2)[2])
    assert json.loads(FORMATS[".json"]([line])) == [line._asdict()]
