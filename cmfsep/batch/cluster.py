"""Jobs on a Dask cluster whose workers see the same files under the same absolute paths."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from cmfsep.batch.jobs import Job, Outcome, Recipe
from cmfsep.batch.worker import Worker
from cmfsep.errors import CmfsepError, describe, import_extra
from cmfsep.progress import Progress

CONNECT_SECONDS = 10  # A scheduler that has not answered by then is reported as missing.


def run(
    recipe: Recipe, jobs: Sequence[Job], progress: Progress, address: str, notify: Callable[[str], None]
) -> Iterator[Outcome]:
    """Yield outcomes as they come. Dask gives the jobs of a worker that dies to another."""
    distributed = import_extra("distributed", "cluster")
    recipe = recipe.absolute()
    # The sources are loaded here first, so that a bad one fails now and not after waiting for a worker.
    for note in Worker(recipe).notes:
        notify(note)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CmfsepError(
            f"{address}: no Dask scheduler answers ({describe(error)}); "
            "give the address that `dask scheduler` prints"
        ) from error
    logging.disable(logging.ERROR)  # Dask logs pages of tracebacks for a lost connection.
    try:
        with client:
            if not client.nthreads():
                notify(f"{address}: has no workers yet; waiting for one")
            for finished, outcome in enumerate(_outcomes(client, recipe, jobs), 1):
                progress(finished / len(jobs))
                yield outcome
    except Exception as error:  # It is whatever a worker raised, or the loss of the scheduler.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise CmfsepError(
            f"{address}: the cluster failed ({cause}); resume with --skip-existing "
            "once the scheduler and all workers run, with this cmfsep and the same files"
        ) from error
    finally:
        logging.disable(logging.NOTSET)


def _outcomes(client: Any, recipe: Recipe, jobs: Sequence[Job]) -> Iterator[Outcome]:
    distributed = import_extra("distributed", "cluster")
    batch = uuid.uuid4().hex

    def attempt(some: Sequence[Job]) -> Iterator[tuple[Job, Outcome | None]]:
        """A job's outcome is None if its workers died."""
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
            future.release()  # Otherwise Dask would do the job again if its worker died later.

    suspects = []
    for job, outcome in attempt(jobs):
        if outcome:
            yield outcome
        else:
            suspects.append(job)
    # Dask blames a worker's death on every job that it held, so each of those is tried again on its own.
    for suspect in suspects:
        for job, outcome in attempt([suspect]):
            error = f"{job.mixture}: each worker that tried it died; give the workers more memory"
            yield outcome or Outcome(job, "failed", error=error)


# Each of Dask's processes keeps the Worker of the latest batch, which does one job at a time on all threads.
_workers: dict[str, Worker] = {}
_one_at_a_time = threading.Lock()


def _do(job: Job, recipe: Recipe, batch: str) -> Outcome:
    with _one_at_a_time:
        if batch not in _workers:
            _workers.clear()
            threads = import_extra("distributed", "cluster").get_worker().state.nthreads
            _workers[batch] = Worker(recipe, threads)
        return _workers[batch].do(job)
