"""Label files as people save them, and finding each recording's."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmfsep import CmfsepError, Turn
from cmfsep.labels.files import format_audacity, format_rttm, read_labels
from cmfsep.labels.matching import match_labels

TURNS = [Turn(0.5, 2.25, "Zoë"), Turn(2, 61.5, "ben 2")]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text):
        Path("marks").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_labels("marks")

    return read


def rttm(recording, name="anna", start=0):
    return f"SPEAKER {recording} 1 {start} 1 <NA> <NA> {name} <NA> <NA>\n"


@pytest.mark.parametrize(
    "text",
    [
        "0.500000\t2.250000\tZoë\n2.000000\t61.500000\tben 2\n",
        "\ufeff0,500000\t2,250000\tZoë\r\n\\\t100,0\t2000,0\r\n2,000000\t61,500000\tben 2\r\n\r\n",
        'Start\tEnd\tLabel\n"0.5"\t"2.25"\t"Zoë"\t\n"2"\t"61.5"\t"ben 2"\t\n',
        "# by ear\r2 1:01.5 ben\xa0 2 \r  .5  2.25  Zoe\u0308",
        "SPEAKER talk 1 0.500 1.750 <NA> <NA> Zoë <NA> <NA>\nSPEAKER talk 1 2 59.5 <NA> <NA> ben 2 <NA> <NA>",
        ";; NIST\nSPKR-INFO talk 1 <NA> <NA> <NA> unknown Zoë <NA>\n"
        "SPEAKER\ttake 1\t0\t2,0\t59,5\t<NA>\t<NA>\tben 2\t0.9\t<NA>\n"
        "SPEAKER take 1 0   0.5   1.75 <NA> <NA> Zoë <NA>\n",
        "#note\nSPEAKER day 2 3 4 1 0.5 1.75 <NA> <NA> Zoë <NA>\nSPEAKER day 2 3 4 1 2 59.5* <NA> <NA> ben 2",
        "0.5\t2.25\tZoë\tHello there\n2\t61.5\tben 2\t0.9\n".encode("utf-16"),
        "Start\tEnd\tLength\tSpeaker\n0.5\t2.25\t1.75\tZoë\n2\t61.5\t59.5\tben 2\n",
        "1\n00:00:00,500 --> 00:00:02,250\nZoë\n\n2\n00:00:02,000 --> 00:01:01,500\nben 2\n",
        "1\r\n0:0:0,5 --> 0:0:2,25\r\n<i>Zoë: At 9:30,\r\nor: later</i>\r\n2\r\n0:2,0 --> 1:1,5\r\nben 2: O",
        "WEBVTT\n\nNOTE a: b\n\nid\n00:00.500 --> 00:02.250 align:start\n<v.loud Zo&euml;>So: yes</v>\n\n"
        "00:02.000 --> 01:01.500\n<v ben 2>No.\n",
        'File type = "ooTextFile"\nObject class = "TextGrid"\nxmin = 0\nxmax = 70\ntiers? <exists>\n3\n'
        'item [1]:\nclass = "IntervalTier"\nname = "Zoë"\nxmin = 0\nxmax = 70\nintervals: size = 2\n'
        'intervals [1]:\nxmin = 0\nxmax = 0.5\ntext = ""\nxmin = 0.5\nxmax = 2.25\ntext = "a ""b"" 3"\n'
        '"TextTier" "bell" 0 70 1 4 "ding"\n"IntervalTier" "ben 2" 0 70 2 0 2 "sil" 2 61.5 "no"\n',
    ],
    ids=[
        *("audacity", "windows", "spreadsheet", "typed", "pyannote", "nist", "numbered", "fourth-column"),
        *("headed", "names", "subrip", "webvtt", "praat"),
    ],
)
def test_every_form_gives_the_same_turns(text, read):
    labels = read(text)
    assert (labels.turns(), labels.names, labels.notes) == (TURNS, ["Zoë", "ben 2"], [])
    assert len(labels.by_recording()) == 1


def cues(*bodies):
    return "WEBVTT\n\n" + "".join(
        f"00:{3 * n:02}.500 --> 00:{3 * n + 3:02}.100\n{x}\n\n" for n, x in enumerate(bodies)
    )


def grid(tiers):
    rows = {
        name: "".join(f'{n} {n + 1} "{x}"\n' for n, x in enumerate(texts)) for name, texts in tiers.items()
    }
    top = f'"ooTextFile" "TextGrid" 0 9 <exists> {len(tiers)}\n'
    return top + "".join(f'"IntervalTier" "{name}" 0 9 {len(tiers[name])}\n{rows[name]}' for name in tiers)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (cues("Anna: Hello.", "Ben (guest): Hi.", "Anna: So."), ["Anna", "Ben (guest)"]),
        (cues("Anna (she/her): Hello.", "1555****123: Hi."), ["Anna (she-her)", "1555----123"]),
        (cues("Anna: Well.", "Ben: Go on.", "What I mean is this: it works.", "Ben: Good."), ["Anna", "Ben"]),
        (cues("Anna: Well.", "Ben: Go on.", "remember: no.", "Ben: Good."), ["Anna", "Ben"]),
        (cues("[Anna] Well.", "[laughs] Go on.", "[Ben] No.", "[Music]", "[Anna] Yes."), ["Anna", "Ben"]),
        (cues("anna", "[laughs]", "ben", "anna"), ["anna", "ben"]),
        (cues("李明：好。", "王芳：几点？", "我的意思是这样：不行。", "李明：三点。"), ["李明", "王芳"]),
        (cues("\u200fDana: שלום\u200f", "\u200fAvi: מה?\u200f"), ["Dana", "Avi"]),
        (cues("Anna: So.", "iPhone: Hi.", "Anna: And?", "talker-3: No."), ["Anna", "iPhone", "talker-3"]),
        (cues("Anna: So.", "Sandra Oh: Hi.", "Anna: And?", "Note: no."), ["Anna", "Sandra Oh"]),
        (cues("zoë: So.", "rené: No."), ["zoë", "rené"]),
        (cues("สมชาย: สวัสดี", "มาลีวัลย์: ขอบคุณ"), ["สมชาย", "มาลีวัลย์"]),
        (cues("&gt;&gt; Anna: So.", "&gt;&gt; Ben: No."), ["Anna", "Ben"]),
        (cues("Anna: So.\nBen: No.", "Anna:Why?", "Ben: So.", "Anna: Oh."), ["Anna", "Ben"]),
        (cues(*["Anna: So", "we", "went", "Ben: And", "then?"] * 2), ["Anna", "Ben"]),
        (cues("<v Anna>So", "we", "went", "<v Ben>And", "then?"), ["Anna", "Ben"]),
        (cues("[anna] So.", "[ben] No."), ["anna", "ben"]),
        (cues("<v A><00:00:00.600>好<00:00:00.900>的"), ["A"]),
        (cues("[Anna] So.", "[Laughs] No.", "[Ben] Yes."), ["Anna", "Ben"]),
        (cues("anna", "ben", "carl"), ["anna", "ben", "carl"]),
        ("0 1 anna\n1 2 [laughs]\n2 3 ben\n", ["anna", "ben"]),
        (grid({"Anna": ["yes", "no", "yes"]}), ["Anna"]),
        (grid({"Anna": ["yes", ""], "events": ["", "door"]}), ["Anna"]),
        (grid({"speaker": ["李明", "王芳"], "notes": ["", "", "door"]}), ["李明", "王芳"]),
        (grid({"A": ["x", ""], "B": ["", "y"], "translation": ["X", "Y"]}), ["A", "B"]),
        (
            grid({"Interviewer": ["where", "", "and", ""], "Speaker": ["", "home", "", "left"]}),
            ["Interviewer", "Speaker"],
        ),
        (grid({"speaker": ["a", "b", "a"], "words": ["x", "y", "z"]}), ["a", "b"]),
        (grid({"A - words": ["x", ""], "A - phones": ["X", ""], "B - words": ["", "y"]}), ["A", "B"]),
        (grid({"A": ["x", ""], "gloss@A": ["X", ""], "tx@B": ["", "y"], "ft@B": ["", "Y"]}), ["A", "B"]),
        (grid({"Host": ["x", "y", "z"], "Guest": ["", "mm", ""]}), ["Host", "Guest"]),
        (
            '"Praat chronological TextGrid text file" 0 9 2 '
            '"IntervalTier" "A" 0 9 "IntervalTier" "B" 0 9\n2 0 1 "x" 1 1 2 "y"',
            ["B", "A"],
        ),
    ],
)
def test_the_whole_file_decides_what_names_its_talkers(text, names, read):
    assert read(text).names == names


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        (cues("我们明天见面吧。", "好，几点？", "下午三点。"), "我们明天见面吧"),
        (cues("我们明天见面吧", "下午三点可以吗"), "我们明天见面吧"),
        (cues("so this week we", "looked at the", "budget"), "so this week we"),
        (cues("Yes.", "No."), "'Yes.', 'No.'"),
        (cues("SO THIS WEEK", "WE LOOKED AT", "THE BUDGET"), "SO THIS WEEK"),
        (cues("שלום לכולם", "מה נשמע", "תודה רבה"), "שלום לכולם"),
        (cues("[Music] so we went", "[Applause] thanks"), "Music"),
        (grid({"words": ["the", "cat", "the", "dog", "the"]}), "'words'"),
        ("0\t1\tso this week we\n1\t2\tlooked at the\n2\t3\tbudget\n", "so this week we"),
        ("start\tend\ttext\n0\t2\tCiao\n", "'text'"),
        ("0\t2\t2\tanna\n2\t5\t3\tben\n", "'2', '3'"),
        (cues("[laughs] no", "[music] la", "[laughs] yes"), "laughs"),
        (cues("Anna: So.", "Anna (laughs): No.", "Anna: Yes."), "Anna .laughs."),
        (grid({"words": ["we", "met"], "phones": ["W", "M"]}), "'words', 'phones'"),
        (grid({"ORT-MAU": ["we", "met"], "MAU": ["W", "M"]}), "'ORT-MAU', 'MAU'"),
        ("Begin\tEnd\tDuration\tanna\tben\n0.5\t3.1\t2.6\thi\t\n", "'Duration', 'anna', 'ben'"),
        ("0.5\t3.1\t2.6\n3.5\t6\t2.5\n", "'2.6', '2.5'"),
        ("1\n-00:00:03,000 --> 00:00:02,000\nAnna: So.\n", "starts at -3 s"),
    ],
)
def test_words_are_never_taken_for_names_and_the_refusal_says_what_was_seen(text, seen, read):
    with pytest.raises(CmfsepError, match=seen):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "Start\tDuration\tSpeaker\n0.5\t1.75\tZoë\n2\t59.5\tben 2\n",
        "Start\tEnd\tLabel\tWho\n0.5\t2.25\tx\tZoë\n2\t61.5\ty\tben 2\n",
        'Speaker;Start;End\nZoë;0,5;2,25\n;;\n"ben 2";2;61,5\n',
        "start,end,speaker\n0.5,2.25,Zoë\n2,61.5,ben 2\n",
        "startTime,endTime,speaker\n0.5,2.25,Zoë\n2,61.5,ben 2\n",
        "#,Name,Start,End,Length\nR1,Zoë,0:00.500,0:02.250,0:01.750\nR2,ben 2,0:02.000,1:01.500,0:59.500\n",
        "tmin\tSpeaker\ttext\ttmax\n0.5\tZoë\tx\t2.25\n2\tben 2\ty\t61.5\n",
        '{"segments": [{"start": 0.5, "end": 2.25, "speaker": "Zoë"},'
        '{"start": 2, "end": 61.5, "speaker": "ben 2"}]}',
        "1\n\n0:0,5 --> 0:2,25\n\nZoë: So.\n\n2\n\n0:2,0 --> 1:1,5\n\nben 2: No.\n",
        "An interview\n# checked\n[0:0:0.5 — 0:0:2.25] Zoë: So. [0:0:2.0 - 0:1:1.5] ben 2: No.\n",
    ],
)
def test_headings_and_an_editors_changes_give_the_same_turns(text, read):
    assert read(text).turns() == TURNS


def test_a_cue_loses_no_word(read):
    said = read(cues("Anna: So <inaudible>\n\nwe went", "home.\n- Ben: Why?", "Anna: Oh.")).said
    assert [text for _, text in said] == ["So <inaudible> we went", "home.", "Why?", "Oh."]


@pytest.mark.parametrize(
    ("bodies", "names"),
    [
        (["A: So we went\nB: Why", "B: Oh", "A: I asked\nB: why"], "ABBA"),
        (["甲：好\n乙：几点", "乙：三点", "甲：好"], "甲乙乙甲"),
        (["(A)\nSo we went\n\n(B)\nWhy", "(B)\nOh\n(Door)", "(A)\nSo"], "ABBA"),
    ],
)
def test_a_known_name_starts_a_turn_on_any_row_of_a_cue(bodies, names, read):
    assert "".join(turn.name for turn in read(cues(*bodies)).turns()) == names


def test_odd_times_are_read_as_their_writers_mean_them(read):
    teams = "WEBVTT\n\n0:0:0.500 --> 0:0:3.100\n<v A>x</v>\n\n0:0:3.90 --> 0:0:3.480\n<v B>y</v>\n"
    assert read(teams).turns() == [(0.5, 3.1, "A"), (3.09, 3.48, "B")]
    assert read("1\n-00:00:00,200 --> 00:00:02,000\nAnna: So.\n").turns() == [(0, 2, "Anna")]


def test_points_are_left_out_with_a_note(read):
    labels = read("1\t2\tanna\n3\t3\tcough?\n4\t4\t\n5\tdoor\n")
    labels.check_names()
    assert labels.names == ["anna"] and labels.notes[0].startswith("marks, line 2 (and 2 more): ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\t2\ta\n\n3\t2\tb", "marks, line 3: ends at 2 s, before"),
        ("1\t2\t", "line 1: has no name"),
        ("\t2\ta\n3\t4\ta", "line 1: starts '2 a'"),
        (rttm("talk", "<NA>"), "line 1: has no name"),
        ("-3\t2\ta", "line 1: starts at -3 s"),
        ("1\tnan\ta", "line 1: starts '1 nan a'; expected a start"),
        ("#REF!\t2\ta", "line 1: starts '#REF! 2 a'"),
        ("1 200,5\t1 210,5\ta", "line 1: starts '1 200,5 "),
        ("1.5,2.5,a", "line 1: starts '1.5,2.5,a'"),
        ("SPEAKER talk 1 0.5", "line 1: is not a line of RTTM"),
        ("1\t1\ta", "only labels of no length"),
        ("\n", "holds no labels"),
        ("1\t2\ta\n2\t3\tZoë".encode("cp1252"), "line 2: is not UTF-8"),
        ("1\n0:01,0 --> 0:02,0\nWell, who is this?", "line 2: has words but names no talker"),
        ("0:01,0 --> 0:02,0\nA: So.\n\n0:03,0 -> 0:04,0\nB: No.", "line 4: starts '0:03,0 -> "),
        ("[0:01.0 - 0:02.0] Anna: So.\n\nBen: No.", "line 3: starts 'Ben: No.', with no times"),
        ("[0:01.0 - 0:02.0] Anna: So.\n0:03.0 - 0:04.0] Ben: No.", "line 2: starts '0:03.0"),
        ("[0:01.0 - 0:02.0] we met at 9:30", "line 1: starts "),
        ("[0:01.0 - 0:02.0] what I mean is this: no", "line 1: has 'what I mean is this'"),
        ('[{"start": 1, "end": 2}]', "line 1: lacks a start, an end or a talker"),
        ('{"text": "So."}', "line 1: is not a list of lines"),
        ("start=0.2s stop=1.5s speaker_0", "line 1: starts 'start=0.2s"),
        (
            '"ooTextFile" "TextGrid" 0 9 1\n"IntervalTier" "a" 0 9 2 0 1 "x"',
            "line 2: is not as in a TextGrid",
        ),
    ],
)
def test_a_fault_is_named_with_its_line(text, message, read):
    with pytest.raises(CmfsepError, match=message):
        read(text)


def test_a_huge_file_is_refused(read, monkeypatch):
    monkeypatch.setattr("cmfsep.system.text.MAX_BYTES", 8)
    with pytest.raises(CmfsepError, match="marks: is over"):
        read("1 2 a\n" * 2)


def test_turns_may_overhang_a_little_but_not_lie_past_the_end(read):
    labels = read("-0.1\t2\ta\n8\t10.2\tb\n10.1\t10.2\ta\n")
    assert labels.turns(10) == [(0, 2, "a"), (8, 10, "b")]
    with pytest.raises(CmfsepError, match=r"line 2: ends at 10\.2 s, past the end .* 9\.000 s"):
        labels.turns(9)
    with pytest.raises(CmfsepError, match="line 2"):  # or a talker would vanish
        read("1\t2\ta\n10.1\t10.2\tb").turns(10)


@pytest.mark.parametrize(
    "name",
    [
        "../up",
        "/etc/x",
        "a\\b",
        "..",
        ".x",
        "C:x",
        "who?",
        "NUL",
        "com1.x",
        "é" * 101,
        "ANNA",
        "Ben",
        "Other",
    ],
)
def test_a_label_that_cannot_have_its_own_file_is_refused(name, read):
    with pytest.raises(CmfsepError, match="marks, line 4: the label"):
        read(f"0\t1\tanna\n0\t1\tben\n0\t1\tDr. Conn, Jr.\n1\t2\t{name}").check_names(["ben"], {"other": "x"})


@given(
    st.lists(st.tuples(st.floats(0, 1e4), st.floats(0.002, 99), st.sampled_from(["a", "é-1"])), min_size=1)
)
def test_both_formats_give_back_the_same_turns(tmp_path_factory, rows):
    turns = sorted(Turn(start, start + length, name) for start, length, name in rows)
    path = tmp_path_factory.getbasetemp() / "turns"
    for text in (format_rttm(turns, "my talk"), format_audacity(turns)):
        path.write_bytes(text.encode())
        assert read_labels(path).turns() == [(round(a, 3), round(b, 3), name) for a, b, name in turns]


def matched(path, *files, **options):
    recordings = [(Path(file), file.removesuffix(".wav")) for file in files]
    return [labels and labels.names for labels in match_labels(Path(path), recordings, **options)]


def test_an_rttm_of_several_recordings_is_shared_out(read):
    read(rttm("a", "x") + rttm("my_talk", "y") + rttm("/data/c.wav", "z") + rttm("a", "w", 5))
    assert matched("marks", "my talk.wav", "c.wav", "in/a.wav") == [["y"], ["z"], ["x", "w"]]
    assert matched("marks", "a.wav", "d.wav", required=False) == [["x", "w"], None]
    with pytest.raises(CmfsepError, match="no labels for d; it names a, my_talk"):
        matched("marks", "d.wav", required=False)
    with pytest.raises(CmfsepError, match="the same labels for"):
        matched("marks", "x/a.wav", "y/a.wav")


@pytest.mark.parametrize(
    ("text", "message"), [(rttm("a"), "no labels for b"), ("0 1 anna", "of one recording")]
)
def test_one_recordings_labels_fit_any_name_but_not_a_batch(text, message, read):
    read(text)
    assert matched("marks", "b.wav") == [["anna"]]
    with pytest.raises(CmfsepError, match=message):
        matched("marks", "a.wav", "b.wav")


def test_a_folder_holds_a_file_for_each_recording(tmp_path):
    (tmp_path / "c").mkdir()
    files = {
        "a.rttm": rttm("-", "x"),
        "b.txt": "0 1 y",
        "c/turns.rttm": rttm("c", "z_z"),
        "c/turns.txt": "0 1 z z",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert matched(tmp_path, "a.wav", "b.wav", "c.wav") == [["x"], ["y"], ["z z"]]
    (tmp_path / "c/turns.txt").write_text("0 2 z z")
    with pytest.raises(CmfsepError, match="differ; remove the one"):
        matched(tmp_path, "c.wav")
