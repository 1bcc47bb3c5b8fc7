"""Outputs appear whole or not at all, and never in an input's place."""

import errno
import os
from pathlib import Path

import pytest

from cmfsep import CmfsepError
from cmfsep.files import atomic_outputs, describe, short_name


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


def test_short_names_stay_inside_their_folder():
    assert [short_name(path) for path in ("x/a.b.wav", "take", "-", "...wav")] == [
        "a.b",
        "take",
        "stdin",
        "...wav",
    ]


def test_an_error_is_one_line():
    assert describe(FileNotFoundError(2, "No such file", "a\nb.wav")) == "a\\nb.wav: No such file"
