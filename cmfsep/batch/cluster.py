"""Jobs on a Dask cluster whose workers see the same files under the same absolute paths."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from cmfsep.bases import Bases
from cmfsep.batch.plan import Job, Outcome, Recipe
from cmfsep.batch.worker import Worker
from cmfsep.errors import CmfsepError, import_extra
from cmfsep.files import describe
from cmfsep.recording import Progress

CONNECT_SECONDS = 10


def run(
    recipe: Recipe, jobs: Sequence[Job], progress: Progress, address: str, notify: Callable[[str], None]
) -> Iterator[Outcome]:
    """Yield outcomes as they come. Dask gives the jobs of a worker that dies to another."""
    distributed = import_extra("distributed", "cluster")
    for path in recipe.bases.values():
        Bases.load(path)  # fail here and now, not after waiting for a worker
    recipe = replace(recipe, bases={name: path.absolute() for name, path in recipe.bases.items()})
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CmfsepError(
            f"{address}: no Dask scheduler answers ({describe(error)}); "
            "give the address that `dask scheduler` prints"
        ) from error
    with client:
        if not client.nthreads():
            notify(f"{address}: has no workers yet; waiting for one")
        batch = uuid.uuid4().hex
        remote = [Job(job.mixture.absolute(), job.folder.absolute()) for job in jobs]
        keys = [f"cmfsep-{batch}-{number}" for number in range(len(jobs))]
        local = dict(zip(keys, jobs, strict=True))
        futures = distributed.as_completed(
            client.map(_do, remote, key=keys, recipe=recipe, batch=batch), loop=client.loop
        )
        for finished, future in enumerate(futures, 1):
            job = local[future.key]
            try:
                outcome = replace(future.result(), job=job)
            except distributed.KilledWorker:
                error_text = f"{job.mixture}: every worker that tried it died; give the workers more memory"
                outcome = Outcome(job, "failed", error=error_text)
            except Exception as error:  # whatever a worker raised, or the loss of the scheduler
                raise CmfsepError(
                    f"{address}: the cluster failed ({describe(error)}); resume with --skip-existing "
                    "once the scheduler and all workers run, with this cmfsep and the same files"
                ) from error
            future.release()  # or it would be done again if its worker died later
            progress(finished / len(jobs))
            yield outcome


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
