"""cmfsep debleed"""

import os
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import click

from cmfsep.audio.formats import LOSSY, AudioFormat, suffix
from cmfsep.audio.metadata import Metadata
from cmfsep.cli.common import (
    FORMAT_HELP,
    FORMATS,
    LEVEL,
    PATH,
    check_stdin_once,
    print_error,
    print_paths,
    progress_bar,
    quiet_option,
    require,
    stream_option,
)
from cmfsep.progress import part_of
from cmfsep.stems import REMIX
from cmfsep.system.outputs import atomic_outputs
from cmfsep.system.paths import STDIN, short_name


@click.command(short_help="Take the other talkers out of each talker's own track.")
@click.argument("tracks", metavar="TRACK...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", metavar="DIR", type=PATH, required=True, help="Where the cleaned tracks go.")
@click.option("--format", type=FORMATS, default="float", help=FORMAT_HELP)
@click.option("--align", is_flag=True, help="Give all outputs the same start, speed and length.")
@click.option("--clean", is_flag=True, help="Take each track's noise and hum off too.")
@click.option("--dereverb", is_flag=True, help="Take the room's late echo off each track.")
@click.option("--level", **LEVEL)
@stream_option
@quiet_option
def debleed(
    tracks: tuple[Path, ...],
    output: Path,
    format: AudioFormat,
    align: bool,
    clean: bool,
    dereverb: bool,
    level: float | None,
    stream: int | None,
    quiet: bool,
) -> None:
    """Write each TRACK to DIR/<its name>.wav, without the talkers who have other tracks.

    Give 2 to 16 files with one talker's microphone in each, or one file with a microphone in each channel
    or stream. Files may come from separate recorders, with any starts, pauses, lengths, rates and gains. Each
    output has its own track's rate and channels, and without --align its length and timing. The remix of
    --level is mono.

    \b
      cmfsep debleed anna.wav ben.wav -o clean --align --clean --level
      cmfsep debleed four-microphones.wav -o clean --format flac
    """
    from cmfsep.audio import AudioWriter, open_audio
    from cmfsep.debleeding import debleeder
    from cmfsep.finishing.levelling import level_mix
    from cmfsep.finishing.spool import Spool
    from cmfsep.system.processors import count_cores
    from cmfsep.system.threads import Threads

    require(os.fspath(output) != STDIN, "Tracks cannot go to standard output; give -o a folder.")
    check_stdin_once(tracks)
    debleeder.check_count(len(tracks))
    with ExitStack() as stack:
        progress = stack.enter_context(progress_bar("Debleeding", quiet))
        files = [stack.enter_context(open_audio(track, stream=stream)) for track in tracks]
        outputs = [output / _output_name(track, format) for track in tracks]
        # A lone mono or stereo file that has several streams holds a microphone in each of them.
        is_lone_file = len(tracks) == 1 and stream is None and tracks[0].is_file()
        if is_lone_file and files[0].streams > 1 and files[0].channels <= 2:
            debleeder.check_count(files[0].streams)
            numbers = range(1, files[0].streams + 1)
            files = [stack.enter_context(open_audio(tracks[0], stream=number)) for number in numbers]
            outputs = [output / f"{short_name(tracks[0])}-{number}{suffix(format)}" for number in numbers]
            for number, file in zip(numbers, files, strict=True):
                file.name += f", stream {number}"
        remixes = [] if level is None else [output / f"{REMIX}{suffix(format)}"]
        temporaries = stack.enter_context(atomic_outputs([*outputs, *remixes], tracks))

        def open_writers(metadata: list[Metadata]) -> list[AudioWriter]:
            return [
                stack.enter_context(
                    AudioWriter(temporary, file.rate, file.channels, format, name=path, metadata=own)
                )
                for file, temporary, path, own in zip(files, temporaries, outputs, metadata, strict=False)
            ]

        # The writers open before the survey, so that a format that cannot hold this audio is refused early.
        # With --align they must wait for it, as it decides the outputs' metadata.
        originals = [file.metadata for file in files]
        writers = [] if align else open_writers(originals)
        surveying = part_of(progress, 0, debleeder.SURVEY_SHARE)
        session = debleeder.survey(files, surveying, align=align, clean=clean, dereverb=dereverb)
        if align:
            writers = open_writers(session.metadata(originals))
        for note in chain(*(file.notes for file in files), session.notes):
            print_error(note)

        spool, timeline = None, session.timeline
        if remixes:
            # The spool keeps each track's voice, and after them the noise of all tracks.
            spool = Spool(temporaries[0].parent, timeline.channels + 1, timeline.rate, 1)
            stack.callback(spool.close)
        streaming = part_of(progress, debleeder.SURVEY_SHARE, 1)
        for index, block in debleeder.stream(session, streaming, for_mix=spool.add if spool else None):
            writers[index].write(block)
        if spool and level is not None:
            voices, gains = range(timeline.channels), [1] * spool.count
            mix = level_mix(spool, voices, level, gains, Threads(count_cores()), lossy=format in LOSSY)
            if mix.note:
                print_error(f"{remixes[0]}: {mix.note}")
            with AudioWriter(temporaries[-1], timeline.rate, 1, format, name=remixes[0]) as writer:
                for block in mix.blocks():
                    writer.write(block)
    print_paths([*outputs, *remixes], quiet)


def _output_name(track: Path, format: AudioFormat) -> str:
    """Recorders write ZOOM0001.WAV, and an editor finds the file again only under that very name."""
    return track.name if track.suffix.lower() == suffix(format) else short_name(track) + suffix(format)
