"""The notes that tell an earlier run's files from the last run's."""

import shutil

import pytest

from cmfsep.audio.leftovers import is_left_over, note_leftovers


def leftovers(folder):
    return sorted(filter(is_left_over, folder.iterdir()))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "stems").mkdir()
    for name in ("anna.wav", "ben.wav", "turns.rttm", "notes.txt", "._anna.wav"):
        (tmp_path / "stems" / name).write_text(name)
    note_leftovers(tmp_path / "stems", [tmp_path / "stems/anna.wav"])
    return tmp_path / "stems"


def test_the_note_survives_a_copy(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    assert leftovers(copy) == [copy / "ben.wav", copy / "turns.rttm"]


def test_a_file_that_was_replaced_or_removed_is_no_leftover(folder):
    (folder / "ben.wav").write_text("new")
    (folder / "turns.rttm").unlink()
    assert leftovers(folder) == []


def test_a_folder_of_one_run_has_no_note(folder):
    assert note_leftovers(folder, list(folder.iterdir())) == leftovers(folder) == []
    assert len(list(folder.iterdir())) == 5
