"""A full disk, Ctrl-C or a kill leaves nothing that Make would take for finished, and old outputs intact."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from separating import CMFSEP, contents, started, wait_for

OLD = {"a/allison.wav": b"old"}


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out" / "a").mkdir(parents=True)
    (tmp_path / "out" / "a" / "allison.wav").write_bytes(b"old")
    return tmp_path / "out"


@pytest.fixture
def slow(write_audio, two_voices, quick_bases, out):
    """A command that is still at work long after its temporary files appear."""
    paths = [write_audio(f"{name}.wav", np.tile(two_voices, 300), subtype="PCM_16") for name in "ab"]
    return [*CMFSEP, "separate", *paths, *quick_bases, "-o", out]


def wait_for_work(out, jobs):
    wait_for(lambda: len(list(out.glob("*/.*.part"))) == 2 * jobs)


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(
    ("send", "number", "message"),
    [(os.killpg, signal.SIGINT, "cmfsep: interrupted\n"), (os.kill, signal.SIGTERM, "")],
    ids=["ctrl-c", "term"],
)
def test_a_stopped_run_cleans_up(send, number, message, jobs, slow, out):
    with started(*slow, "--jobs", jobs) as process:
        wait_for_work(out, jobs)
        send(process.pid, number)
        assert process.communicate() == ("", message)
        assert process.returncode == 128 + number
    assert contents(out) == OLD and not (out / "b").exists()


def test_a_killed_run_leaves_only_hidden_files_which_the_next_removes(
    slow, out, cli, write_audio, two_voices, quick_bases
):
    with started(*slow) as process:
        wait_for_work(out, 1)
        process.kill()
    assert {name: data for name, data in contents(out).items() if "/." not in name} == OLD
    assert (
        cli(
            "separate", write_audio("a.wav", two_voices), *quick_bases, "-o", out, "--skip-existing"
        ).exit_code
        == 0
    )
    assert contents(out).keys() == {"a/allison.wav", "a/carlo.wav"}


def test_workers_leave_when_their_parent_is_killed(slow, out):
    with started(*slow, "--jobs", 2) as process:
        wait_for_work(out, 2)
        process.kill()
        assert process.communicate(timeout=120) == ("", "")  # returns once no worker holds the pipes
    assert contents(out) == OLD


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="finds the worker through /proc")
def test_a_killed_worker_fails_only_its_own_mixture(write_audio, two_voices, quick_bases, out):
    seconds = {"a": 300, "b": 1, "c": 1, "d": 1}
    paths = [write_audio(f"{name}.wav", np.tile(two_voices, count)) for name, count in seconds.items()]
    with started(*CMFSEP, "separate", *paths, *quick_bases, "-o", out, "--jobs", 2) as process:
        wait_for(lambda: list(out.glob("a/.*.part")))
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        workers = [pid for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]
        os.kill(int(workers[0]), signal.SIGKILL)
        _, errors = process.communicate()
        assert process.returncode == 1
    assert "a.wav: its process died" in errors and "1 of 4 mixtures failed" in errors
    assert len(list(out.glob("[bcd]/*.wav"))) == 6 and contents(out)["a/allison.wav"] == b"old"


@pytest.mark.parametrize("format", ["float", "flac"])
@pytest.mark.parametrize("missing", [1, 20_000], ids=["at-the-end", "midway"])
def test_a_full_disk_fails_cleanly(format, missing, cli, write_audio, two_voices, quick_bases, out, tmp_path):
    command = ["separate", write_audio("a.wav", two_voices), *quick_bases, "--format", format]
    cli(*command, "-o", tmp_path / "roomy")
    room = max(map(len, contents(tmp_path / "roomy").values())) - missing

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    result = subprocess.run([*CMFSEP, *command, "-o", out], preexec_fn=limit, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"cmfsep: {out}/a/") and result.stderr.count("\n") == 1
    assert contents(out) == OLD


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", ">&- 2>&-"])
def test_a_standard_error_that_cannot_be_written_loses_nothing(redirection, write_audio, out):
    command = [*CMFSEP, "separate", write_audio("a.wav", np.zeros(800)), "--talkers", "2", "-o", out]
    assert subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", *command]).returncode == 0
    assert (out / "a" / "talker-2.wav").exists()
