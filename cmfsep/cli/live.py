"""cmfsep live"""

import os
import signal
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from cmfsep.batch.plan import name_sources
from cmfsep.cli.common import print_error, refuse_given, require
from cmfsep.cli.separate_options import SOURCE
from cmfsep.settings import LATENCIES

# Little-endian, as sox and ffmpeg name them -> WAV's format code, and the bytes of a sample
ENCODINGS = {
    "u8": (1, 1),
    "s16": (1, 2),
    "s24": (1, 3),
    "s32": (1, 4),
    "f32": (3, 4),
    "alaw": (6, 1),
    "mulaw": (7, 1),
}
BEHIND = 0.5  # seconds of work beyond the audio's own time, from which the user is told


@click.command(short_help="Separate a stream as it comes, in a pipe.")
@click.option(
    "-b",
    "--bases",
    metavar="[NAME=]FILE",
    type=SOURCE,
    multiple=True,
    help="One source: clean audio of it, or bases from `cmfsep train`. Repeatable.",
)
@click.option("--keep", metavar="STEM", help="Write only this stem.")
@click.option(
    "--latency",
    type=click.Choice(LATENCIES),
    default=LATENCIES[-1],
    help="The most milliseconds that a sample waits. Fewer separate less well.",
)
@click.option(
    "--rate", metavar="HZ", type=click.IntRange(1), help="Read raw samples at this rate, and no header."
)
@click.option("--channels", metavar="N", type=click.IntRange(1), default=1, help="Of raw samples.")
@click.option(
    "--encoding", type=click.Choice(list(ENCODINGS)), default="s16", help="Of raw samples, little-endian."
)
def live(
    bases: tuple[tuple[str, Path], ...],
    keep: str | None,
    latency: int,
    rate: int | None,
    channels: int,
    encoding: str,
) -> None:
    """Read a WAV stream on standard input, and write a float WAV stream with a channel for each stem.

    The stems are in the order of -b, with "other" after a lone one. With no -b they are "voice" and "other".
    They line up with the input and sum to it. Several channels are separated as their mean.

    \b
      arecord -f S16_LE -r 48000 | cmfsep live -b anna.npz -b ben.npz --keep anna | aplay
    """
    require(
        not sys.stdout.isatty(), "Standard output is a terminal; pipe it to a player, or send it to a file."
    )
    require(sys.stdin and not sys.stdin.isatty(), "Standard input is a terminal, or closed; pipe audio in.")
    if rate is None:
        refuse_given(["channels", "encoding"], "is for raw samples; give --rate too.")

    import numpy as np

    from cmfsep.audio.streaming import Pipe, Samples, float_header
    from cmfsep.batch.sources import load_sources
    from cmfsep.live.separator import Live, stem_names
    from cmfsep.progress import no_progress

    sources = name_sources(bases)
    names = stem_names(list(sources))
    require(keep in (None, *names), f"--keep {keep} is no stem; expected one of {', '.join(names)}.")
    loaded, output, names = (
        load_sources(sources, {}, print_error, no_progress),
        sys.stdout.buffer,
        [keep] if keep else names,
    )
    with _until_interrupted() as read:
        pipe = Pipe(read)
        samples = Samples(rate, channels, *ENCODINGS[encoding]) if rate else pipe.header()
        separator, start = (
            Live(samples.rate, loaded, latency=latency / 1000),
            output.seek(0, os.SEEK_END) if stat.S_ISREG(os.fstat(output.fileno()).st_mode) else None,
        )
        count, behind, told = 0, 0.0, False

        def write(stems: dict[str, np.ndarray]) -> None:
            output.write(np.stack([stems[name] for name in names], axis=1).astype("<f4").tobytes())
            output.flush()

        output.write(float_header(samples.rate, len(names)))
        try:
            for block in pipe.blocks(samples):
                began, stems = time.perf_counter(), separator.push(block)
                behind = max(behind + time.perf_counter() - began - len(block) / samples.rate, 0)
                if behind > BEHIND and not told:
                    print_error("is falling behind the audio; close other programs, or give fewer sources")
                    told = True
                count += len(block)
                write(stems)
        finally:
            write(separator.finish())
            if start == 0:  # a file, which can be given its length
                output.seek(0)
                output.write(float_header(samples.rate, len(names), count))
                output.flush()


@contextmanager
def _until_interrupted() -> Iterator[Callable[[], bytes]]:
    """Yield a reader of standard input for which Ctrl-C is the end, so that what is held is still written."""
    waiting = interrupted = False

    def handle(*_: object) -> None:
        nonlocal interrupted
        again, interrupted = interrupted, True
        if waiting or again:
            raise KeyboardInterrupt

    def read() -> bytes:
        nonlocal waiting
        try:
            waiting = True
            return b"" if interrupted else os.read(sys.stdin.fileno(), 1 << 14)
        except KeyboardInterrupt:
            return b""
        finally:
            waiting = False

    before = signal.signal(signal.SIGINT, handle)
    try:
        yield read
    finally:
        signal.signal(signal.SIGINT, before)
        if interrupted:
            raise KeyboardInterrupt
