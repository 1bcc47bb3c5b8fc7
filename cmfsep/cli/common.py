"""What the commands share: options, the progress bar and printing."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from cmfsep.audio.formats import AudioFormat
from cmfsep.errors import describe, first_of
from cmfsep.progress import Progress, no_progress
from cmfsep.settings import LOUDEST_LUFS, LUFS, QUIETEST_LUFS
from cmfsep.system.paths import STDIN, StrPath
from cmfsep.system.text import parse_time


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":  # An unset shell variable gives this, which Path would take for the current folder.
            self.fail("The path is empty.", param, ctx)
        return super().convert(value, param, ctx)


class _Time(click.ParamType):  # type: ignore[type-arg]
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds = parse_time(str(value))
        if seconds is None or seconds < 0:
            self.fail(f"{value!r} is not a time; expected seconds, as in 75.5, or 1:15.5.", param, ctx)
        return seconds


TIME = _Time()
# click does not look at the file, because a missing one is bad I/O (exit 1) and not bad usage (exit 2).
PATH = _Path(path_type=Path, readable=False)

quiet_option = click.option("-q", "--quiet", is_flag=True, help="Print no progress and no written paths.")

STREAM_HELP = "In a file with several audio streams, read stream N. The first is 1."
stream_option = click.option("--stream", metavar="N", type=click.IntRange(1), help=STREAM_HELP)

FORMATS = click.Choice(get_args(AudioFormat))
FORMAT_HELP = (
    "Write 32-bit float WAV; WAV or FLAC of 16 or 24 bits, which fail rather than clip; "
    "or lossy MP3, M4A or Opus."
)

_LOUDNESS = re.compile(r"([-−+]?\d+(?:[.,]\d*)?)(?: ?lufs)?", re.IGNORECASE)


def _parse_loudness(text: str) -> float:
    """A loudness as people type it: -16, −16,5 or -16LUFS."""
    if found := _LOUDNESS.fullmatch(text):
        lufs = float(found[1].replace("−", "-").replace(",", "."))
        if QUIETEST_LUFS <= lufs <= LOUDEST_LUFS:
            return lufs
    raise click.BadParameter(
        f"{text!r} is not a loudness from {QUIETEST_LUFS} to {LOUDEST_LUFS}, such as {LUFS}."
    )


# `separate` and `debleed` both have --level, with these details.
LEVEL: dict[str, Any] = {
    "type": _parse_loudness,
    "metavar": "[LUFS]",
    "help": "Also write remix.wav, with every talker equally loud. "
    f"Its loudness is {LUFS} LUFS, unless you give one from {QUIETEST_LUFS} to {LOUDEST_LUFS}.",
}


def with_levels_joined(words: list[str]) -> list[str]:
    """Turn `--level -19` into `--level=-19`, or click would take -19 for an option. A bare one gets LUFS."""
    joined: list[str] = []
    rest = list(words)
    while rest and rest[0] != "--":
        word = rest.pop(0)
        if word == "--level":
            has_number = rest and _LOUDNESS.fullmatch(rest[0])
            word = f"--level={rest.pop(0) if has_number else LUFS}"
        joined.append(word)
    return joined + rest


def listed(names: Sequence[str]) -> str:
    """The choices that a message offers, cut short so that it stays one readable line."""
    return first_of(names, 20)


def require(holds: object, message: str) -> None:
    """Refuse the command line, with exit status 2, unless this holds."""
    if not holds:
        raise click.UsageError(message)


def refuse_given(names: Iterable[str], reason: str) -> None:
    """Refuse any of these options that the user typed, even with its default value.

    `names` are parameters of the command's function. The message is the option, and then the reason.
    """
    context = click.get_current_context()
    options = {option.name: option for option in context.command.params}
    for name in names:
        spelling = max(options[name].opts, key=len)
        require(context.get_parameter_source(name) is not ParameterSource.COMMANDLINE, f"{spelling} {reason}")


def refuse_kl_for_kameoka(model: str, cost: str | None) -> None:
    if model == "kameoka" and cost == "kl":
        refuse_given(["cost"], "kl has no effect with --model kameoka, whose cost is always Euclidean.")


def refuse_repeats(context: click.Context, words: list[str]) -> None:
    """Refuse an option of one value that comes twice, since click would drop all but the last in silence."""
    *_, seen = context.command.make_parser(context).parse_args(list(words))
    for option, times in Counter(seen).items():
        if times == 1 or not isinstance(option, click.Option):
            continue
        is_plain_flag = option.is_flag and not option.secondary_opts  # But --x and --no-x would conflict.
        if not (option.multiple or option.count or is_plain_flag):
            name = max(option.opts, key=len)
            raise click.UsageError(f"{name} was given {times} times; it takes one value.", context)


@contextmanager
def progress_bar(label: str, quiet: bool = False) -> Iterator[Progress]:
    """Yield a callback that takes the fraction done. The bar shows only on a terminal."""
    if quiet or not sys.stderr.isatty():
        yield no_progress
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, desc=label, bar_format=layout, leave=False, miniters=0, smoothing=0) as bar:
        yield lambda fraction: bar.update(min(fraction, 1.0) - bar.n)


def print_line(text: str, *, err: bool = False) -> None:
    """Print above the progress bar. File names come out as the bytes they are, UTF-8 or not."""
    # A message may quote a text file, whose letters the locale need not have, so it is written as UTF-8.
    data = text.encode(errors=sys.getfilesystemencodeerrors()) if err else os.fsencode(text)
    tqdm = sys.modules.get("tqdm")  # No bar is showing unless tqdm has been imported.
    with tqdm.tqdm.external_write_mode() if tqdm else nullcontext():
        click.echo(data, err=err)


def print_paths(paths: Iterable[StrPath], quiet: bool = False) -> None:
    """List written files on stdout, one a line."""
    if not quiet:
        for path in paths:
            print_line(os.fspath(path))


def print_error(error: Exception | str) -> None:
    with suppress(OSError):  # The work must go on even if the log is full or has been closed.
        print_line(f"cmfsep: {error if isinstance(error, str) else describe(error)}", err=True)


def open_closed_streams() -> None:
    """Point a closed stdout or stderr at the null device.

    Otherwise the next file to be opened would get its descriptor, and libraries would print into that file.
    """
    for number, name in enumerate(("stdout", "stderr"), start=1):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), number)
            setattr(sys, name, os.fdopen(number, "w"))


def check_stdin_once(paths: Iterable[Path]) -> None:
    if sum(os.fspath(path) == STDIN for path in paths) > 1:
        raise click.UsageError("Standard input (-) can be read only once.")
