"""From mixtures to jobs. Whatever can be refused without reading any audio is refused here."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from cmfsep.audio.folders import audio_files, is_folder
from cmfsep.audio.leftovers import is_left_over
from cmfsep.batch.clip_manifests import is_complete
from cmfsep.batch.finding import Mixture
from cmfsep.batch.jobs import Job, Recipe, Source
from cmfsep.batch.naming import Naming
from cmfsep.errors import CmfsepError
from cmfsep.labels.files import Labels
from cmfsep.labels.matching import match_labels
from cmfsep.roster import make_roster
from cmfsep.stems import REMIX
from cmfsep.system.outputs import check_outputs
from cmfsep.system.paths import identity, name_key


def name_sources(named: Iterable[tuple[str, Path]]) -> dict[str, Source]:
    taken: dict[str, tuple[str, Path]] = {}
    for name, path in named:
        if name_key(name) in taken:
            raise CmfsepError(
                f"{taken[name_key(name)][1]} and {path}: both stems would be named {name}; "
                "name one otherwise, with -b NAME=FILE"
            )
        taken[name_key(name)] = name, path
    return {name: Source(path) for name, path in taken.values()}


def plan_jobs(recipe: Recipe, mixtures: Sequence[Mixture], naming: Naming, labels: Path | None) -> list[Job]:
    """A job for each mixture. No output of theirs would replace another, or any input of the batch."""
    marked = _find_labels(recipe, mixtures, labels)
    jobs = [
        _plan(recipe, mixture, naming, marks, missed=labels if marks is None else None)
        for mixture, marks in zip(mixtures, marked, strict=True)
    ]
    _check_collisions(mixtures, jobs)
    check_outputs((path for job in jobs for path in job.outputs.paths), _inputs(recipe, jobs))
    return jobs


def finished_stems(job: Job) -> list[str] | None:
    """The stems of an earlier run, if all that this one must write exists, and is of that one run."""

    def current(path: Path) -> bool:
        return os.path.isfile(path) and not is_left_over(path)  # noqa: PTH113

    if not all(map(current, job.outputs.only(job.roster.stems(job.roster.least)).paths)):
        return None
    if job.outputs.clips and not is_complete(job.outputs.clips):
        return None
    return [name for name, path in job.outputs.stems.items() if current(path)]


def _find_labels(recipe: Recipe, mixtures: Sequence[Mixture], path: Path | None) -> list[Labels | None]:
    """From --labels, or from each row of a manifest. A file that many rows name is read once."""
    groups: dict[Path, list[int]] = {}
    for number, mixture in enumerate(mixtures):
        if path and mixture.labels:
            raise CmfsepError(f"{mixture}: has a labels_path, and --labels was given too; use one of them")
        if file := path or mixture.labels:
            groups.setdefault(file, []).append(number)
    required = not (path and (recipe.sources or recipe.settings.talkers))
    found: dict[int, Labels | None] = {}
    for file, numbers in groups.items():
        recordings = [(mixtures[number].path, mixtures[number].full_name) for number in numbers]
        found.update(zip(numbers, match_labels(file, recordings, required=required), strict=True))
    return [found.get(number) for number in range(len(mixtures))]


def _plan(
    recipe: Recipe, mixture: Mixture, naming: Naming, labels: Labels | None, missed: Path | None
) -> Job:
    settings = recipe.settings
    common = ((name, source.path) for name, source in recipe.sources.items())
    trained = list(name_sources([*common, *mixture.bases.items()]))
    if labels:
        count = settings.talkers or len({*trained, *labels.names})
        caught = settings.other or settings.dereverb or count == 1 or not isinstance(count, int)
        reserved = {settings.other_name: "the catch-all"} if caught else {}
        labels.check_names(trained, reserved | ({REMIX: "the remix"} if naming.remix else {}))
    try:
        roster = make_roster(trained, settings, labels.names if labels else ())
    except CmfsepError as error:
        raise CmfsepError(f"{labels.file if labels else mixture}: {error}") from error
    notes = [f"{mixture}: {missed} has no labels for it, so it was separated without"] if missed else []
    return Job(
        mixture.path,
        mixture.name,
        naming.outputs(mixture, roster.stems(roster.most)),
        {name: Source(path) for name, path in mixture.bases.items()},
        labels,
        tuple(labels.notes if labels else notes),
        roster,
        mixture.subfolders,
    )


def _check_collisions(mixtures: Sequence[Mixture], jobs: Sequence[Job]) -> None:
    taken: dict[str, Mixture] = {}
    for mixture, job in zip(mixtures, jobs, strict=True):
        for path in (
            [job.outputs.folder] if job.outputs.folder and not job.outputs.tail else job.outputs.paths
        ):
            if (first := taken.setdefault(name_key(path), mixture)) is not mixture:
                raise CmfsepError(
                    f"{first} and {mixture}: the stems of both would go to {path}; "
                    "rename one, or tell them apart with {mixture} and {folder} in --template"
                )
    files = {name_key(path): path for job in jobs for path in job.outputs.paths}
    for folder in {path.parent for path in files.values()}:
        for parent in (folder, *folder.parents):
            if name_key(parent) in files:
                raise CmfsepError(f"{parent}: would be both a file and a folder; change --template")


def _inputs(recipe: Recipe, jobs: Sequence[Job]) -> set[Path]:
    @cache
    def files(source: Source) -> list[Path]:
        return audio_files(source.path, recursive=True) if is_folder(source.path) else [source.path]

    sources = [*recipe.sources.values(), *(source for job in jobs for source in job.sources.values())]
    # A transcript that was corrected in place is replaced, once a copy of it has been kept.
    transcripts = {identity(path) for job in jobs for path in job.outputs.transcripts.values()} - {None}
    labels = (
        Path(job.labels.file) for job in jobs if job.labels and identity(job.labels.file) not in transcripts
    )
    return {*(job.mixture for job in jobs), *labels, *(path for source in sources for path in files(source))}
