"""Manifests and wav.scp: mixtures with IDs, and each with its own sources."""

import json
import weakref
from pathlib import Path

import numpy as np
import pytest
from separating import contents

from cmfsep.batch import worker
from cmfsep.training.files import TrainingFiles

HEADER = "mixture_ID,mixture_path,source_1_path,bases_1_path,bases_2_path\n"
ROWS = "m1,a.wav,gone.wav,allison.wav,carlo.wav\nm2,a.wav,,carlo.wav,allison.wav\nm3,b.wav,,allison.wav,\n"


@pytest.fixture
def separate(cli, write_audio, speech, two_voices, tmp_path, monkeypatch):
    """Runs the command in a folder whose set/ holds the files of ROWS, and set.csv."""
    monkeypatch.chdir(tmp_path)
    for name in ("allison", "carlo"):
        write_audio(f"set/{name}.wav", speech(name, "train")[:32000])
    for shift, name in enumerate("ab"):
        write_audio(f"set/{name}.wav", np.roll(two_voices[:8000], 1000 * shift))
    Path("set/set.csv").write_text(HEADER + ROWS)
    return lambda words: cli("separate", *words.split(), "--effort", "fast")


def test_each_row_is_separated_as_it_would_be_alone(separate):
    result = separate("set/set.csv -o out --json")
    assert [json.loads(line)["name"] for line in result.stdout.splitlines()] == ["m1", "m2", "m3"]
    assert sorted(path.name for path in Path("out").iterdir()) == ["m1", "m2", "m3"]
    assert contents(Path("out/m3")).keys() == {"s1.wav", "other.wav"}
    separate("set/a.wav -b s1=set/carlo.wav -b s2=set/allison.wav -o alone")
    assert contents(Path("out/m2")) == contents(Path("alone/a")) != contents(Path("out/m1"))
    assert separate("set/set.csv -o two --jobs 2").exit_code == 0
    assert contents(Path("two")) == contents(Path("out"))
    assert "skipped 3 of 3" in separate("set/set.csv -o out --skip-existing").stderr


def test_a_talker_is_trained_once_and_one_separator_is_kept(separate, monkeypatch):
    trained, train, made, make = [], TrainingFiles.train, [], worker.Separator

    def make_one(*arguments, **options):
        assert not any(earlier() for earlier in made)
        made.append(weakref.ref(separator := make(*arguments, **options)))
        return separator

    monkeypatch.setattr(TrainingFiles, "train", lambda self, **kw: trained.append(1) or train(self, **kw))
    monkeypatch.setattr(worker, "Separator", make_one)
    assert separate("set/set.csv -o out").exit_code == 0
    assert (len(trained), len(made)) == (2, 3)


def test_bad_bases_fail_only_their_rows(separate):
    Path("set/carlo.wav").write_text("no audio")
    result = separate("set/set.csv -o out")
    assert result.exit_code == 1 and "carlo.wav" in result.stderr and "2 of 3" in result.stderr
    assert [path.name for path in Path("out").iterdir()] == ["m3"]


@pytest.mark.parametrize(
    ("row", "message"),
    [("m4,a.wav,,ben.wav,", "ben.wav does not exist"), ("m4,c.wav", "c.wav does not exist")],
)
def test_a_bad_row_is_named_before_any_work(row, message, separate):
    Path("set/set.csv").write_text(HEADER + ROWS + row)
    result = separate("set/set.csv -o out")
    assert result.exit_code == 1 and "set.csv, row 5: " in result.stderr and message in result.stderr
    assert not Path("out").exists()


def test_no_train_needs_none_of_a_rows_bases(separate):
    Path("set/set.csv").write_text(HEADER + "m,a.wav,,gone.npz,")
    assert separate("set/set.csv -o out --no-train --rank 2").stdout.count("component-") == 2


def test_kaldis_list_names_the_mixtures(separate):
    Path("set/wav.scp").write_text("utt.1 set/a.wav\r\nutt.2\t'set/a.wav'\n")
    result = separate("set/wav.scp -b set/carlo.wav -o out --template {mixture}_{stem}")
    assert result.exit_code == 0
    assert contents(Path("out")).keys() == {
        f"utt.{n}_{stem}.wav" for n in "12" for stem in ("carlo", "other")
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b touch ran |", "is a command, which is never run"),
        ("A set/b.wav", "has the ID 'A', as line 1 has"),
        ("../b set/b.wav", "the ID '../b' holds '/'"),
        ("b feats.ark:12", "feats.ark:12 is a place in a Kaldi archive"),
        ("set/b.wav", "names no file"),
    ],
)
def test_a_bad_line_of_kaldis_list_is_named(line, message, separate):
    Path("wav.scp").write_text(f"a set/a.wav\n{line}\n")
    result = separate("wav.scp -b set/carlo.wav -o out")
    assert result.exit_code == 1 and f"wav.scp, line 2: {message}" in result.stderr
    assert not Path("out").exists() and not Path("ran").exists()
