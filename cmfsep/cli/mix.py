"""cmfsep mix"""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cmfsep.cli.common import (
    FORMAT_HELP,
    FORMATS,
    PATH,
    check_stdin_once,
    print_paths,
    progress_bar,
    quiet_option,
)
from cmfsep.errors import CmfsepError
from cmfsep.files import atomic_outputs, short_name
from cmfsep.formats import AUDIO_SUFFIXES, AudioFormat, suffix

if TYPE_CHECKING:
    from cmfsep.mixing import Length


@click.command(short_help="Mix a target with maskers at an exact ratio.")
@click.argument("target", type=PATH)
@click.argument("maskers", metavar="MASKER...", type=PATH, nargs=-1, required=True)
@click.option("--tmr", metavar="DB", default=0.0, help="Energy of the target over that of the maskers' sum.")
@click.option("-o", "--output", metavar="MIX.wav", type=PATH, required=True, help="Where the mixture goes.")
@click.option("--references", metavar="DIR", type=PATH, help="Also write each input as it is in the mixture.")
@click.option(
    "--name",
    "names",
    metavar="NAME",
    multiple=True,
    help="Name the references, once for each input, in order.  [default: as the input files]",
)
@click.option(
    "--length",
    type=click.Choice(["target", "shortest", "longest"]),
    default="target",
    help="Cut the inputs, or pad them with silence, to the length of this one.",
)
@click.option("--format", type=FORMATS, help=f"{FORMAT_HELP}  [default: float; flac for MIX.flac]")
@quiet_option
def mix(
    target: Path,
    maskers: tuple[Path, ...],
    tmr: float,
    output: Path,
    references: Path | None,
    names: tuple[str, ...],
    length: "Length",
    format: AudioFormat | None,
    quiet: bool,
) -> None:
    """Mix TARGET with one or more maskers at an exact target-to-masker ratio.

    The mixture has the target's rate and, unless it would clip, the target's level. The maskers keep their
    levels relative to each other. A mono input goes to every channel. The references sum to the mixture.
    """
    inputs = [target, *maskers]
    check_stdin_once(inputs)
    format = _choose_format(output, format)
    outputs = [output]
    if references:
        outputs += [references / f"{name}{suffix(format)}" for name in _reference_names(inputs, names)]
    elif names:
        raise click.UsageError("--name names the references, so it needs --references.")

    from cmfsep.audio import AudioWriter, open_audio
    from cmfsep.mixing import Mixer

    with atomic_outputs(outputs, inputs) as temporaries, ExitStack() as stack:
        mixer = Mixer([stack.enter_context(open_audio(path)) for path in inputs], tmr=tmr, length=length)
        writers = [
            stack.enter_context(AudioWriter(temporary, mixer.rate, mixer.channels, format, name=path))
            for temporary, path in zip(temporaries, outputs, strict=True)
        ]
        for block in mixer.stream(stack.enter_context(progress_bar("Mixing", quiet))):
            for writer, samples in zip(writers, [block.sum(axis=0), *block], strict=False):
                writer.write(samples)
    print_paths(outputs, quiet)


def _choose_format(output: Path, format: AudioFormat | None) -> AudioFormat:
    given = output.suffix.lower()
    format = format or ("flac" if given == ".flac" else "float")
    if given in AUDIO_SUFFIXES and given != suffix(format):
        raise click.UsageError(
            f"{output} would hold {format} audio, so its name must end in {suffix(format)}."
        )
    return format


def _reference_names(inputs: list[Path], names: tuple[str, ...]) -> list[str]:
    if names and (len(names) != len(inputs) or any(not name or Path(name).name != name for name in names)):
        raise click.UsageError(f"Give --name {len(inputs)} times, each with a name that has no folder in it.")
    chosen = list(names) or [short_name(path) for path in inputs]
    taken: dict[str, Path] = {}
    for name, path in zip(chosen, inputs, strict=True):
        if name.casefold() in taken:
            raise CmfsepError(
                f"{taken[name.casefold()]} and {path}: both references would be named {name}; "
                "name them apart, as in --name voice --name noise"
            )
        taken[name.casefold()] = path
    return chosen
