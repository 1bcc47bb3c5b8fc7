"""cmfsep train"""

import math
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from cmfsep.batch.finding import find_jobs
from cmfsep.cli.common import PATH, check_stdin_once, print_paths, progress_bar, quiet_option
from cmfsep.files import atomic_outputs
from cmfsep.formats import AUDIO_SUFFIXES
from cmfsep.settings import MAX_RANK, MAX_WINDOW, MIN_WINDOW, RANK, WINDOW, Cost, Method, Model

if TYPE_CHECKING:
    from collections.abc import Generator

    from cmfsep.recording import Recording


class _Time(click.ParamType):  # type: ignore[type-arg]
    """Seconds, or minutes and hours before them as a player shows them."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            parts = [float(part) for part in str(value).removesuffix("s").split(":")]
        except ValueError:
            parts = []
        if not 1 <= len(parts) <= 3 or not all(0 <= part < math.inf for part in parts):
            self.fail(f"{value!r} is not a time; expected seconds, as in 75.5, or 1:15.5.", param, ctx)
        return float(sum(part * 60**place for place, part in enumerate(reversed(parts))))


@click.command(short_help="Learn a source from clean audio.")
@click.argument("audio", metavar="AUDIO...", type=PATH, nargs=-1, required=True)
@click.option(
    "-o", "--output", metavar="NAME.npz", type=PATH, required=True, help="Its stem will be NAME.wav."
)
@click.option("--start", type=_Time(), help="Use one file from this time on, as in 75.5 or 1:15.5.")
@click.option("--end", type=_Time(), help="Use one file up to this time.")
@click.option(
    "--method",
    type=click.Choice(get_args(Method)),
    default="copy",
    help="Keep the audio's frames as bases, or factorise them into fewer.",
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
    help="What to factorise for. Copied bases serve every model.",
)
@click.option(
    "--cost", type=click.Choice(get_args(Cost)), default="kl", help="What cmf and nmf factorise by."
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
    start: float | None,
    end: float | None,
    window: float,
    quiet: bool,
    **choices: Any,
) -> None:
    """Learn one source from clean AUDIO: files, folders of them, or a time range of one file.

    A minute is enough, and more is better; from over ten minutes the most varied ten are kept.

    Copied bases are the training audio in another form: whoever has NAME.npz can listen to it.

    \b
      cmfsep train anna-1.wav anna-2.wav -o anna.npz
      cmfsep train interview.wav --start 1:05 --end 1:20 -o noise.npz
    """
    check_stdin_once(audio)
    if choices["rank"] and choices["method"] == "copy":
        raise click.UsageError("--rank goes with --method factorize; copied bases have no rank.")
    if end is not None and end <= (start or 0):
        raise click.UsageError("--end must come after --start.")
    if output.suffix.lower() in AUDIO_SUFFIXES:
        raise click.UsageError(f"{output} would hold bases, not audio; end its name in .npz.")
    paths = [job.mixture for job in find_jobs(audio, output, recursive=True)]
    if len(paths) > 1 and (start, end) != (None, None):
        raise click.UsageError("--start and --end take a single file.")

    from cmfsep.training import train_recordings

    with (
        atomic_outputs([output], paths) as (temporary,),
        progress_bar("Training", quiet) as progress,
        closing(_open_each(paths, start, end)) as recordings,
    ):
        bases = train_recordings(recordings, len(paths), window=window / 1000, progress=progress, **choices)
        with temporary.open("wb") as file:
            bases.write(file)
    print_paths([output], quiet)


def _open_each(
    paths: list[Path], start: float | None, end: float | None
) -> "Generator[Recording, None, None]":
    from cmfsep.audio import open_audio
    from cmfsep.recording import Excerpt

    for path in paths:
        with open_audio(path) as recording:
            yield Excerpt(recording, start, end)
