"""cmfsep separate"""

import json
import os
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

import click

from cmfsep.batch.finding import LIST_SUFFIXES, find_jobs, read_list
from cmfsep.batch.plan import PLOT, Job, Outcome, Recipe, check_jobs, name_bases
from cmfsep.cli.common import (
    FORMAT_HELP,
    FORMATS,
    PATH,
    check_stdin_once,
    print_error,
    print_line,
    print_paths,
    progress_bar,
    quiet_option,
)
from cmfsep.errors import CmfsepError, import_extra
from cmfsep.files import STDIN
from cmfsep.formats import AudioFormat
from cmfsep.settings import MAX_SOURCES, Cost, Effort, Model, Resynthesis, Settings, stem_names

DEFAULT_COMPONENTS = 8


def _setting(name: str, choices: object, help: str) -> Callable[[Any], Any]:
    return click.option(
        f"--{name}", type=click.Choice(get_args(choices)), default=getattr(Settings(), name), help=help
    )


@click.command(short_help="Separate mixtures into one audio file for each source.")
@click.argument("mixtures", metavar="MIXTURE...", type=PATH, nargs=-1)
@click.option(
    "-b", "--bases", metavar="NAME.npz", type=PATH, multiple=True, help="A trained source. Repeatable."
)
@click.option("-o", "--output", metavar="DIR", type=PATH, required=True, help="Where the stems go.")
@_setting("effort", Effort, "Trades time for quality.")
@click.option("--other", is_flag=True, help="Add other.wav, for whatever the trained sources do not explain.")
@click.option(
    "--turn-down",
    metavar="NAME=DB",
    multiple=True,
    help="Also write remix.wav, the mixture with this source quieter by DB decibels. Repeatable.",
)
@click.option("--format", type=FORMATS, default="float", help=FORMAT_HELP)
@click.option("--plot", is_flag=True, help=f"Also write {PLOT}. Needs the plot extra.")
@_setting("model", Model, "Learn each source's phase, keep the mixture's, or fit a free phase to each basis.")
@_setting("cost", Cost, "What the weights of cmf and nmf minimise.")
@_setting("resynthesis", Resynthesis, "Stems that sum to the mixture, or stems from the model alone.")
@click.option(
    "--no-train", is_flag=True, help="Use no bases: factorise each mixture and write its components."
)
@click.option(
    "--rank",
    metavar="N",
    type=click.IntRange(2, MAX_SOURCES),
    help=f"How many components --no-train writes; {DEFAULT_COMPONENTS} by default.",
)
@click.option(
    "--list", "lists", metavar="FILE", type=PATH, multiple=True, help="Read mixtures' paths, one a line."
)
@click.option("-r", "--recursive", is_flag=True, help="Search subfolders too, and mirror them under DIR.")
@click.option(
    "-j", "--jobs", "processes", metavar="N", type=click.IntRange(1), default=1, help="Mixtures at once."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster. Needs the cluster extra.")
@click.option("--skip-existing", is_flag=True, help="Skip each mixture whose outputs all exist.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print a JSON line for each mixture, in place of paths."
)
@quiet_option
def separate(
    mixtures: tuple[Path, ...],
    bases: tuple[Path, ...],
    output: Path,
    turn_down: tuple[str, ...],
    format: AudioFormat,
    plot: bool,
    no_train: bool,
    rank: int | None,
    lists: tuple[Path, ...],
    recursive: bool,
    processes: int,
    scheduler: str | None,
    skip_existing: bool,
    as_json: bool,
    quiet: bool,
    **choices: Any,
) -> None:
    """Separate each MIXTURE into DIR/<mixture's name>/<source's name>.wav.

    A MIXTURE is an audio file, a folder of them, a .txt file that lists them, or - for standard input.
    With a single -b, the rest of the mixture goes to other.wav. Stems have the mixture's rate, channels
    and length. A bad mixture is named and the others go on; the exit status is then 1.

    \b
      cmfsep separate both.wav -b anna.npz -b ben.npz -o stems
      cmfsep separate talk.flac -b anna.npz -o stems --turn-down other=12
      cmfsep separate mixtures/ -b anna.npz -b ben.npz -o stems --jobs 4
    """
    _require(bool(mixtures or lists), "Missing argument 'MIXTURE...'.")
    _require(
        bool(bases) or no_train, "Give each source's bases with -b (see `cmfsep train`), or use --no-train."
    )
    _require(not (no_train and (bases or choices["other"])), "--no-train takes neither -b nor --other.")
    _require(
        no_train or rank is None, "--rank goes with --no-train; bases get their rank from `cmfsep train`."
    )
    _require(processes == 1 or not scheduler, "--jobs is for this machine; a cluster uses all its workers.")
    _require(os.fspath(output) != STDIN, "Stems cannot go to standard output; give -o a folder.")
    check_stdin_once([*mixtures, *lists])

    settings = Settings(components=(rank or DEFAULT_COMPONENTS) if no_train else None, **choices)
    named = name_bases(bases)
    levels = _parse_turn_down(turn_down, stem_names(list(named), settings))
    recipe = Recipe(bases=named, settings=settings, format=format, turn_down=levels, plot=plot)
    if plot:
        import_extra("matplotlib", "plot")
    jobs = find_jobs(_expand_lists(mixtures, lists), output, recursive=recursive)
    piped = any(os.fspath(job.mixture) == STDIN for job in jobs)
    _require(
        not (piped and (scheduler or min(processes, len(jobs)) > 1)), "Workers cannot read standard input."
    )
    check_jobs(recipe, jobs)

    todo, failures = [], 0
    for job in jobs:
        if skip_existing and all(map(os.path.isfile, recipe.outputs(job))):
            _report(Outcome(job, "skipped"), recipe, as_json, quiet)
        else:
            todo.append(job)
    if len(todo) < len(jobs) and not quiet:
        print_error(f"skipped {len(jobs) - len(todo)} of {len(jobs)} mixtures, whose outputs exist")
    if not todo:
        return
    label = "Separating" if len(todo) == 1 else f"Separating {len(todo)} mixtures"
    with (
        progress_bar(label, quiet) as progress,
        closing(_run(recipe, todo, progress, processes, scheduler)) as run,
    ):
        for outcome in run:
            _report(outcome, recipe, as_json, quiet)
            failures += outcome.status == "failed"
    if failures and len(jobs) > 1:
        raise CmfsepError(f"{failures} of {len(jobs)} mixtures failed")
    if failures:
        raise click.exceptions.Exit(1)


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise click.UsageError(message)


def _parse_turn_down(words: tuple[str, ...], stems: list[str]) -> dict[str, float]:
    levels: dict[str, float] = {}
    for word in words:
        name, _, number = word.rpartition("=")
        _require(name in stems, f"--turn-down {word}: expected NAME=DB, with NAME one of {', '.join(stems)}.")
        _require(name not in levels, f"--turn-down names {name} twice.")
        try:
            levels[name] = float(number.lower().removesuffix("db"))
        except ValueError:
            levels[name] = float("nan")
        _require(levels[name] >= 0, f"--turn-down {word}: expected decibels of 0 or more, as in {name}=12.")
    return levels


def _expand_lists(mixtures: tuple[Path, ...], lists: tuple[Path, ...]) -> list[Path]:
    paths = []
    for path in mixtures:
        paths += read_list(path) if path.suffix.lower() in LIST_SUFFIXES and path.is_file() else [path]
    return paths + [path for file in lists for path in read_list(file)]


def _run(
    recipe: Recipe, jobs: list[Job], progress: Callable[[float], None], processes: int, scheduler: str | None
) -> Generator[Outcome, None, None]:
    if scheduler:
        from cmfsep.batch import cluster

        yield from cluster.run(recipe, jobs, progress, scheduler, print_error)
    elif processes > 1 and len(jobs) > 1:
        from cmfsep.batch import pool

        yield from pool.run(recipe, jobs, progress, processes)
    else:
        from cmfsep.batch import worker

        yield from worker.run(recipe, jobs, progress)


def _report(outcome: Outcome, recipe: Recipe, as_json: bool, quiet: bool) -> None:
    paths = [] if outcome.error else [str(path) for path in recipe.outputs(outcome.job)]
    if outcome.error:
        print_error(outcome.error)
    if as_json:
        record = {
            "mixture": str(outcome.job.mixture),
            "status": outcome.status,
            "stems": dict(zip(recipe.stems, paths, strict=False)),
            "extras": paths[len(recipe.stems) :],
            "seconds": round(outcome.seconds, 3),
            "error": outcome.error,
        }
        print_line(json.dumps(record))
    elif outcome.status == "done":
        print_paths(paths, quiet)
