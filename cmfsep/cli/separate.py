"""cmfsep separate"""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cmfsep.audio.formats import AudioFormat, suffix
from cmfsep.batch.clip_manifests import join_manifests
from cmfsep.batch.finding import find_mixtures
from cmfsep.batch.jobs import Job, Outcome, Recipe
from cmfsep.batch.naming import Naming, name_part
from cmfsep.batch.plan import finished_stems, name_sources, plan_jobs
from cmfsep.batch.running import run
from cmfsep.cli.common import (
    PATH,
    check_stdin_once,
    given,
    print_error,
    print_paths,
    progress_bar,
    quiet_option,
    refuse_given,
    require,
)
from cmfsep.cli.outcomes import Printer
from cmfsep.cli.separate_options import COMPONENTS, OPTIONS, Sectioned, parse_turn_down
from cmfsep.errors import CmfsepError, import_extra, require_extra
from cmfsep.settings import ASR, Settings
from cmfsep.stems import REMIX
from cmfsep.system.paths import STDIN, name_fault
from cmfsep.text.languages import split_code


@click.command(cls=Sectioned, params=[*OPTIONS], short_help="Separate mixtures into a file for each source.")
@click.argument("mixtures", metavar="MIXTURE...", type=PATH, nargs=-1)
@click.option("-v", "--verbose", is_flag=True, help="Print which engine makes each stem, and why.")
@quiet_option
def separate(
    mixtures: tuple[Path, ...],
    lists: tuple[Path, ...],
    recursive: bool,
    bases: tuple[tuple[str, Path], ...],
    labels: Path | None,
    start: float | None,
    end: float | None,
    stream: int | None,
    output: Path,
    format: AudioFormat,
    template: str,
    turns: bool,
    transcript: bool,
    recogniser: str,
    language: str | None,
    videos: tuple[str, ...],
    plot: bool,
    clips: bool,
    level: float | None,
    turn_down: tuple[str, ...],
    processes: int,
    scheduler: str | None,
    skip_existing: bool,
    as_json: bool,
    verbose: bool,
    quiet: bool,
    **choices: Any,
) -> None:
    """Separate each MIXTURE into DIR/<mixture's name>/<source's name>.wav.

    With no hint it finds how many people speak, and what is nobody's speech goes to other.wav. Labels for
    some turns, or clean audio of a voice, give stems their names. With a single source, the rest of the
    mixture goes to other.wav. Stems have the mixture's rate, channels and length, and sum to it.

    \b
      cmfsep separate interview.m4a -o stems
      cmfsep separate meeting.wav --labels marks.txt -o stems --turns
      cmfsep separate both.wav -b anna.wav -b ben.npz -o stems
      cmfsep separate set.csv -o stems --jobs 4

    A MIXTURE is an audio or video file, a folder of them, a .txt list, Kaldi's wav.scp, a .csv manifest,
    or - for standard input. A bad mixture is named and the others go on; the exit status is then 1.
    """
    require(mixtures or lists, "Missing argument 'MIXTURE...'.")
    require(os.fspath(output) != STDIN, "Stems cannot go to standard output; give -o a folder.")
    require(end is None or end > (start or 0), "--end must come after --start.")
    check_stdin_once([*mixtures, *lists, *([labels] if labels else [])])
    if scheduler is not None:
        require(scheduler, "--scheduler is empty; give the address that `dask scheduler` prints.")
        refuse_given(["processes"], "is for this machine; a cluster uses all its workers.")
    # A background can be turned down, or kept from rising with a quiet talker, only if it has a stem.
    turns_rest_down = any(word.rpartition("=")[0] == choices["other_name"] for word in turn_down)
    if (turns_rest_down or level is not None) and not choices["no_train"]:
        choices["other"] = True
    settings = _settings(**choices)
    recipe = Recipe(
        sources=name_sources(bases),
        settings=settings,
        format=format,
        level=level,
        stream=stream,
        start=start,
        end=end,
    )
    if transcript:
        require(recogniser, "--recogniser is empty.")
        try:
            split_code("en" if language is None else language)
        except CmfsepError as error:
            raise click.UsageError(f"--language: {error}.") from error
        recipe = replace(recipe, recogniser=recogniser, language=language)
    else:
        refuse_given(["recogniser", "language"], "needs --transcript.")
    if videos:
        refuse_given(["start", "end"], "cannot go with --video, whose picture is copied and not cut.")
    try:
        naming = Naming(
            root=output,
            template=template,
            suffix=suffix(format),
            part=name_part(start, end),
            remix=bool(turn_down) or level is not None,
            clips=clips,
            plot=plot,
            turns=turns,
            transcript=transcript,
            videos=videos,
        )
    except CmfsepError as error:
        raise click.UsageError(f"--template {error}.") from error
    if plot:
        import_extra("matplotlib", "plot")
    if transcript and scheduler is None:
        require_extra(ASR, "asr")

    found = find_mixtures(mixtures, lists, output, recursive=recursive, hints=not settings.components)
    require(settings.adapt or bases or any(mixture.bases for mixture in found), "--no-adapt needs -b.")
    if settings.talkers == 1 and not (bases or labels or any(each.bases or each.labels for each in found)):
        refuse_given(
            settings.of_factorisation, "has no effect with --talkers 1, which needs no factorisation."
        )
    piped = any(os.fspath(mixture.path) == STDIN for mixture in found)
    require(
        not (piped and (scheduler or min(processes, len(found)) > 1)), "Workers cannot read standard input."
    )
    jobs = plan_jobs(recipe, found, naming, labels)
    stems = list(dict.fromkeys(name for job in jobs for name in job.outputs.stems))
    if settings.other_name not in stems:
        refuse_given(["other_name"], "names the catch-all, and there is none; add --other.")
    for name in videos:
        known = [*stems, REMIX] if naming.remix else stems
        fix = (
            "needs --turn-down or --level"
            if name == REMIX
            else f"is no stem; expected one of {', '.join(known[:20])}"
        )
        require(name in known, f"--video {name} {fix}.")
    recipe = replace(recipe, turn_down=parse_turn_down(turn_down, stems))

    printer = Printer(as_json=as_json, quiet=quiet, verbose=verbose)
    todo = _skip_complete(jobs, printer, quiet) if skip_existing else jobs
    if todo:
        label = "Separating" if len(todo) == 1 else f"Separating {len(todo)} mixtures"
        with progress_bar(label, quiet) as progress:
            outcomes = run(
                recipe, todo, output, progress, print_error, processes=processes, scheduler=scheduler
            )
            with closing(outcomes):
                for outcome in outcomes:
                    printer.show(outcome)
    # One file alone gets no joint manifest, or runs of Make that share a folder would replace each other's.
    if clips and [mixture.path for mixture in found] != list(mixtures[:1]):
        complete = [job for job in jobs if job not in printer.failed]
        _join_clips(complete, naming.joint_manifest, quiet or as_json)
    if printer.failed and len(jobs) > 1:
        raise CmfsepError(f"{len(printer.failed)} of {len(jobs)} mixtures failed")
    if printer.failed:
        raise click.exceptions.Exit(1)


def _settings(
    no_train: bool, rank: int | None, no_adapt: bool, no_correction: bool, hop: float | None, **choices: Any
) -> Settings:
    """Refuses each option that the others would leave with no effect."""
    if no_train:
        refuse_given(
            [
                "bases",
                "labels",
                "talkers",
                "other",
                "other_name",
                "dereverb",
                "turns",
                "clips",
                "level",
                "transcript",
                "no_adapt",
                "literal",
            ],
            "has no effect with --no-train, which only factorises the mixture.",
        )
    else:
        refuse_given(["rank"], "goes with --no-train; bases get their rank from `cmfsep train`.")
    if no_adapt:
        refuse_given(
            ["talkers", "labels", "turns", "clips"], "needs the search for turns, which --no-adapt turns off."
        )
    if choices["model"] == "kameoka":
        require(
            choices["cost"] == "euclidean" or not given("cost"),
            "--cost kl has no effect with --model kameoka, whose cost is always Euclidean.",
        )
    if fault := name_fault(choices["other_name"]):
        raise click.UsageError(f"--other-name {fault}.")
    try:
        return Settings(
            components=(rank or COMPONENTS) if no_train else None,
            adapt=not no_adapt,
            correction=not no_correction,
            hop=None if hop is None else hop / 1000,
            **choices,
        )
    except CmfsepError as error:
        raise click.UsageError(f"{error}.") from error


def _join_clips(jobs: Sequence[Job], joined: Path, quiet: bool) -> None:
    manifests = [job.outputs.clips for job in jobs if job.outputs.clips]
    if manifests and joined not in manifests:
        join_manifests(manifests, joined)
        print_paths([joined], quiet)


def _skip_complete(jobs: Sequence[Job], printer: Printer, quiet: bool) -> list[Job]:
    todo = []
    for job in jobs:
        if stems := finished_stems(job):
            printer.show(Outcome(job, "skipped", stems=stems))
        else:
            todo.append(job)
    if len(todo) < len(jobs) and not quiet:
        print_error(f"skipped {len(jobs) - len(todo)} of {len(jobs)} mixtures, whose outputs exist")
    return todo
