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
from cmfsep.cli.separate_options import SOURCE, parse_turn_down
from cmfsep.roster import make_roster
from cmfsep.settings import LATENCIES, Settings
from cmfsep.stems import OTHER, VOICE

# These map the names that sox and ffmpeg use to those of audio/pcm.py. s24_32 is ALSA's S24_LE.
ENCODINGS = {
    "u8": "PCM_U8",
    "s16": "PCM_16",
    "s24": "PCM_24",
    "s24_32": "PCM_24_LOW",
    "s32": "PCM_32",
    "f32": "FLOAT",
    "alaw": "ALAW",
    "mulaw": "ULAW",
}
BEHIND_SECONDS = 0.5  # The user is told once the work has taken this much longer than the audio.


@click.command(short_help="Separate a stream as it comes, in a pipe.")
@click.option(
    "-b",
    "--bases",
    metavar="[NAME=]FILE",
    type=SOURCE,
    multiple=True,
    help="One source: clean audio of it, or bases from `cmfsep train`. Repeatable.",
)
@click.option("--other", is_flag=True, help="Add a stem for the noise beside several sources.")
@click.option(
    "--dereverb", is_flag=True, help='Take the room\'s late echo off the voices. It goes to "other".'
)
@click.option(
    "--turn-down",
    metavar="NAME=DB",
    multiple=True,
    help="Write only the mixture, with this stem quieter by DB decibels. Repeatable.",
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
    other: bool,
    dereverb: bool,
    turn_down: tuple[str, ...],
    keep: str | None,
    latency: int,
    rate: int | None,
    channels: int,
    encoding: str,
) -> None:
    """Read WAV or Sun AU on standard input, and write a float WAV stream with a channel for each stem.

    The stems are in the order of -b, with "other" after a lone one. With no -b they are "voice" and "other".
    They line up with the input and sum to it. Several channels are separated as their mean. Several voices
    share the noise among them, unless --other gives it a stem.

    \b
      arecord -t raw -f S16_LE -r 48000 | cmfsep live --rate 48000 -b anna.npz -b ben.npz --keep anna | aplay
      arecord -t raw -f S16_LE -r 48000 | cmfsep live --rate 48000 --turn-down other=12 | aplay
    """
    require(
        not sys.stdout.isatty(), "Standard output is a terminal; pipe it to a player, or send it to a file."
    )
    require(sys.stdin and not sys.stdin.isatty(), "Standard input is a terminal, or closed; pipe audio in.")
    if rate is None:
        refuse_given(["channels", "encoding"], "is for raw samples; give --rate too.")

    import numpy as np

    from cmfsep.audio.pcm import Pcm
    from cmfsep.audio.streaming import Pipe
    from cmfsep.audio.wav import float_header
    from cmfsep.batch.sources import load_sources
    from cmfsep.live.separator import Live
    from cmfsep.progress import no_progress

    sources = name_sources(bases)
    other = other or any(word.startswith(f"{OTHER}=") for word in turn_down)
    names = make_roster(list(sources) or [VOICE], Settings(other=other, dereverb=dereverb)).stems(0)
    gains = np.array(_output_gains(names, keep, turn_down), np.float32)
    loaded, output = load_sources(sources, {}, print_error, no_progress), sys.stdout.buffer
    is_new_file = stat.S_ISREG(os.fstat(output.fileno()).st_mode) and output.seek(0, os.SEEK_END) == 0

    def write(stems: dict[str, np.ndarray]) -> None:
        output.write((np.stack(list(stems.values()), axis=1) @ gains.T).astype("<f4").tobytes())
        output.flush()

    with _until_interrupted() as read:
        pipe = Pipe(read)
        samples = Pcm(rate, channels, ENCODINGS[encoding]) if rate else pipe.header()
        separator = Live(samples.rate, loaded, latency=latency / 1000, other=other, dereverb=dereverb)
        count, behind, told = 0, 0.0, False
        output.write(float_header(samples.rate, len(gains)))
        try:
            for block in pipe.blocks(samples):
                began, stems = time.perf_counter(), separator.push(block)
                behind = max(behind + time.perf_counter() - began - len(block) / samples.rate, 0)
                if behind > BEHIND_SECONDS and not told:
                    print_error("is falling behind the audio; close other programs, or give fewer sources")
                    told = True
                count += len(block)
                write(stems)
        finally:
            write(separator.finish())
            if is_new_file:
                # Unlike a pipe, it can be given its length afterwards.
                output.seek(0)
                output.write(float_header(samples.rate, len(gains), count))
                output.flush()


def _output_gains(names: list[str], keep: str | None, turn_down: tuple[str, ...]) -> list[list[float]]:
    """For each channel that is written, the gain of each stem in it."""
    if turn_down:
        refuse_given(["keep"], "cannot go with --turn-down, which writes one mix of all the stems.")
        decibels = parse_turn_down(turn_down, names)
        return [[10 ** (-decibels.get(name, 0) / 20) for name in names]]
    require(keep in (None, *names), f"--keep {keep} is no stem; expected one of {', '.join(names)}.")
    return [[float(name == kept) for name in names] for kept in ([keep] if keep else names)]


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
