"""cmfsep train"""

import math
from collections.abc import Collection, Sequence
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
    print_error,
    print_paths,
    progress_bar,
    quiet_option,
    refuse_given,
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
    help="Its stem will be NAME.wav. With --labels, a folder gets a file for each talker.",
)
@click.option(
    "--start",
    "starts",
    type=TIME,
    multiple=True,
    help="Use one file from this time on, as in 75.5 or 1:15.5.",
)
@click.option(
    "--end", "ends", type=TIME, multiple=True, help="And up to this time. Repeat both for more ranges."
)
@click.option(
    "--labels",
    metavar="FILE",
    type=PATH,
    help="Use the turns in which a talker is alone: RTTM, Audacity's labels, or a folder of them.",
)
@click.option("--talker", metavar="LABEL", help="Whose turns; by default, those labelled NAME.")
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
@click.option("--model", type=click.Choice(get_args(Model)), default="cmf", help="What to factorise for.")
@click.option(
    "--cost", type=click.Choice(get_args(Cost)), help="What cmf and nmf factorise by; kl by default."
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
    require(
        (choices["model"], choices["cost"]) != ("kameoka", "kl"),
        "--cost kl has no effect with --model kameoka, whose cost is always Euclidean.",
    )
    if labels:
        refuse_given(["starts", "ends"], "and --labels both choose the audio; use one of them.")
    else:
        refuse_given(["talker"], "goes with --labels.")
    choices["window"] /= 1000
    ranges, paths = _pair(starts, ends), audio_at(audio)
    require(len(paths) == 1 or not ranges, "--start and --end take a single file.")

    from cmfsep.training.files import TrainingFiles

    files = TrainingFiles(paths, print_error, stream)
    marked = _read_labels(labels, paths) if labels else {}
    outputs = _name_outputs(marked.values(), output, talker, choices["window"]) if labels else {"": output}
    inputs = [*paths, *(Path(marks.file) for marks in marked.values())]
    with atomic_outputs(outputs.values(), inputs) as temporaries, progress_bar("Training", quiet) as progress:
        trained = (
            files.train_talkers(marked, list(outputs), progress=progress, **choices)
            if labels
            else [files.train(ranges, progress=progress, **choices)]
        )
        for bases, temporary in zip(trained, temporaries, strict=True):
            with temporary.open("wb") as file:
                bases.write(file)
    print_paths(outputs.values(), quiet)


def _pair(starts: Sequence[float], ends: Sequence[float]) -> list[tuple[float, float]]:
    if len(starts) + len(ends) == 1:
        starts, ends = starts or [0], ends or [math.inf]
    require(len(starts) == len(ends), "With several ranges, give each both its --start and its --end.")
    ranges = list(zip(starts, ends, strict=True))
    require(all(start < end for start, end in ranges), "Each --end must come after its --start.")
    return ranges


def _read_labels(labels: Path, paths: list[Path]) -> dict[Path, Labels]:
    found = match_labels(labels, [(path, short_name(path)) for path in paths])
    marked = {path: marks for path, marks in zip(paths, found, strict=True) if marks}
    for marks in marked.values():
        for note in marks.notes:
            print_error(note)
    return marked


def _name_outputs(
    marked: Collection[Labels], output: Path, talker: str | None, window: float
) -> dict[str, Path]:
    """The file of each talker who is to be trained."""
    from cmfsep.training.ranges import alone

    def unheard(name: str) -> bool:
        return sum(end - start for marks in marked for start, end in alone(marks.turns(), name)) < window

    file = next(iter(marked)).file
    names = list(dict.fromkeys(name for marks in marked for name in marks.names))
    one_file = output.suffix.lower() == SUFFIX and not is_folder(output)
    if one_file and talker is None:
        talker = names[0] if len(names) == 1 else short_name(output)
    if talker is not None and talker not in names:
        raise CmfsepError(
            f"{file}: has no label {talker!r}; choose one of {', '.join(names[:20])} with --talker, "
            "or give -o a folder for all of them"
        )
    wanted = names if talker is None else [talker]
    heard = [name for name in wanted if not unheard(name)]
    if not heard:
        raise CmfsepError(
            f"{file}: {wanted[0]} never speaks alone; label a stretch that no other label overlaps"
        )
    for name in wanted:
        if name not in heard:
            print_error(f"{file}: {name} never speaks alone, and was not trained")
    if one_file:
        return {heard[0]: output}
    for marks in marked:
        marks.check_names()
    return {name: output / (name + SUFFIX) for name in heard}
