"""What the commands share: options, the progress bar and printing."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from cmfsep.audio.formats import AudioFormat
from cmfsep.errors import describe
from cmfsep.settings import LOUDEST_LUFS, LUFS, QUIETEST_LUFS
from cmfsep.system.paths import STDIN, StrPath
from cmfsep.system.text import parse_time


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":  # a shell variable that is not set, which would become the current folder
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

STREAM_HELP = "Which audio stream to read, from 1, of a file that has several."
stream_option = click.option("--stream", metavar="N", type=click.IntRange(1), help=STREAM_HELP)

FORMATS = click.Choice(get_args(AudioFormat))
FORMAT_HELP = (
    "32-bit float WAV; PCM WAV or FLAC of 16 or 24 bits, which refuse to clip; or lossy MP3, M4A or Opus."
)


class _Loudness(click.FloatRange):
    """A number as people type it: -16, −16,5 or -16LUFS."""

    PATTERN = re.compile(r"([-−+]?\d+(?:[.,]\d*)?)(?: ?lufs)?", re.IGNORECASE)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (found := self.PATTERN.fullmatch(str(value))):
            self.fail(f"{value!r} is not a loudness such as {LUFS}.", param, ctx)
        return super().convert(float(found[1].replace("−", "-").replace(",", ".")), param, ctx)


def level_option(help: str) -> dict[str, Any]:
    """The details of --level, which both `separate` and `debleed` have."""
    return {
        "type": _Loudness(QUIETEST_LUFS, LOUDEST_LUFS),
        "metavar": "[LUFS]",
        "help": f"Also write remix.wav, {help}, at {LUFS} LUFS unless a number follows.",
    }


def with_levels_joined(words: list[str]) -> list[str]:
    """Give each --level its number. With click's optional values, -19 would be taken for an option."""
    joined: list[str] = []
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if word == "--":
            return [*joined, word, *rest]
        if word == "--level":
            has_number = rest and _Loudness.PATTERN.fullmatch(rest[0])
            word = f"--level={rest.pop(0) if has_number else LUFS}"
        joined.append(word)
    return joined


def require(holds: object, message: str) -> None:
    """Refuse the command line, with exit status 2, unless this holds."""
    if not holds:
        raise click.UsageError(message)


def given(name: str) -> bool:
    """Whether the user typed an option, even with its default value. `name` is the function's parameter."""
    context = click.get_current_context()
    assert name in context.params, name
    return context.get_parameter_source(name) is ParameterSource.COMMANDLINE


def refuse_given(names: Iterable[str], reason: str) -> None:
    """Refuse those of these options that were typed. The message is the option, then the reason."""
    options = {option.name: option for option in click.get_current_context().command.params}
    for name in filter(given, names):
        raise click.UsageError(f"{max(options[name].opts, key=len)} {reason}")


def refuse_repeats(context: click.Context, words: list[str]) -> None:
    """Refuse an option of one value that comes twice, of which click would keep the last in silence."""
    *_, seen = context.command.make_parser(context).parse_args(list(words))
    for option, times in Counter(seen).items():
        if times == 1 or not isinstance(option, click.Option) or option.multiple:
            continue
        if option.secondary_opts or not (option.is_flag or option.count):
            name = max(option.opts, key=len)
            raise click.UsageError(f"{name} was given {times} times; it takes one value.", context)


@contextmanager
def progress_bar(label: str, quiet: bool = False) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the fraction done. The bar shows only on a terminal."""
    if quiet or not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, desc=label, bar_format=layout, leave=False, miniters=0, smoothing=0) as bar:
        yield lambda fraction: bar.update(min(fraction, 1.0) - bar.n)


def print_line(text: str, *, err: bool = False) -> None:
    """Print above the progress bar. File names come out as the bytes they are, UTF-8 or not."""
    tqdm = sys.modules.get("tqdm")
    aside: AbstractContextManager[object] = tqdm.tqdm.external_write_mode() if tqdm else nullcontext()
    with aside:
        # A message may quote a text file, whose letters the locale need not have.
        click.echo(text.encode(errors=sys.getfilesystemencodeerrors()) if err else os.fsencode(text), err=err)


def print_paths(paths: Iterable[StrPath], quiet: bool = False) -> None:
    """List written files on stdout, one a line."""
    if not quiet:
        for path in paths:
            print_line(os.fspath(path))


def print_error(error: Exception | str) -> None:
    with suppress(OSError):  # a log that is full or has closed must not cost the work
        print_line(f"cmfsep: {error if isinstance(error, str) else describe(error)}", err=True)


def open_closed_streams() -> None:
    """A closed output's number would go to the next file opened, and a library's messages into that file."""
    for number, name in enumerate(("stdout", "stderr"), start=1):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), number)
            setattr(sys, name, os.fdopen(number, "w"))


def check_stdin_once(paths: Iterable[Path]) -> None:
    if sum(os.fspath(path) == STDIN for path in paths) > 1:
        raise click.UsageError("Standard input (-) can be read only once.")
