"""Outputs appear whole or not at all, and never in an input's place."""

import errno
import os
import threading
from pathlib import Path

import pytest

from cmfsep import CmfsepError
from cmfsep.errors import describe
from cmfsep.system import locks
from cmfsep.system.outputs import atomic_outputs, scratch_folder
from cmfsep.system.paths import short_name


def write(paths, inputs=()):
    with atomic_outputs(paths, inputs) as temporaries:
        for temporary in temporaries:
            temporary.write_text("new")


def test_outputs_replace_old_ones_only_at_the_end(tmp_path):
    old, new = tmp_path / "old.wav", tmp_path / "deep" / "er" / "new.wav"
    old.write_text("old")
    with atomic_outputs([old, new]) as temporaries:
        for temporary, final in zip(temporaries, [old, new], strict=True):
            temporary.write_text("new")
            assert temporary.parent == final.parent and temporary.suffix == ".part"
        assert old.read_text() == "old" and not new.exists()
    assert old.read_text() == new.read_text() == "new"
    assert not list(tmp_path.rglob("*.part"))


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, ValueError])
def test_a_failure_leaves_things_as_they_were(error, tmp_path):
    old = tmp_path / "old.wav"
    old.write_text("old")
    with pytest.raises(error), atomic_outputs([old, tmp_path / "deep" / "er" / "new.wav"]) as temporaries:
        temporaries[0].write_text("new")
        raise error
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "old"


def test_ctrl_c_between_renames_does_not_split_a_set(tmp_path, monkeypatch):
    def replace_then_interrupt(self, target):
        monkeypatch.undo()
        self.replace(target)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", replace_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write([tmp_path / "a", tmp_path / "b"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_a_full_disk_names_the_output(tmp_path):
    with (
        pytest.raises(CmfsepError, match=r"a\.wav: cannot be written \(No space"),
        atomic_outputs([tmp_path / "a.wav"]),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_permissions_follow_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        write([tmp_path / "a"])
    finally:
        os.umask(before)
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_not_replaced_under_another_name(link, tmp_path):
    source = tmp_path / "source"
    source.write_text("old")
    link(tmp_path / "alias", source)
    with pytest.raises(CmfsepError, match="would replace the input"):
        write([tmp_path / "alias"], [source])
    assert source.read_text() == "old"


def test_only_ordinary_files_are_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    Path("file").touch()
    for paths, cause in [
        (["pipe"], "a pipe"),
        (["."], "a folder"),
        (["-"], "standard output"),
        (["file/a"], "is a file"),
        (["a", "./A"], "two outputs"),
    ]:
        with pytest.raises(CmfsepError, match=cause):
            write(paths)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "pipe"]


def test_the_longest_name_can_be_written(tmp_path):
    write([path := tmp_path / ("é" * 127)])
    assert path.read_text() == "new"


def test_only_leftovers_of_the_same_output_are_removed(tmp_path):
    ours, theirs = (tmp_path / f".{name}.0123456789ab.part" for name in ("a.wav", "b.wav"))
    ours.touch()
    theirs.touch()
    write([tmp_path / "a.wav"])
    assert not ours.exists() and theirs.exists()


def test_two_runs_at_once_leave_each_others_files_and_the_last_stands(tmp_path):
    paths = [tmp_path / "new" / name for name in "ab"]
    with atomic_outputs(paths) as first:
        for temporary in first:
            temporary.write_text("first")
        write(paths)
        assert paths[0].read_text() == "new"
    assert {path.name: path.read_text() for path in paths[0].parent.iterdir()} == {"a": "first", "b": "first"}


def test_runs_take_turns_to_rename(tmp_path, monkeypatch):
    paths, replace, waiting = [tmp_path / "a", tmp_path / "b"], Path.replace, threading.Event()

    def write_rival():
        write(paths)
        waiting.set()

    def let_the_rival_in(self, target):
        monkeypatch.setattr(Path, "replace", replace)
        monkeypatch.setattr(locks.time, "sleep", lambda seconds: waiting.set())
        self.replace(target)
        rival.start()
        waiting.wait()

    rival = threading.Thread(target=write_rival)
    monkeypatch.setattr(Path, "replace", let_the_rival_in)
    with atomic_outputs(paths):
        pass
    rival.join()
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["new", "new"]


def test_a_file_that_windows_holds_open_is_refused_before_the_work(tmp_path, monkeypatch):
    def refuse(self, target):
        raise PermissionError(errno.EACCES, "in use", str(self))

    monkeypatch.setattr(Path, "rename", refuse)
    with pytest.raises(CmfsepError, match=r"a: cannot be written \(in use"), atomic_outputs([tmp_path / "a"]):
        pytest.fail("the work began")


def test_a_disk_without_locks_is_written_to_and_nothing_is_taken_for_abandoned(tmp_path, monkeypatch):
    def refuse(file):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(locks, "_lock", refuse)
    with atomic_outputs([tmp_path / "a", tmp_path / "b"]):
        write([tmp_path / "a", tmp_path / "b"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_scratch_goes_with_its_block_and_a_killed_runs_with_the_next(tmp_path):
    (tmp_path / ".cmfsep.0123456789ab.part" / "kept").mkdir(parents=True)
    (tmp_path / ".cmfsep.0123456789ab.lock").touch()
    with scratch_folder(tmp_path) as first, scratch_folder(tmp_path), scratch_folder(tmp_path / "new"):
        (first / "file").touch()
    assert not list(tmp_path.iterdir())


def test_short_names_stay_inside_their_folder():
    assert [short_name(path) for path in ("x/a.b.wav", "take", "-", "...wav")] == [
        "a.b",
        "take",
        "stdin",
        "...wav",
    ]


def test_an_error_is_one_line():
    assert describe(FileNotFoundError(2, "No such file", "a\nb.wav")) == "a\\nb.wav: No such file"
