"""What the commands share: options, the progress bar and printing."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, get_args

import click

from cmfsep.files import STDIN, StrPath, describe
from cmfsep.formats import AudioFormat


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":  # a shell variable that is not set, which would become the current folder
            self.fail("The path is empty.", param, ctx)
        return super().convert(value, param, ctx)


# click does not look at the file, because a missing one is bad I/O (exit 1) and not bad usage (exit 2).
PATH = _Path(path_type=Path, readable=False)

quiet_option = click.option("-q", "--quiet", is_flag=True, help="Print no progress and no written paths.")

FORMATS = click.Choice(get_args(AudioFormat))
FORMAT_HELP = "32-bit float WAV, PCM WAV, or FLAC of 16 or 24 bits. Audio that would clip is refused."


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
        click.echo(os.fsencode(text), err=err)


def print_paths(paths: Iterable[StrPath], quiet: bool = False) -> None:
    """List written files on stdout, one a line."""
    if not quiet:
        for path in paths:
            print_line(os.fspath(path))


def print_error(error: Exception | str) -> None:
    print_line(f"cmfsep: {error if isinstance(error, str) else describe(error)}", err=True)


def check_stdin_once(paths: Iterable[Path]) -> None:
    if sum(os.fspath(path) == STDIN for path in paths) > 1:
        raise click.UsageError("Standard input (-) can be read only once.")
