"""From stems to lines. Most tests have a recogniser that hears a word in each beep."""

import json
import os
from itertools import combinations_with_replacement, pairwise

import numpy as np
import pytest
from signals import RATE

import cmfsep
from cmfsep import CmfsepError, recogniser
from cmfsep.cli import separate
from cmfsep.lines import LONGEST_SECONDS, Word, room_for
from cmfsep.recogniser.alignment import monotonic_path
from cmfsep.text.words import count_words, read_transcript, split_words


class Beeps(recogniser.Recogniser):
    rate = RATE

    def __init__(self, *_, **__):
        self.seconds = []

    def hear(self, windows, language=None):
        self.seconds += [len(audio) / RATE for audio in windows]
        loud = (np.abs(x[: len(x) // 160 * 160]).reshape(-1, 160).max(axis=1) > 0.1 for x in windows)
        edges = (np.flatnonzero(np.diff(x, prepend=False, append=False)).reshape(-1, 2) / 100 for x in loud)
        return [[Word(start, end, " beep") for start, end in own] for own in edges], "en"


def beeps(seconds, starts):
    audio = np.zeros(seconds * RATE, np.float32)
    for start in starts:
        audio[round(start * RATE) :][: RATE // 4] = np.sin(np.arange(RATE // 4))
    return audio


def test_only_turns_are_heard_and_lines_keep_the_recordings_clock():
    stems = {"a": beeps(300, [1, 1.5, 100, 290]), "b": beeps(300, [1.2]), "other": beeps(300, [5])}
    turns = [(1, 2, "a"), (290, 291, "a"), (1.2, 1.5, "b")]
    lines = cmfsep.transcribe(stems, RATE, turns=turns, recogniser=(ear := Beeps()))
    assert [line[2:] for line in lines] == [("a", "beep beep"), ("b", "beep"), ("a", "beep")]
    assert [line.start for line in lines] == pytest.approx([1, 1.2, 290], abs=0.02)
    assert len(ear.seconds) == 2 and sum(ear.seconds) < 5


def test_a_monologue_loses_no_word_and_is_cut_into_subtitles():
    stems, ear = {"a": beeps(200, np.arange(0, 200, 0.5))}, Beeps()
    lines = cmfsep.transcribe(stems, RATE, turns=[(0, 200, "a")], recogniser=ear)
    assert sum(len(line.text.split()) for line in lines) == 400 and max(ear.seconds) <= 30
    assert all(len(x.text) <= room_for("a") and 0 < x.end - x.start <= LONGEST_SECONDS for x in lines)
    assert all(a.end <= b.start for a, b in pairwise(lines))


def test_the_alignment_is_the_best_of_all():
    for scores in np.random.default_rng(0).standard_normal((5, 4, 7)):

        def total(starts, scores=scores):
            return sum(row[a:b].sum() for row, (a, b) in zip(scores, pairwise([0, *starts, 7]), strict=True))

        best = max(map(total, combinations_with_replacement(range(8), 3)))
        assert total(monotonic_path(scores)) == pytest.approx(best)


@pytest.fixture(scope="module")
def talk(speech):
    clips = {name: [speech(name, f"test-{n}") for n in (1, 2)] for name in ("allison", "carlo")}
    return cmfsep.mix_conversation(clips, RATE, overlap=0.1)


@pytest.fixture
def run(cli, write_audio, talk, tmp_path):
    words = [write_audio("talk.wav", talk.mixture), "--talkers", 2, "--effort", "fast", "-o", tmp_path]
    return lambda *more: cli("separate", *words, "--transcript", *more)


def test_a_failed_transcript_keeps_the_stems_and_no_earlier_one(run, tmp_path, monkeypatch):
    monkeypatch.setattr(separate, "ASR", ())
    monkeypatch.setattr(recogniser, "Recogniser", Beeps)
    assert run().exit_code == 0 and len(list(tmp_path.glob("talk/transcript.*"))) == 4

    def fail(*_):
        raise CmfsepError("no memory")

    monkeypatch.setattr(Beeps, "hear", fail)
    assert (result := run()).exit_code == 1 and "has its stems, but no transcript" in result.stderr
    assert sorted(path.name for path in tmp_path.glob("talk/t*")) == ["talker-1.wav", "talker-2.wav"]


@pytest.mark.parametrize("suffix", [".txt", ".srt", ".json"])
def test_a_transcript_corrected_in_place_keeps_its_words_and_gives_its_names(
    run, suffix, tmp_path, monkeypatch
):
    monkeypatch.setattr(separate, "ASR", ())
    monkeypatch.setattr(recogniser, "Recogniser", Beeps)

    def rows():
        return json.loads((tmp_path / "talk/transcript.json").read_text())

    assert run().exit_code == 0 and "edited" not in run().stderr
    path, count = tmp_path / f"talk/transcript{suffix}", sum(len(row["words"]) for row in rows())
    edited = (
        path.read_text().replace("talker-1", "Anna").replace("talker-2", "Ben").replace("beep", "Oslo", 1)
    )
    path.write_text(edited)
    assert run("--labels", path, "--clips").exit_code == 0
    words = [word["text"] for row in rows() for word in row["words"]]
    assert {row["talker"] for row in rows()} == {"Anna", "Ben"} and words == ["Oslo"] + ["beep"] * (count - 1)
    assert (tmp_path / f"talk/transcript.edited-1{suffix}").read_text() == edited
    assert "Oslo" in json.loads((tmp_path / "talk/clips.jsonl").read_text().splitlines()[0])["text"]


def test_speech_that_gets_no_words_is_reported(speech, caplog, monkeypatch):
    monkeypatch.setattr(Beeps, "hear", lambda _, windows, language: ([[] for _ in windows], "en"))
    assert cmfsep.transcribe({"a": speech("carlo", "test-1")}, RATE, recogniser=Beeps()) == []
    assert "no words for the speech of a at 0-" in caplog.text


def test_a_missing_extra_is_named_before_any_work(run, tmp_path, monkeypatch):
    monkeypatch.setattr(separate, "ASR", ("no_such_module",))
    assert "[asr]" in run().stderr and not (tmp_path / "talk").exists()


def test_a_real_recogniser_keeps_a_sentences_last_word_in_its_turn(speech):
    if not (model := os.environ.get("CMFSEP_TEST_RECOGNISER")):
        pytest.skip("CMFSEP_TEST_RECOGNISER names no model")
    clips = [speech("allison", f"test-{n}") for n in (1, 2, 3)]
    stem = np.concatenate([np.pad(clip, (0, 20 * RATE - len(clip))) for clip in clips])
    turns = [(20 * n, 20 * n + len(clip) / RATE, "a") for n, clip in enumerate(clips)]
    lines = cmfsep.transcribe({"a": stem}, RATE, turns=turns, recogniser=model)
    for n, clip in enumerate(clips):
        alone = cmfsep.transcribe({"a": clip}, RATE, recogniser=model)[-1]
        last = [line for line in lines if line.start // 20 == n][-1]
        assert split_words(last.text)[-1] == split_words(alone.text)[-1]


def test_a_real_recogniser_hears_each_talker_in_their_language(run, sample_data, tmp_path):
    if not (model := os.environ.get("CMFSEP_TEST_RECOGNISER")):
        pytest.skip("CMFSEP_TEST_RECOGNISER names no model")
    assert run("--recogniser", model).exit_code == 0
    rows = json.loads((tmp_path / "talk/transcript.json").read_text("utf-8"))
    for talker, name, least in ("talker-1", "allison", 75), ("talker-2", "carlo", 35):
        said = " ".join(read_transcript(sample_data / name / f"test-{n}.txt") for n in (1, 2))
        heard = " ".join(row["text"] for row in rows if row["talker"] == talker)
        assert count_words(said, heard)[1] > least
