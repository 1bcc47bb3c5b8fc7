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
from cmfsep.batch.naming import OutputLayout, name_part
from cmfsep.batch.plan import finished_stems, name_sources, plan_jobs
from cmfsep.batch.running import run
from cmfsep.cli.common import (
    PATH,
    check_stdin_once,
    listed,
    print_error,
    print_paths,
    progress_bar,
    quiet_option,
    refuse_given,
    refuse_kl_for_kameoka,
    require,
)
from cmfsep.cli.outcomes import Printer
from cmfsep.cli.separate_options import COMPONENTS, OPTIONS, SectionedCommand, parse_turn_down
from cmfsep.errors import CmfsepError, import_extra, require_extra
from cmfsep.settings import ASR, Settings
from cmfsep.stems import REMIX
from cmfsep.system.paths import STDIN, name_fault
from cmfsep.text.languages import split_code


@click.command(
    cls=SectionedCommand, params=[*OPTIONS], short_help="Separate mixtures into a file for each source."
)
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
    some turns, or clean audio of a voice, give stems their names. If you give one source, all else in the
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
        refuse_given(
            ["processes"], "has no effect with --scheduler, which uses all of the cluster's workers."
        )
    # A background can be turned down, or kept from rising with a quiet talker, only if it has a stem.
    turns_other_down = any(word.rpartition("=")[0] == choices["other_name"] for word in turn_down)
    if (turns_other_down or level is not None) and not choices["no_train"]:
        choices["other"] = True
    settings = _settings(**choices)
    if transcript:
        require(recogniser, "--recogniser is empty; give a model's name or folder.")
        _check_language(language)
    else:
        refuse_given(["recogniser", "language"], "needs --transcript.")
    recipe = Recipe(
        sources=name_sources(bases),
        settings=settings,
        format=format,
        level=level,
        stream=stream,
        start=start,
        end=end,
        recogniser=recogniser,
        language=language,
    )
    if videos:
        refuse_given(["start", "end"], "cannot go with --video, whose picture is copied and not cut.")
    try:
        layout = OutputLayout(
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
    has_bases = bases or any(mixture.bases for mixture in found)
    has_labels = labels or any(mixture.labels for mixture in found)
    require(settings.adapt or has_bases, "--no-adapt needs -b.")
    if settings.talkers == 1 and not (has_bases or has_labels):
        refuse_given(
            settings.of_factorisation, "has no effect with --talkers 1, which needs no factorisation."
        )
    if scheduler or min(processes, len(found)) > 1:
        is_piped = any(os.fspath(mixture.path) == STDIN for mixture in found)
        require(not is_piped, "Workers cannot read standard input; leave out --jobs and --scheduler.")
    jobs = plan_jobs(recipe, found, layout, labels)
    stems = list(dict.fromkeys(name for job in jobs for name in job.outputs.stems))
    if settings.other_name not in stems:
        refuse_given(["other_name"], "names the catch-all, and there is none; add --other.")
    tracks = [*stems, REMIX] if layout.remix else stems
    for name in videos:
        require(name in tracks or name != REMIX, "--video remix needs --turn-down or --level.")
        require(name in tracks, f"--video {name} is no stem; expected one of {listed(tracks)}.")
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
    is_one_file = len(found) == 1 and found[0].path in mixtures[:1]
    if clips and not is_one_file:
        complete = [job for job in jobs if job not in printer.failed]
        _join_clips(complete, layout.joint_manifest, quiet or as_json)
    if printer.failed and len(jobs) > 1:
        raise CmfsepError(f"{len(printer.failed)} of {len(jobs)} mixtures failed")
    if printer.failed:
        raise click.exceptions.Exit(1)


def _settings(
    no_train: bool, rank: int | None, no_adapt: bool, no_correction: bool, hop: float | None, **choices: Any
) -> Settings:
    """The options as Settings. One that the others would leave with no effect is refused."""
    if no_train:
        hints = ["bases", "labels", "talkers", "other", "other_name", "dereverb"]
        outputs = ["turns", "clips", "level", "transcript"]
        refuse_given(
            [*hints, *outputs, "no_adapt", "literal"],
            "has no effect with --no-train, which only factorises the mixture.",
        )
    else:
        refuse_given(["rank"], "goes with --no-train; bases get their rank from `cmfsep train`.")
    if no_adapt:
        refuse_given(
            ["talkers", "labels", "turns", "clips"], "needs the search for turns, which --no-adapt turns off."
        )
    refuse_kl_for_kameoka(choices["model"], choices["cost"])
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


def _check_language(language: str | None) -> None:
    try:
        if language is not None:
            split_code(language)
    except CmfsepError as error:
        raise click.UsageError(f"--language: {error}.") from error


def _join_clips(jobs: Sequence[Job], joined: Path, quiet: bool) -> None:
    manifests = [job.outputs.clips for job in jobs if job.outputs.clips]
    if manifests and joined not in manifests:
        join_manifests(manifests, joined)
        print_paths([joined], quiet)


def _skip_complete(jobs: Sequence[Job], printer: Printer, quiet: bool) -> list[Job]:
    """Report the jobs whose outputs exist as skipped, and return the others."""
    todo = []
    for job in jobs:
        if stems := finished_stems(job):
            printer.show(Outcome(job, "skipped", stems=stems))
        else:
            todo.append(job)
    if len(todo) < len(jobs) and not quiet:
        print_error(f"skipped {len(jobs) - len(todo)} of {len(jobs)} mixtures, whose outputs exist")
    return todo
