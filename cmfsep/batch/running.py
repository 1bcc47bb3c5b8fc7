"""A batch from start to end, wherever its jobs are done."""

from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from cmfsep.bases.limits import holds_bases
from cmfsep.batch.jobs import Job, Outcome, Recipe, SourcePath
from cmfsep.progress import Progress
from cmfsep.system.outputs import remove_abandoned, scratch_folder


def run(
    recipe: Recipe,
    jobs: Sequence[Job],
    output: Path,
    progress: Progress,
    notify: Callable[[str], None],
    *,
    processes: int = 1,
    scheduler: str | None = None,
) -> Generator[Outcome, None, None]:
    """Yield an outcome for each job, as it ends."""
    outputs = [path for job in jobs for path in job.outputs.paths]
    remove_abandoned(outputs)
    processes = min(processes, len(jobs))
    with ExitStack() as stack:
        stack.callback(remove_abandoned, outputs)  # A worker that dies leaves its temporary files.
        several_workers = processes > 1 or scheduler is not None
        if shared := _shared_audio(recipe, jobs, several_workers):
            store = stack.enter_context(scratch_folder(output))
            recipe = replace(recipe, sources=_stored(recipe.sources, shared, store))
            jobs = [replace(job, sources=_stored(job.sources, shared, store)) for job in jobs]
        if scheduler is not None:
            from cmfsep.batch import cluster

            yield from cluster.run(recipe, jobs, progress, scheduler, notify)
        elif processes > 1:
            from cmfsep.batch import pool

            yield from pool.run(recipe, jobs, progress, processes)
        else:
            from cmfsep.batch import worker

            yield from worker.run(recipe, jobs, progress)


def _shared_audio(recipe: Recipe, jobs: Sequence[Job], several_workers: bool) -> set[Path]:
    """The audio that would be trained on more than once, unless its bases were stored."""
    uses = Counter(source.path for job in jobs for source in job.sources.values())
    shared = {path for path, count in uses.items() if count > 1}
    if several_workers:  # Each worker loads the recipe's sources for itself.
        shared |= {source.path for source in recipe.sources.values()}
    return {path for path in shared if not holds_bases(path)}


def _stored(sources: Mapping[str, SourcePath], shared: set[Path], store: Path) -> dict[str, SourcePath]:
    return {
        name: SourcePath(source.path, store) if source.path in shared else source
        for name, source in sources.items()
    }
