"""Jobs on a Dask cluster whose workers see the same files under the same absolute paths."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any

from cmfsep.batch.jobs import Job, Outcome, Recipe
from cmfsep.batch.worker import Worker
from cmfsep.errors import CmfsepError, describe, import_extra
from cmfsep.progress import Progress

CONNECT_SECONDS = 10


def run(
    recipe: Recipe, jobs: Sequence[Job], progress: Progress, address: str, notify: Callable[[str], None]
) -> Iterator[Outcome]:
    """Yield outcomes as they come. Dask gives the jobs of a worker that dies to another."""
    distributed = import_extra("distributed", "cluster")
    recipe = recipe.absolute()
    for note in Worker(recipe).notes:  # bad sources fail here and now, not after waiting for a worker
        notify(note)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CmfsepError(
            f"{address}: no Dask scheduler answers ({describe(error)}); "
            "give the address that `dask scheduler` prints"
        ) from error
    try:
        with _no_logging(), client:
            if not client.nthreads():
                notify(f"{address}: has no workers yet; waiting for one")
            for finished, outcome in enumerate(_submit(distributed, client, recipe, jobs), 1):
                progress(finished / len(jobs))
                yield outcome
    except Exception as error:  # whatever a worker raised, or the loss of the scheduler
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise CmfsepError(
            f"{address}: the cluster failed ({cause}); resume with --skip-existing "
            "once the scheduler and all workers run, with this cmfsep and the same files"
        ) from error


def _submit(distributed: ModuleType, client: Any, recipe: Recipe, jobs: Sequence[Job]) -> Iterator[Outcome]:
    batch, suspects = uuid.uuid4().hex, []

    def attempt(some: Sequence[Job]) -> Iterator[tuple[Job, Outcome | None]]:
        by_key = {f"cmfsep-{uuid.uuid4().hex}": job for job in some}
        futures = client.map(
            _do, [job.absolute() for job in some], key=list(by_key), recipe=recipe, batch=batch
        )
        for future in distributed.as_completed(futures, loop=client.loop):
            job = by_key[future.key]
            try:
                yield job, replace(future.result(), job=job)
            except distributed.KilledWorker:
                yield job, None
            future.release()  # or it would be done again if its worker died later

    for job, outcome in attempt(jobs):
        if outcome:
            yield outcome
        else:
            suspects.append(job)
    # Dask blames a death on every job that the worker held. Alone, only the guilty one dies.
    for suspect in suspects:
        for job, outcome in attempt([suspect]):
            yield outcome or Outcome(
                job, "failed", error=f"{job.mixture}: each worker that tried it died; add memory"
            )


@contextmanager
def _no_logging() -> Iterator[None]:
    """Dask logs pages of tracebacks for a lost connection, which `run` reports in a line."""
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


# In each worker process: the Worker of the latest batch. It takes one job at a time, on all the threads.
_workers: dict[str, Worker] = {}
_turn = threading.Lock()


def _do(job: Job, recipe: Recipe, batch: str) -> Outcome:
    with _turn:
        if batch not in _workers:
            _workers.clear()
            threads = import_extra("distributed", "cluster").get_worker().state.nthreads
            _workers[batch] = Worker(recipe, threads)
        return _workers[batch].do(job)
