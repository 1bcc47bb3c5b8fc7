"""Jobs in several processes on this machine.

concurrent.futures would not do: it reports no progress, cannot stop a running job, fails every job when
one process dies, and leaves its processes behind when their parent is killed.
"""

import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from cmfsep.batch.jobs import Job, Outcome, Recipe
from cmfsep.errors import CmfsepError, describe
from cmfsep.progress import Progress
from cmfsep.system.memory import share_one_heap
from cmfsep.system.processors import count_cores
from cmfsep.system.signals import stoppable

MAX_WINDOWS_PROCESSES = 60  # Windows can wait on at most 63 handles at once.


def run(recipe: Recipe, jobs: Sequence[Job], progress: Progress, processes: int) -> Iterator[Outcome]:
    """Yield outcomes as they come. The processes share the cores between them."""
    if sys.platform == "win32":
        processes = min(processes, MAX_WINDOWS_PROCESSES)
    threads = max(1, count_cores() // processes)
    waiting, finished = deque(jobs), 0
    children: list[_Child] = []
    try:
        while finished < len(jobs):
            while waiting and len(children) < processes:
                children.append(_Child(recipe, threads))
                children[-1].give(waiting.popleft())
            ready = wait([child.pipe for child in children if child.job])
            for child in [child for child in children if child.pipe in ready]:
                if outcome := child.receive():
                    finished += 1
                    if not child.process.is_alive():
                        children.remove(child)
                        child.pipe.close()
                    elif waiting:
                        child.give(waiting.popleft())
                    yield outcome
            progress((finished + sum(child.fraction for child in children)) / len(jobs))
    finally:
        for child in children:
            child.process.terminate()  # Except on Windows, the child first removes its unfinished files.
        for child in children:
            child.pipe.close()
            child.process.join()


class _Child:
    """A worker process, as its parent sees it."""

    def __init__(self, recipe: Recipe, threads: int) -> None:
        self.job: Job | None = None
        self.fraction = 0.0
        context = multiprocessing.get_context("spawn")  # BLAS's threads do not survive a fork.
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, recipe, threads), daemon=True)
        # Ctrl-C reaches every process. The child ignores it from its start, and its parent stops it.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self.process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
            far_end.close()

    def give(self, job: Job) -> None:
        self.job = job
        with suppress(OSError):  # If the child has died, `receive` reports it.
            self.pipe.send(job)

    def receive(self) -> Outcome | None:
        """Take one message, which is the job's progress or its outcome. Return it if it is the outcome."""
        assert self.job
        try:
            message: Outcome | CmfsepError | float = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            error = (
                f"{self.job.mixture}: its process died with status {self.process.exitcode}; "
                "if memory ran out, run again with fewer --jobs and --skip-existing"
            )
            message = Outcome(self.job, "failed", error=error)
        if isinstance(message, CmfsepError):
            raise message
        if isinstance(message, Outcome):
            self.job, self.fraction = None, 0.0
            return message
        self.fraction = message
        return None


def _serve(pipe: Any, recipe: Recipe, threads: int) -> None:
    """Do the jobs that arrive until the parent stops this process, or is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Windows a child does not inherit this setting.
    share_one_heap()
    # These are set before NumPy loads, or each process would start a BLAS thread for every core.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = str(threads)
    from cmfsep.batch.worker import Worker

    with stoppable(), suppress(EOFError, ConnectionError):
        try:
            worker = Worker(recipe, threads)
        except (CmfsepError, OSError, MemoryError) as error:
            pipe.recv()  # Leaving the first job unread would reset the connection.
            pipe.send(CmfsepError(describe(error)))
            return
        while True:
            outcome = worker.do(pipe.recv(), progress=pipe.send)
            pipe.send(outcome)
