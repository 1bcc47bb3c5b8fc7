"""Many mixtures in one command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from separating import contents

from cmfsep import Bases, CmfsepError
from cmfsep.batch import pool
from cmfsep.batch.finding import read_list


@pytest.fixture
def separate(cli, write_audio, two_voices, quick_bases, tmp_path, monkeypatch):
    """Runs the command in a folder that holds in/a.wav, in/b.WAV and in/c.flac."""
    monkeypatch.chdir(tmp_path)
    for shift, name in enumerate(["a.wav", "b.WAV", "c.flac"]):
        write_audio(f"in/{name}", np.roll(two_voices, 1000 * shift), subtype="PCM_16")
    return lambda words, **options: cli("separate", *words.split(), *quick_bases, **options)


def done(folder="out"):
    return sorted(str(path.parent.relative_to(folder)) for path in Path(folder).rglob("carlo.wav"))


def test_a_folder_gives_its_audio_files(separate):
    for name in ("notes.txt", "._a.wav"):
        Path("in", name).write_text("no audio")
    assert separate("in in/a.wav ./in/../in/a.wav -o out").stdout.count("carlo.wav") == 3
    assert done() == ["a", "b", "c"]


def test_audio_that_cannot_be_read_is_not_passed_over(separate):
    Path("in/d.m4a").write_bytes(b"\0\0\0\x1cftypM4A ")
    result = separate("in -o out")
    assert result.exit_code == 1 and "in/d.m4a" in result.stderr and done() == ["a", "b", "c"]


def test_subfolders_are_mirrored_on_request(separate):
    shutil.copytree("in", "tree/x")
    shutil.copytree("in", "tree/y")
    Path("tree/y/up").symlink_to("..")
    result = separate("tree -o tree/out")
    assert result.exit_code == 1 and "--recursive" in result.stderr
    for _ in range(2):  # the second run must not take the stems for mixtures
        assert separate("tree -r -o tree/out").exit_code == 0
        assert done("tree/out") == ["x/a", "x/b", "x/c", "y/a", "y/b", "y/c"]
    assert separate("tree -r -o tree").exit_code == 1


@pytest.mark.parametrize("words", ["list.txt", "--list list.txt", "--list -"])
def test_a_list_gives_its_lines(words, separate):
    Path("list.txt").write_text(text := "in/a.wav\nin/c.flac\n")
    assert separate(f"{words} -o out", input=text).exit_code == 0
    assert done() == ["a", "c"]


@pytest.mark.parametrize(
    "text",
    [
        "a b.wav\n#é.wav",
        "\ufeffa b.wav\r\n#é.wav\r\n",
        "a b.wav\r#é.wav\r",
        "# takes\n\n  a b.wav\t\n \n#é.wav\xa0\n\n",
        "\"a b.wav\"\n'#é.wav'\n",
    ],
)
def test_lists_are_read_as_people_save_them(text, tmp_path):
    (tmp_path / "list").write_bytes(text.encode())
    assert read_list(tmp_path / "list") == [Path("a b.wav"), Path("#é.wav")]


@pytest.mark.parametrize(("data", "cause"), [(b"a.wav\0\0\1", "not text"), (b"\n", "no mixtures")])
def test_a_bad_list_is_refused_with_the_cause(data, cause, tmp_path):
    (tmp_path / "list").write_bytes(data)
    with pytest.raises(CmfsepError, match=cause):
        read_list(tmp_path / "list")


def test_colliding_names_are_found_before_any_work(separate):
    shutil.copy("in/a.wav", "c.wav")
    result = separate("in c.wav -o out")
    assert result.exit_code == 1 and "in/c.flac and c.wav" in result.stderr and not Path("out").exists()


def test_no_stem_replaces_another_jobs_input(separate):
    separate("in/a.wav -o out")
    before = contents(Path("out"))
    result = separate("in/b.WAV in/a.wav out/a/carlo.wav -o out")
    assert result.exit_code == 1 and "would replace the input" in result.stderr
    assert contents(Path("out")) == before


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_bad_mixture_is_named_and_the_rest_go_on(jobs, separate):
    Path("in/b.WAV").write_bytes(b"")
    result = separate(f"in -o out --json --jobs {jobs}")
    assert result.exit_code == 1 and done() == ["a", "c"]
    records = {record.pop("mixture"): record for record in map(json.loads, result.stdout.splitlines())}
    good, bad = records["in/a.wav"], records["in/b.WAV"]
    assert good.pop("seconds") > 0 and len(good.pop("plan")) == 2 and good.pop("talkers") is None
    assert (good.pop("confidence"), good.pop("turns"), good.pop("matches")) == (None, [], {})
    stems = {"allison": "out/a/allison.wav", "carlo": "out/a/carlo.wav"}
    assert good == {"name": "a", "status": "done", "stems": stems, "extras": [], "notes": [], "error": None}
    assert (bad["status"], bad["stems"]) == ("failed", {}) and bad["error"].startswith("in/b.WAV: is empty")
    assert result.stderr == f"cmfsep: {bad['error']}\ncmfsep: 1 of 3 mixtures failed\n"


@pytest.mark.parametrize("jobs", [1, 2])
def test_bad_bases_fail_once(jobs, separate):
    Path("bad.npz").write_text("no bases")
    result = separate(f"in -b bad.npz -o out --jobs {jobs}")
    assert result.exit_code == 1 and not Path("out").exists()
    assert result.stderr.startswith("cmfsep: bad.npz: ") and result.stderr.count("\n") == 1


def test_bases_are_loaded_once(separate, monkeypatch):
    loaded, load = [], Bases.load
    monkeypatch.setattr(Bases, "load", lambda path: loaded.append(path) or load(path))
    assert separate("in -o out").exit_code == 0 and len(loaded) == 2


def test_two_jobs_write_the_bytes_of_one(separate):
    assert separate("in -o one").exit_code == separate("in -o two --jobs 2").exit_code == 0
    assert contents(Path("two")) == contents(Path("one"))


@pytest.mark.parametrize(("jobs", "threads"), [(2, 4), (3, 2), (50, 2)])
def test_jobs_share_the_cores(jobs, threads, separate, monkeypatch):
    def refuse(recipe, threads):
        raise CmfsepError(f"{threads} threads")

    monkeypatch.setattr(pool, "count_cores", lambda: 8)
    monkeypatch.setattr(pool, "_Child", refuse)
    assert separate(f"in -o out --jobs {jobs}").stderr == f"cmfsep: {threads} threads\n"


def test_skip_existing_redoes_only_what_is_incomplete(separate):
    separate("in/a.wav in/b.WAV -o out")
    Path("out/a/carlo.wav").write_text("kept")
    Path("out/b/carlo.wav").unlink()
    result = separate("in -o out --skip-existing --json")
    assert [json.loads(line)["status"] for line in result.stdout.splitlines()] == ["skipped", "done", "done"]
    assert (
        result.exit_code == 0 and done() == ["a", "b", "c"] and Path("out/a/carlo.wav").read_text() == "kept"
    )
