"""cmfsep live"""

import os
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path

import click

from cmfsep.batch.plan import name_sources
from cmfsep.cli.common import print_error, refuse_given, require
from cmfsep.cli.separate_options import BASES_HELP, parse_source, parse_turn_down
from cmfsep.roster import make_roster
from cmfsep.settings import LATENCIES, Settings
from cmfsep.stems import OTHER, VOICE
from cmfsep.system.signals import uninterrupted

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
READ_BYTES = 1 << 14  # One read takes what has arrived, up to this much.


@click.command(short_help="Separate a stream as it comes, in a pipe.")
@click.option("-b", "--bases", metavar="[NAME=]FILE", type=parse_source, multiple=True, help=BASES_HELP)
@click.option("--other", is_flag=True, help='With several -b, add the stem "other" for the noise.')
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
    help="The longest delay, in milliseconds. A shorter one separates less well.",
)
@click.option("--rate", metavar="HZ", type=click.IntRange(1), help="The input is raw samples at this rate.")
@click.option("--channels", metavar="N", type=click.IntRange(1), default=1, help="The raw input's channels.")
@click.option(
    "--encoding",
    type=click.Choice(list(ENCODINGS)),
    default="s16",
    help="The raw input's sample format, little-endian.",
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

    The stems are in the order of -b, and a single -b is followed by "other". With no -b they are "voice" and
    "other". They line up with the input and sum to it. An input of several channels is first mixed to mono.
    Several voices share the noise among them, unless --other gives it a stem.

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

    sources = name_sources(bases)
    other = other or any(word.startswith(f"{OTHER}=") for word in turn_down)
    names = make_roster(list(sources) or [VOICE], Settings(other=other, dereverb=dereverb)).stems(0)
    gains = np.array(_output_gains(names, keep, turn_down), np.float32)
    loaded = load_sources(sources, {}, print_error)
    pipe = Pipe(lambda: os.read(sys.stdin.fileno(), READ_BYTES))
    pcm = Pcm(rate, channels, ENCODINGS[encoding]) if rate else pipe.header()
    separator = Live(pcm.rate, loaded, latency=latency / 1000, other=other, dereverb=dereverb)

    output = sys.stdout.buffer
    is_new_file = stat.S_ISREG(os.fstat(output.fileno()).st_mode) and output.seek(0, os.SEEK_END) == 0
    length, seconds_behind, warned = 0, 0.0, False

    def write(stems: dict[str, np.ndarray]) -> None:
        samples = np.stack(list(stems.values()), axis=1) @ gains.T
        output.write(samples.astype("<f4").tobytes())
        output.flush()

    def finish() -> None:
        with uninterrupted():
            write(separator.finish())
            if is_new_file:  # Unlike a pipe, a file can be given its length afterwards.
                output.seek(0)
                output.write(float_header(pcm.rate, len(gains), length))
                output.flush()

    output.write(float_header(pcm.rate, len(gains)))
    try:
        for block in pipe.blocks(pcm):
            # Ctrl-C waits for the end of a block, so that the separator is in a state to finish.
            with uninterrupted():
                began = time.perf_counter()
                stems = separator.push(block)
                lost_seconds = time.perf_counter() - began - len(block) / pcm.rate
                length += len(block)
                write(stems)
            seconds_behind = max(seconds_behind + lost_seconds, 0)
            if seconds_behind > BEHIND_SECONDS and not warned:
                print_error("is falling behind the audio; close other programs, or give fewer sources")
                warned = True
    except BaseException:
        with suppress(BrokenPipeError):  # Ctrl-C stops the player too, and that is not what went wrong.
            finish()
        raise
    finish()


def _output_gains(names: list[str], keep: str | None, turn_down: tuple[str, ...]) -> list[list[float]]:
    """For each channel that is written, the gain of each stem in it."""
    if turn_down:
        refuse_given(["keep"], "cannot go with --turn-down, which writes one mix of all the stems.")
        decibels = parse_turn_down(turn_down, names)
        return [[10 ** (-decibels.get(name, 0) / 20) for name in names]]
    require(keep in (None, *names), f"--keep {keep} is no stem; expected one of {', '.join(names)}.")
    kept_stems = [keep] if keep else names
    return [[1.0 if name == kept else 0.0 for name in names] for kept in kept_stems]
