"""cmfsep train"""

import math
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from cmfsep.audio.folders import audio_at, is_folder
from cmfsep.audio.formats import AUDIO_SUFFIXES
from cmfsep.bases.limits import MAX_RANK, MAX_WINDOW, MIN_WINDOW, RANK, SUFFIX, WINDOW, Method
from cmfsep.cli.common import (
    PATH,
    TIME,
    check_stdin_once,
    listed,
    print_error,
    print_paths,
    progress_bar,
    quiet_option,
    refuse_given,
    refuse_kl_for_kameoka,
    require,
    stream_option,
)
from cmfsep.errors import CmfsepError
from cmfsep.labels.files import Labels
from cmfsep.labels.matching import match_labels
from cmfsep.settings import Cost, Model
from cmfsep.system.outputs import atomic_outputs
from cmfsep.system.paths import STDIN, short_name


@click.command(short_help="Learn a source from clean audio, once for many mixtures.")
@click.argument("audio", metavar="AUDIO...", type=PATH, nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="NAME.npz",
    type=PATH,
    required=True,
    help="The bases file, whose stem will be NAME.wav. With --labels, give a folder to train every talker.",
)
@click.option(
    "--start",
    "starts",
    type=TIME,
    multiple=True,
    help="Use the audio from this time on, as in 75.5 or 1:15.5.",
)
@click.option(
    "--end", "ends", type=TIME, multiple=True, help="Use it up to this time. Repeat both for more ranges."
)
@click.option(
    "--labels",
    metavar="FILE",
    type=PATH,
    help="Use the turns in which a talker is alone: RTTM, Audacity's labels, or a folder of them.",
)
@click.option("--talker", metavar="LABEL", help="The label whose turns are used; by default, NAME.")
@stream_option
@click.option(
    "--method",
    type=click.Choice(get_args(Method)),
    default="copy",
    help="Keep the audio's frames as bases, which serve every model, or factorise them into fewer.",
)
@click.option(
    "--rank",
    metavar="N",
    type=click.IntRange(1, MAX_RANK),
    help=f"How many bases to factorise into; {RANK} by default.",
)
@click.option(
    "--model",
    type=click.Choice(get_args(Model)),
    default="cmf",
    help="The model that factorised bases are for.",
)
@click.option(
    "--cost",
    type=click.Choice(get_args(Cost)),
    help="What factorising for cmf or nmf minimises; kl by default.",
)
@click.option(
    "--window",
    metavar="MS",
    type=click.FloatRange(1000 * MIN_WINDOW, 1000 * MAX_WINDOW),
    default=1000 * WINDOW,
    help="The STFT's window in milliseconds, the same for all sources of a mixture.",
)
@quiet_option
def train(
    audio: tuple[Path, ...],
    output: Path,
    starts: tuple[float, ...],
    ends: tuple[float, ...],
    labels: Path | None,
    talker: str | None,
    stream: int | None,
    window: float,
    quiet: bool,
    **choices: Any,
) -> None:
    """Learn a source from clean AUDIO: files, folders of them, or the parts that you time or label.

    A minute is enough, and more is better; from over ten minutes the most varied ten are kept.
    `cmfsep separate -b` also takes audio as it is.

    Copied bases are the training audio in another form: whoever has NAME.npz can listen to it.

    \b
      cmfsep train anna-1.wav anna-2.wav -o anna.npz
      cmfsep train talk.wav --start 5 --end 20 --start 1:05 --end 1:30 -o ben.npz
      cmfsep train meeting.wav --labels meeting.rttm -o voices
    """
    check_stdin_once([*audio, *([labels] if labels else [])])
    require(str(output) != STDIN, "Bases cannot go to standard output; give -o a file.")
    require(
        output.suffix.lower() not in AUDIO_SUFFIXES,
        f"{output} would hold bases, not audio; end its name in .npz.",
    )
    if choices["method"] == "copy":
        refuse_given(
            ["rank", "model", "cost"], "goes with --method factorize; copied bases serve every model."
        )
    refuse_kl_for_kameoka(choices["model"], choices["cost"])
    if labels:
        refuse_given(["starts", "ends"], "and --labels both choose the audio; use one of them.")
    else:
        refuse_given(["talker"], "goes with --labels.")
    ranges, paths = _pair(starts, ends), audio_at(audio)
    require(len(paths) == 1 or not ranges, "--start and --end take a single file.")

    from cmfsep.bases.stored import Bases
    from cmfsep.training.files import TrainingFiles
    from cmfsep.training.learning import TrainingOptions

    files = TrainingFiles(paths, print_error, stream)
    options = TrainingOptions(window=window / 1000, **choices)
    labelled = _read_labels(labels, paths) if labels else {}
    by_talker = _name_outputs(labelled.values(), output, talker, options.window) if labels else {}
    outputs = list(by_talker.values()) if labels else [output]
    inputs = [*paths, *(Path(marks.file) for marks in labelled.values())]
    with atomic_outputs(outputs, inputs) as temporaries, progress_bar("Training", quiet) as progress:
        trained: Iterable[Bases]
        if labels:
            trained = files.train_talkers(labelled, list(by_talker), options, progress)
        else:
            trained = [files.train(ranges=ranges, options=options, progress=progress)]
        for bases, temporary in zip(trained, temporaries, strict=True):
            with temporary.open("wb") as file:
                bases.write(file)
    print_paths(outputs, quiet)


def _pair(starts: Sequence[float], ends: Sequence[float]) -> list[tuple[float, float]]:
    """The ranges to train on. A lone --start runs to the end, and a lone --end from the start."""
    if len(starts) + len(ends) == 1:
        starts, ends = starts or [0], ends or [math.inf]
    require(len(starts) == len(ends), "With several ranges, give each both its --start and its --end.")
    ranges = list(zip(starts, ends, strict=True))
    require(all(start < end for start, end in ranges), "Each --end must come after its --start.")
    return ranges


def _read_labels(labels: Path, paths: list[Path]) -> dict[Path, Labels]:
    found = match_labels(labels, [(path, short_name(path)) for path in paths])
    labelled = {path: marks for path, marks in zip(paths, found, strict=True) if marks}
    for marks in labelled.values():
        for note in marks.notes:
            print_error(note)
    return labelled


def _name_outputs(
    labelled: Collection[Labels], output: Path, talker: str | None, window: float
) -> dict[str, Path]:
    """The file of each talker who is to be trained. One must speak alone for a window's seconds at least."""
    from cmfsep.training.ranges import solo_ranges

    def solo_seconds(name: str) -> float:
        return sum(end - start for marks in labelled for start, end in solo_ranges(marks.turns(), name))

    file = next(iter(labelled)).file
    names = list(dict.fromkeys(name for marks in labelled for name in marks.names))
    one_file = output.suffix.lower() == SUFFIX and not is_folder(output)
    if one_file and talker is None:
        talker = names[0] if len(names) == 1 else short_name(output)
    if talker is not None and talker not in names:
        raise CmfsepError(
            f"{file}: has no label {talker!r}; choose one of {listed(names)} with --talker, "
            "or give -o a folder for all of them"
        )
    wanted = names if talker is None else [talker]
    trainable = [name for name in wanted if solo_seconds(name) >= window]
    if not trainable:
        raise CmfsepError(
            f"{file}: {wanted[0]} never speaks alone; label a stretch that no other label overlaps"
        )
    for name in wanted:
        if name not in trainable:
            print_error(f"{file}: {name} never speaks alone, and was not trained")
    if one_file:
        return {trainable[0]: output}
    for marks in labelled:
        marks.check_names()
    return {name: output / (name + SUFFIX) for name in trainable}
