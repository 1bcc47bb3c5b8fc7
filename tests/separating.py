"""Helpers for the tests of `cmfsep separate` that start processes and compare folders."""

import subprocess
import sys
import time
from contextlib import contextmanager

CMFSEP = [sys.executable, "-m", "cmfsep"]


def contents(folder):
    """Every file under a folder, hidden ones too, by its relative name."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_for(condition, seconds=120):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return value


@contextmanager
def started(*command, **options):
    """A process in a group of its own, killed at the end if it still runs."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **(pipes | options)) as process:
        try:
            yield process
        finally:
            process.kill()
