"""From mixtures to jobs. Whatever can be refused without reading any audio is refused here."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cmfsep.audio.folders import audio_files, is_folder
from cmfsep.audio.leftovers import is_left_over
from cmfsep.batch.clip_manifests import is_complete
from cmfsep.batch.finding import Mixture
from cmfsep.batch.jobs import Job, Recipe, SourcePath
from cmfsep.batch.naming import OutputLayout
from cmfsep.errors import CmfsepError
from cmfsep.labels.files import Labels
from cmfsep.labels.matching import match_labels
from cmfsep.roster import make_roster
from cmfsep.stems import REMIX
from cmfsep.system.outputs import check_outputs
from cmfsep.system.paths import identity, name_key


def name_sources(named: Iterable[tuple[str, Path]]) -> dict[str, SourcePath]:
    """The sources by name. Two names that would be one file on some system are refused."""
    taken: dict[str, tuple[str, Path]] = {}
    for name, path in named:
        if name_key(name) in taken:
            raise CmfsepError(
                f"{taken[name_key(name)][1]} and {path}: both stems would be named {name}; "
                "give one of them another name, with -b NAME=FILE"
            )
        taken[name_key(name)] = name, path
    return {name: SourcePath(path) for name, path in taken.values()}


def plan_jobs(
    recipe: Recipe, mixtures: Sequence[Mixture], layout: OutputLayout, labels: Path | None
) -> list[Job]:
    """A job for each mixture. No output of theirs would replace another, or any input of the batch."""
    found = _find_labels(recipe, mixtures, labels)
    jobs = []
    for mixture, own_labels in zip(mixtures, found, strict=True):
        job = _plan(recipe, mixture, layout, own_labels)
        if labels and own_labels is None:
            job = replace(
                job, notes=(f"{mixture}: {labels} has no labels for it, so it was separated without",)
            )
        jobs.append(job)
    _check_collisions(mixtures, jobs)
    check_outputs((path for job in jobs for path in job.outputs.paths), _inputs(recipe, jobs))
    return jobs


def finished_stems(job: Job) -> list[str] | None:
    """The stems of an earlier run, if all that this one must write exists, and is of that one run."""

    def is_current(path: Path) -> bool:
        return os.path.isfile(path) and not is_left_over(path)  # noqa: PTH113

    required = job.outputs.only(job.roster.stems(job.roster.least))
    if not all(map(is_current, required.paths)):
        return None
    if job.outputs.clips and not is_complete(job.outputs.clips):
        return None
    return [name for name, path in job.outputs.stems.items() if is_current(path)]


def _find_labels(recipe: Recipe, mixtures: Sequence[Mixture], path: Path | None) -> list[Labels | None]:
    """From --labels, or from each row of a manifest. A file that many rows name is read once."""
    groups: dict[Path, list[int]] = {}
    for number, mixture in enumerate(mixtures):
        if path and mixture.labels:
            raise CmfsepError(f"{mixture}: has a labels_path, and --labels was given too; use one of them")
        if file := path or mixture.labels:
            groups.setdefault(file, []).append(number)
    # --labels may leave a mixture out, if -b or --talkers says what to do with it.
    optional = path and (recipe.sources or recipe.settings.talkers)
    found: dict[int, Labels | None] = {}
    for file, numbers in groups.items():
        recordings = [(mixtures[number].path, mixtures[number].full_name) for number in numbers]
        found.update(zip(numbers, match_labels(file, recordings, required=not optional), strict=True))
    return [found.get(number) for number in range(len(mixtures))]


def _plan(recipe: Recipe, mixture: Mixture, layout: OutputLayout, labels: Labels | None) -> Job:
    settings = recipe.settings
    common = ((name, source.path) for name, source in recipe.sources.items())
    trained = list(name_sources([*common, *mixture.bases.items()]))
    if labels:
        # `make_roster` also refuses a label with the catch-all's name, but cannot say which line has it.
        talkers = settings.talkers or len({*trained, *labels.names})
        is_counted = not isinstance(talkers, int)
        reserved = {}
        if settings.other or settings.dereverb or talkers == 1 or is_counted:
            reserved[settings.other_name] = "the catch-all"
        if layout.remix:
            reserved[REMIX] = "the remix"
        labels.check_names(trained, reserved)
    try:
        roster = make_roster(trained, settings, labels.names if labels else ())
    except CmfsepError as error:
        raise CmfsepError(f"{labels.file if labels else mixture}: {error}") from error
    return Job(
        mixture.path,
        mixture.name,
        outputs=layout.outputs(mixture, roster.stems(roster.most)),
        sources={name: SourcePath(path) for name, path in mixture.bases.items()},
        labels=labels,
        notes=tuple(labels.notes) if labels else (),
        roster=roster,
        subfolders=mixture.subfolders,
    )


def _check_collisions(mixtures: Sequence[Mixture], jobs: Sequence[Job]) -> None:
    taken: dict[str, Mixture] = {}
    for mixture, job in zip(mixtures, jobs, strict=True):
        outputs = job.outputs
        # If the template gives each mixture a folder, two may not share it even when their stems differ.
        claimed = [outputs.folder] if outputs.folder and not outputs.tail else outputs.paths
        for path in claimed:
            first = taken.setdefault(name_key(path), mixture)
            if first is not mixture:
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
    """Every file that the batch reads, and so must not replace."""
    inputs = {job.mixture for job in jobs}
    sources = [*recipe.sources.values(), *(source for job in jobs for source in job.sources.values())]
    for path in {source.path for source in sources}:
        inputs.update(audio_files(path, recursive=True) if is_folder(path) else [path])
    # Labels that are a transcript corrected in place may be replaced, because a copy of it is kept.
    transcripts = {identity(path) for job in jobs for path in job.outputs.transcripts.values()} - {None}
    labels = {Path(job.labels.file) for job in jobs if job.labels}
    return inputs | {path for path in labels if identity(path) not in transcripts}
