"""Locks between processes."""

import sys

import pytest

from cmfsep.system import locks


def test_a_lock_is_abandoned_only_without_a_holder(tmp_path):
    with locks.holding(path := tmp_path / "lock"):
        assert not locks.clear_if_abandoned(path)
    assert not path.exists()
    path.touch()
    assert locks.clear_if_abandoned(path) and not path.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be removed there")
def test_a_file_that_its_last_holder_removed_is_no_lock(tmp_path, monkeypatch):
    def remove_then_lock(file):
        monkeypatch.undo()
        path.unlink()
        locks._lock(file)

    monkeypatch.setattr(locks, "_lock", remove_then_lock)
    path = tmp_path / "lock"
    with locks.holding(path):
        assert not locks.clear_if_abandoned(path)
