"""Transcripts as files: read back as labels, with names that stay text."""

import json

import pytest

from cmfsep import Turn
from cmfsep.batch.transcripts import keep_edited, write_transcripts
from cmfsep.labels.files import read_labels
from cmfsep.lines import ROW_WIDTH, Cue, Line, Word, make_cues, width
from cmfsep.transcription.corrections import notes_on_corrections, with_corrections
from cmfsep.transcription.formats import FORMATS, as_subrip, as_text, as_webvtt

LINES = [
    Line(0.5, 3, "Anna Lee", "We met at 9:30, and then: nothing at all for a week"),
    Line(2.5, 2.9, "Anna Berg", "Yes."),
    Line(3, 4, "Anna Lee", "or two."),
    Line(3661, 3662.5, "Anna Berg", "Così."),
]
CUES = list(map(Cue, LINES))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_transcript_goes_back_in_as_labels(suffix, tmp_path):
    (tmp_path / "a").write_text(FORMATS[suffix](CUES), "utf-8")
    wanted = [(0.5, 4, "Anna Lee"), LINES[1], LINES[3]] if suffix == ".txt" else LINES
    assert read_labels(tmp_path / "a").turns() == [line[:3] for line in wanted]
    said = sorted(" ".join(text for _, text in read_labels(tmp_path / "a").said).split())
    assert said == sorted(" ".join(line.text for line in LINES).split())


def test_an_interjection_follows_the_sentence_that_it_is_said_over():
    assert as_text(CUES).split("\n\n")[:2] == [
        f"[00:00:00.5 - 00:00:04.0] Anna Lee: {LINES[0].text} or two.",
        "[00:00:02.5 - 00:00:02.9] Anna Berg: Yes.",
    ]


def test_rows_are_short():
    assert max(map(len, as_subrip(CUES).splitlines())) <= ROW_WIDTH


def test_names_and_words_stay_text():
    line = Line(0, 1, "<b>A&B{\\an8}\n\n-->", "<i>x --> y")
    assert as_webvtt([Cue(line)]).endswith("<v &lt;b&gt;A&amp;B{\\an8} --&gt;>&lt;i&gt;x --&gt; y\n\n")
    assert not set("<>{}\\") & set(as_subrip([Cue(line)]).split("\n", 2)[2])
    assert json.loads(FORMATS[".json"]([Cue(line)])) == [line._asdict() | {"words": []}]


def test_an_answer_comes_after_its_question():
    lines = [
        Line(0, 9, "a", "A long story, which ends here."),
        Line(7, 8.9, "b", "And then?"),
        Line(9.1, 12, "a", "Then nothing."),
    ]
    assert [row.partition("] ")[2] for row in as_text(list(map(Cue, lines))).strip().split("\n\n")] == [
        f"{line.talker}: {line.text}" for line in lines
    ]


def spoken(texts):
    return [Word(0.25 * n, 0.25 * n + 0.2, text) for n, text in enumerate(texts)]


@pytest.mark.parametrize("talker", ["Al", "Professor Wolfeschlegelsteinhausen Jr."])
def test_subtitles_break_between_words_and_none_is_a_stray(talker):
    text = "Yes. " + "The committee reconsidered its recommendations, and then went home. " * 3 + "Quite so."
    cues = make_cues(talker, spoken(f" {word}" for word in text.split()))
    blocks = [block.split("\n")[2:] for block in as_subrip(cues).strip().split("\n\n")]
    assert all(len(rows) <= 2 and max(map(len, rows)) <= ROW_WIDTH for rows in blocks)
    assert " ".join(" ".join(rows).removeprefix(f"{talker}: ") for rows in blocks) == text
    assert min(len(cue.words) for cue in cues) > 2


def test_chinese_has_shorter_rows_and_no_spaces():
    text = "我们明天下午三点在图书馆门口见面然后一起去吃饭" * 3
    cues = make_cues("a", spoken(text))
    assert max(map(width, as_subrip(cues).splitlines())) <= ROW_WIDTH and text in as_text(cues)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("texts", "old", "new"),
    [
        ([" we", " met", " in", " Rome,", " twice."], "Rome", "Oslo"),
        (["我们", "明天", "在", "图书馆", "见面，", " iPhone", " 很好。"], "明天", "后天"),
        ([" วันนี้", "เรา", "จะ", "ไป", "เที่ยว", "ที่", "เชียงใหม่", "กัน", "นะ", "ครับ", "ทุกคน"], "เรา", "พวกเขา"),
        ([" आज", " हम", " घर", " चलेंगे।"], "घर", "शहर"),
        ([" שלום", " לכולם,", " מה", " נשמע?"], "נשמע", "קורה"),
    ],
    ids=["en", "zh", "th", "hi", "he"],
)
def test_a_correction_comes_back_in_rows_that_fit(texts, old, new, suffix, tmp_path):
    heard = spoken(texts * 6)
    (tmp_path / "a").write_text(FORMATS[suffix](make_cues("a", heard)).replace(old, new), "utf-8")
    words = with_corrections({"a": heard}, read_labels(tmp_path / "a").said)["a"]
    assert "".join(word.text for word in words).replace(" ", "") == "".join(texts * 6).replace(
        old, new
    ).replace(" ", "")
    assert max(map(width, as_subrip(make_cues("a", words)).splitlines())) <= ROW_WIDTH


def test_speech_outside_a_transcripts_lines_is_mentioned():
    heard = {"a": spoken([" word"] * 40)}
    assert not list(notes_on_corrections(heard, [(Turn(0, 10, "a"), "so")]))
    added, left_out = notes_on_corrections(heard, [(Turn(0, 2, "a"), "so"), (Turn(6, 8, "a"), "no")])
    assert "only from 0.0 to 8.0 s" in added and "first at 2 s" in left_out


@pytest.mark.parametrize(
    ("old", "new"), [('"text": "met"', '"text": "sat"'), ('"start": 0.0', '"start": 0.05')]
)
def test_an_edit_to_the_json_that_the_text_does_not_show_is_kept(old, new, tmp_path):
    paths = {suffix: tmp_path / f"a{suffix}" for suffix in FORMATS}
    write_transcripts(paths, make_cues("a", spoken([" we", " met"])))
    assert not list(keep_edited(paths))
    paths[".json"].write_text(paths[".json"].read_text().replace(old, new, 1))
    assert any("a.edited-1.json" in note for note in keep_edited(paths))


def test_hebrew_after_a_latin_name_still_runs_from_the_right():
    assert (
        as_subrip([Cue(Line(0, 1, "Dana", "שלום לכולם."))]).splitlines()[2] == "\u200fDana: שלום לכולם.\u200f"
    )
