"""`cmfsep separate` with labels, a count or audio as its hint; its turns, notes and previews."""

import json
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from separating import contents

from cmfsep import Separator, Settings, Turn
from cmfsep.audio import AudioWriter, open_audio
from cmfsep.audio.leftovers import is_left_over
from cmfsep.audio.metadata import Metadata
from cmfsep.audio.recording import RecordingPart
from cmfsep.batch import worker
from cmfsep.roster import make_roster
from cmfsep.separation.plan import Plan

MARKS = "0.000000\t0.400000\tben\n0.500000\t1.000000\tanna\n"


@pytest.fixture
def separate(cli, write_audio, two_voices, tmp_path, monkeypatch):
    """Runs the command in a folder that holds a.wav and b.wav, of a second each, and marks.txt."""
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        write_audio(f"{name}.wav", two_voices)
    Path("marks.txt").write_text(MARKS)
    return lambda words, *more: cli("separate", *words.split(), *more)


@pytest.fixture
def surveys(monkeypatch):
    """Stands in for the separation with equal shares, and lists the settings and labels that it was given."""
    calls = []

    class Sharing(Separator):
        found = 2

        def survey(self, mixture, progress, *, labels, **_):
            calls.append((self.settings, labels))
            roster = make_roster(list(self.bases), self.settings, [name for *_, name in labels])
            names = roster.stems(min(max(Sharing.found, roster.least), roster.most))
            turns = labels or [Turn(0.1, 0.3004, names[0]), Turn(0.25, 0.9, names[1])]
            return SimpleNamespace(
                names=names,
                turns=turns,
                confidence=None,
                turn_confidences=[],
                matches={},
                notes=["a.wav: heard a dog"],
                plan=Plan(names, (), 0, talkers=Sharing.found if roster.counting else None),
            )

        def stream(self, mixture, progress, *, survey, start, end):
            for block in RecordingPart(mixture, start, end).blocks():
                yield np.stack([block / len(survey.names)] * len(survey.names))

    monkeypatch.setattr(worker, "Separator", Sharing)
    return calls


def test_options_become_settings(separate, surveys):
    options = "--talkers 2 --other --other-name rest --sparsity 0.5 --steps 3 --hop 8 --literal"
    assert separate(f"a.wav -o out {options}").exit_code == 0
    assert separate("a.wav -o out -b b.wav --no-adapt --model kameoka --cost euclidean").exit_code == 0
    assert [settings for settings, _ in surveys] == [
        Settings(talkers=2, other=True, other_name="rest", sparsity=0.5, steps=3, hop=0.008, literal=True),
        Settings(adapt=False, model="kameoka", cost="euclidean"),
    ]
    assert Path("out/a/rest.wav").exists()


def test_labels_name_the_stems_and_a_count_adds_the_rest(separate, surveys):
    record = json.loads(separate("a.wav --labels marks.txt --talkers 3 -o out --json").stdout)
    assert list(record["stems"]) == ["ben", "anna", "talker-1"]
    assert surveys[0][1] == [(0, 0.4, "ben"), (0.5, 1, "anna")]


def test_notes_reach_stderr_and_json_even_when_quiet(separate, surveys):
    Path("marks.txt").write_text(MARKS + "0.2\t0.2\tcough\n")
    result = separate("a.wav --labels marks.txt -o out --json -q")
    notes = json.loads(result.stdout)["notes"]
    assert notes[0].startswith("marks.txt, line 3: ") and notes[1:] == ["a.wav: heard a dog"]
    assert result.stderr.splitlines() == [f"cmfsep: {note}" for note in notes]


@pytest.mark.parametrize("labels", ["out/a/turns.txt", "out/a/turns.rttm", "out"])
def test_turns_can_be_given_back(labels, separate, surveys):
    separate("a.wav --talkers 2 --turns -o out")
    assert separate(f"a.wav --labels {labels} --turns -o again").exit_code == 0
    assert surveys[1][1] == [(0.1, 0.3, "talker-1"), (0.25, 0.9, "talker-2")]
    assert contents(Path("again")) == contents(Path("out"))
    assert "would replace the input" in separate(f"a.wav --labels {labels} --turns -o out").stderr


def test_each_mixture_of_a_batch_gets_its_own_labels(separate, surveys):
    rows = [("a", "anna"), ("b", "ben"), ("b", "cora")]
    Path("all.rttm").write_text("".join(f"SPEAKER {a} 1 0 1 <NA> <NA> {b} <NA> <NA>\n" for a, b in rows))
    Path("set.csv").write_text("mixture_path,labels_path\na.wav,all.rttm\nb.wav,all.rttm\n")
    for folder, words in {"given": "a.wav b.wav --labels all.rttm", "listed": "set.csv"}.items():
        assert separate(f"{words} -o {folder} --template {{mixture}}-{{stem}}").exit_code == 0
        assert contents(Path(folder)).keys() == {"a-anna.wav", "a-other.wav", "b-ben.wav", "b-cora.wav"}
    assert "use one of them" in separate("set.csv --labels all.rttm -o out").stderr
    Path("b.wav").rename("c.wav")
    assert separate("a.wav c.wav --labels all.rttm -o out").exit_code == 1 and not Path("out").exists()
    assert (
        "c.wav: all.rttm has no labels" in separate("a.wav c.wav --labels all.rttm --talkers 2 -o out").stderr
    )


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("0\t9\tanna", "", "ends at 9 s, past the end"),
        ("0\t1\t../../anna", "", "the label '../../anna' holds '/'"),
        ("0\t1\tOther", "--other", "the label 'Other' is the catch-all's name"),
        ("0\t1\tremix", "--turn-down ben=3", "the label 'remix' is the remix's name"),
        ("0\t1\tB", "-b b.wav", "the label 'B' would share a file with 'b'"),
    ],
)
def test_a_bad_label_is_named_with_its_line(line, options, message, separate, surveys):
    Path("marks.txt").write_text(MARKS + line)
    result = separate(f"a.wav --labels marks.txt -o out {options}")
    assert result.exit_code == 1 and f"marks.txt, line 3: {message}" in result.stderr
    assert not surveys and not Path("out").exists()


def test_a_preview_neither_replaces_whole_stems_nor_passes_for_them(separate, surveys, two_voices):
    separate("a.wav --talkers 2 -o out --start 0.25 --end 0:00.75")
    preview = soundfile.read("out/a_0.25s-0.75s/talker-1.wav")[0]
    np.testing.assert_array_equal(preview, two_voices[4000:12000] / 2)
    assert "skipped" not in separate("a.wav --talkers 2 -o out --skip-existing").stderr
    whole = contents(Path("out/a"))
    assert separate("a.wav --talkers 2 -o out --end 0.5").exit_code == 0
    assert contents(Path("out/a")) == whole and len(whole) == 2


@pytest.mark.parametrize("template", ["{mixture}/{stem}", "{stem}/{mixture}"])
def test_an_earlier_runs_stems_stay_but_are_no_part_of_the_next(template, separate, surveys):
    rest = f"-o out --template {template} --talkers"
    separate(f"a.wav b.wav {rest} 3")
    assert "also holds talker-3" in separate(f"a.wav {rest} 2").stderr
    old = Path("out", template.format(mixture="a", stem="talker-3") + ".wav")
    assert list(filter(is_left_over, Path("out").rglob("*.wav"))) == [old]
    assert "skipped 1 of 2" in separate(f"a.wav b.wav {rest} 3 --skip-existing").stderr
    assert len(contents(Path("out"))) == 6


def test_with_no_hint_the_talkers_are_counted_and_there_is_a_catch_all(separate, surveys):
    result = separate("a.wav -o out")
    assert result.stdout.split() == [f"out/a/{name}.wav" for name in ("talker-1", "talker-2", "other")]
    assert "a.wav: found 2 talkers" in result.stderr and "found" not in separate("a.wav -o out -q").stderr
    assert len(contents(Path("out"))) == 3
    record = json.loads(separate("a.wav -o out --json --skip-existing").stdout)
    assert (record["status"], list(record["stems"])) == ("skipped", ["talker-1", "talker-2", "other"])
    assert "skipped" not in separate("a.wav -o out --talkers 3-5 --skip-existing").stderr


@pytest.mark.parametrize("template", ["{mixture}/{stem}", "{stem}/{mixture}", "{mixture}-{stem}"])
def test_counting_replaces_the_talkers_of_an_earlier_higher_count(template, separate, surveys):
    separate(f"a.wav b.wav -o out --template {template} --talkers 4")
    assert separate(f"a.wav -o out --template {template}").stderr.count("is removed") == 2
    assert len(contents(Path("out"))) == 3 + 4 and not any(Path("out").rglob("*talker-5*"))


@pytest.mark.parametrize(("word", "talkers"), [("Auto", "auto"), ("2-4", (2, 4)), ("2–2", (2, 2)), ("3", 3)])
def test_talkers_may_be_a_range(word, talkers, separate, surveys):
    assert separate(f"a.wav -o out --talkers {word}").exit_code == 0
    assert surveys[0][0].talkers == talkers


@pytest.mark.parametrize("word", ["0", "17", "4-2", "2-", "two", "1-99"])
def test_other_counts_are_refused(word, separate):
    assert separate(f"a.wav -o out --talkers {word}").exit_code == 2


def test_an_output_that_cannot_be_written_is_refused_before_the_survey(separate, surveys, write_audio):
    write_audio("nine.wav", np.zeros((100, 9)))
    assert separate("nine.wav --talkers 2 -o out --format flac").exit_code == 1
    assert separate("a.wav --talkers 2 -o b.wav").exit_code == 1
    assert not surveys and not Path("out").exists()


def test_stems_keep_the_recordings_place_in_time_and_a_preview_moves_it(separate, surveys, two_voices):
    with AudioWriter("take.wav", 16000, 1, metadata=Metadata(time_reference=1_000_000)) as writer:
        writer.write(two_voices)
    with open_audio(separate("take.wav --talkers 2 --start 0.5 -o out").stdout.split()[0]) as stem:
        assert stem.metadata.time_reference == 1_008_000


def test_the_choice_of_a_stream_reaches_the_reader(separate, cli):
    for result in (
        separate("a.wav --talkers 2 --stream 2 -o out"),
        cli("train", "a.wav", "--stream", 2, "-o", "a"),
    ):
        assert result.exit_code == 1 and "no audio stream 2" in result.stderr


def test_a_note_that_many_mixtures_share_is_printed_once(separate, surveys):
    assert separate("a.wav b.wav --talkers 2 -o out").stderr == "cmfsep: a.wav: heard a dog\n"


def test_literal_is_refused_where_nothing_is_copied(separate, cli):
    cli("train", "b.wav", "--method", "factorize", "--rank", 2, "-o", "b.npz")
    result = separate("a.wav -b b.npz --literal --no-adapt -o out")
    assert result.exit_code == 1 and "all factorised" in result.stderr


def test_audio_as_a_source_is_its_bases_at_the_others_window(separate, cli, write_audio, speech):
    for name in ("allison", "carlo"):
        write_audio(f"{name}.v2/take.wav", speech(name, "train")[:32000])
        cli("train", f"{name}.v2", "--window", 32, "-o", f"{name}=x")
    separate("a.wav --effort fast -o trained -b allison=x -b carlo.v2=carlo=x")
    separate("a.wav --effort fast -o raw -b allison=x -b carlo.v2")
    assert contents(Path("raw")) == contents(Path("trained"))
    assert contents(Path("raw/a")).keys() == {"allison=x.wav", "carlo.v2.wav"}


def test_progress_moves_forward_through_every_pass_to_the_end(separate, monkeypatch):
    pytest.importorskip("matplotlib")
    seen = []
    monkeypatch.setattr("cmfsep.cli.separate.progress_bar", lambda *_: nullcontext(seen.append))
    monkeypatch.setattr("cmfsep.plots.save_spectrograms", lambda *_: None)
    assert separate("a.wav b.wav -b b.wav --effort fast --plot -o out").exit_code == 0
    assert (np.diff(seen) > -1e-9).all() and seen[0] < 0.1 and seen[-1] == pytest.approx(1)
