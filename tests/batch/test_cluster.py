"""`--scheduler`, on a real Dask cluster that listens on loopback only."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from separating import CMFSEP, contents, started, wait_for

from cmfsep.audio import read_audio
from cmfsep.batch import cluster

pytest.importorskip("distributed")

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def dask(*words):
    return started(*DASK, *words, *LOOPBACK, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


@pytest.fixture
def scheduler(tmp_path):
    """Its process and its address."""
    found = tmp_path / "scheduler.json"
    with dask("scheduler", "--port", 0, "--scheduler-file", found) as process:
        wait_for(lambda: found.exists() and found.read_text().endswith("}"))
        address = json.loads(found.read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        yield process, address


def test_a_lost_scheduler_is_one_line(scheduler, write_audio, two_voices, quick_bases, tmp_path):
    process, address = scheduler
    impatient = (
        "from cmfsep.batch import cluster; cluster.CONNECT_SECONDS = 2; from cmfsep.cli import main; main()"
    )
    words = [
        "separate",
        write_audio("a.wav", two_voices),
        *quick_bases,
        "-o",
        tmp_path,
        "--scheduler",
        address,
    ]
    with started(sys.executable, "-c", impatient, *words) as client:
        assert "no workers yet" in client.stderr.readline()
        process.kill()
        _, errors = client.communicate(timeout=120)
    assert client.returncode == 1
    assert errors.startswith(f"cmfsep: {address}: the cluster failed") and errors.count("\n") == 1


def test_every_stem_arrives_though_a_worker_is_killed(
    scheduler, cli, write_audio, two_voices, quick_bases, tmp_path
):
    # The first takes long enough for its worker to be killed in the middle of it.
    for number in range(8):
        write_audio(f"in/{number}.wav", np.tile(np.roll(two_voices, 999 * number), 1 if number else 100))
    (tmp_path / "in" / "bad.wav").touch()
    out, (_, address) = tmp_path / "out", scheduler

    with ExitStack() as stack:
        worker = ["worker", address, "--no-nanny", "--nthreads", 1, "--local-directory", tmp_path / "dask"]
        doomed = stack.enter_context(dask(*worker))
        command = [*CMFSEP, "separate", "in", *quick_bases, "-o", "out", "--scheduler", address, "--json"]
        client = stack.enter_context(started(*command, cwd=tmp_path))
        wait_for(lambda: list(out.glob("0/.*.part")))
        doomed.kill()
        doomed.wait()
        assert not (out / "0" / "carlo.wav").exists()
        stack.enter_context(dask(*worker))
        stack.enter_context(dask(*worker))
        lines, errors = client.communicate(timeout=300)

    assert client.returncode == 1 and "bad.wav: is empty" in errors and "1 of 9 mixtures failed" in errors
    statuses = sorted((record["mixture"], record["status"]) for record in map(json.loads, lines.splitlines()))
    assert statuses == [*((f"in/{number}.wav", "done") for number in range(8)), ("in/bad.wav", "failed")]
    cli("separate", tmp_path / "in", *quick_bases, "-o", serial := tmp_path / "serial")
    assert contents(out).keys() == contents(serial).keys()
    for name in contents(serial):
        np.testing.assert_allclose(read_audio(out / name)[0], read_audio(serial / name)[0], atol=1e-5)


def test_a_set_with_audio_and_labels_gives_the_same_stems(
    scheduler, cli, write_audio, speech, two_voices, tmp_path, monkeypatch
):
    write_audio("anna.wav", speech("allison", "train")[:32000])
    write_audio("a.wav", two_voices)
    (tmp_path / "ben.txt").write_text("0\t0.6\tben\n0.7\t0.7\tcough\n")
    rows = "mixture_ID,mixture_path,bases_1_path,labels_path\nm1,a.wav,anna.wav,\nm2,a.wav,anna.wav,ben.txt"
    (tmp_path / "set.csv").write_text(rows)
    (tmp_path / "dask").mkdir()
    monkeypatch.chdir(tmp_path / "dask")
    with dask("worker", scheduler[1], "--no-nanny", "--nthreads", 1, "--local-directory", "."):
        monkeypatch.chdir(tmp_path)
        words = ["separate", "set.csv", "--effort", "fast", "--turns", "-o"]
        result = cli(*words, "out", "--scheduler", scheduler[1])
    assert result.exit_code == 0 and "ben.txt, line 2" in result.stderr
    cli(*words, "serial")
    assert contents(tmp_path / "out") == contents(tmp_path / "serial")
    assert {"m1/other.wav", "m2/ben.wav", "m2/turns.rttm"} < contents(tmp_path / "out").keys()


def test_a_scheduler_that_does_not_answer_is_named(
    cli, write_audio, two_voices, quick_bases, tmp_path, monkeypatch
):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        result = cli(
            "separate", write_audio("a.wav", two_voices), *quick_bases, "-o", tmp_path, "--scheduler", address
        )
    assert result.exit_code == 1 and result.stderr.startswith(f"cmfsep: {address}: no Dask scheduler answers")


def test_a_job_that_kills_its_workers_fails_alone(
    scheduler, cli, write_audio, two_voices, quick_bases, tmp_path
):
    for name in "0", "fatal", "g", "h":
        write_audio(f"in/{name}.wav", two_voices)
    (tmp_path / "trap.py").write_text(
        "import os\nfrom cmfsep.batch.worker import Worker\n"
        "Worker.do = lambda me, job, do=Worker.do: os._exit(1) if job.name == 'fatal' else do(me, job)\n"
    )
    words = ["--nthreads", 1, "--preload", tmp_path / "trap.py", "--local-directory", tmp_path / "dask"]
    with dask("worker", scheduler[1], *words) as nanny:
        words = [tmp_path / "in", *quick_bases, "-o", tmp_path / "out", "--json"]
        result = cli("separate", *words, "--scheduler", scheduler[1])
        nanny.terminate()
        nanny.wait()
    statuses = {row["name"]: row["status"] for row in map(json.loads, result.stdout.splitlines())}
    assert statuses == {"0": "done", "fatal": "failed", "g": "done", "h": "done"}
