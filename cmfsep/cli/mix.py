"""cmfsep mix"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cmfsep.audio.formats import AUDIO_SUFFIXES, LOSSY, AudioFormat, format_of, suffix
from cmfsep.cli.common import (
    FORMAT_HELP,
    FORMATS,
    PATH,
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
from cmfsep.labels.files import AUDACITY, RTTM, format_audacity, format_rttm, one_word
from cmfsep.system.outputs import atomic_outputs
from cmfsep.system.paths import name_fault, name_key, short_name
from cmfsep.turns import Turn

if TYPE_CHECKING:
    from cmfsep.mixing.mixer import Length


@click.command(short_help="Mix sources at an exact ratio, or as a conversation.")
@click.argument("target", type=PATH)
@click.argument("maskers", metavar="MASKER...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", metavar="MIX.wav", type=PATH, required=True, help="Where the mixture goes.")
@click.option(
    "--tmr",
    metavar="DB",
    default=0.0,
    help="Energy of the target over that of the maskers' sum. In a conversation, the first talker's level "
    "over each other's.",
)
@click.option(
    "--references", metavar="DIR", type=PATH, help="Also write each source as it is in the mixture."
)
@click.option(
    "--name",
    "names",
    metavar="NAME",
    multiple=True,
    help="Once for each input, in order. In a conversation, clips of one name are one talker's.  "
    "[default: as the input files]",
)
@click.option(
    "--room",
    "rooms",
    metavar="RESPONSE.wav",
    type=PATH,
    multiple=True,
    help="Once for each source, in order: its impulse response, with a channel for each microphone.",
)
@click.option(
    "--length",
    type=click.Choice(["target", "shortest", "longest"]),
    default="target",
    help="Cut the inputs, or pad them with silence, to the length of this one.",
)
@click.option("--conversation", is_flag=True, help="Cut the inputs at their pauses, and let them take turns.")
@click.option(
    "--overlap",
    metavar="SHARE",
    type=click.FloatRange(0, 1),
    help="Of a conversation's speech, the share in which two or more talk.  [default: up to 0.2]",
)
@click.option("--seed", metavar="N", type=click.IntRange(0), default=0, help="Each seed gives other turns.")
@click.option(
    "--turns",
    "turn_files",
    metavar="FILE",
    type=PATH,
    multiple=True,
    help="Where the true turns go: FILE.rttm, or FILE.txt for Audacity.  [default: MIX.rttm]",
)
@click.option("--format", type=FORMATS, help=f"{FORMAT_HELP}  [default: as MIX's suffix]")
@stream_option
@quiet_option
def mix(
    target: Path,
    maskers: tuple[Path, ...],
    output: Path,
    tmr: float,
    references: Path | None,
    names: tuple[str, ...],
    rooms: tuple[Path, ...],
    length: "Length",
    conversation: bool,
    overlap: float | None,
    seed: int,
    turn_files: tuple[Path, ...],
    format: AudioFormat | None,
    stream: int | None,
    quiet: bool,
) -> None:
    """Mix TARGET with one or more maskers: all at once at an exact ratio, or as a conversation.

    The mixture has the target's rate and, unless it would clip, the target's level. A mono input goes to
    every channel. The references sum to the mixture.

    \b
      cmfsep mix voice.wav noise.wav --tmr 10 -o noisy.wav
      cmfsep mix anna.wav ben.wav --conversation -o talk.wav --references truth
    """
    inputs = [target, *maskers]
    check_stdin_once([*inputs, *rooms])
    format = _choose_format(output, format)
    require(len(names) in (0, len(inputs)), f"Give --name {len(inputs)} times, once for each input.")
    for name in names:
        require(not name_fault(name), f"--name {name!r} {name_fault(name)}.")
    labels = list(names) or [short_name(path) for path in inputs]
    if conversation:
        refuse_given(["length"], "does not apply to a conversation, which holds all of every input.")
        # Inputs are one talker's only if --name says so, and not because their files share a name.
        sources = list(dict.fromkeys(names)) if names else labels
        _check_apart(sources, lambda name: name_key(one_word(name)))  # RTTM writes a name as one word.
        turn_files = turn_files or (output.with_name(short_name(output) + RTTM),)
    else:
        refuse_given(["overlap", "seed", "turn_files"], "needs --conversation.")
        require(references or not names, "--name names the references, so it needs --references.")
        sources = labels
        if references:
            _check_apart(sources, name_key)
    require(len(rooms) in (0, len(sources)), f"Give --room {len(sources)} times, once for each source.")
    for path in turn_files:
        require(path.suffix.lower() in (RTTM, AUDACITY), f"--turns {path} must end in {RTTM} or {AUDACITY}.")
    sounds = [(output, format)]
    if references:
        exact = (
            "float" if format in LOSSY else format
        )  # The references must be exact, so they are never lossy.
        sounds += [(references / f"{name}{suffix(exact)}", exact) for name in sources]
    outputs = [*(path for path, _ in sounds), *turn_files]

    from cmfsep.audio import AudioWriter, open_audio
    from cmfsep.mixing.conversation import ConversationMixer
    from cmfsep.mixing.mixer import Mixer

    with atomic_outputs(outputs, [*inputs, *rooms]) as temporaries, ExitStack() as stack:
        temporary = dict(zip(outputs, temporaries, strict=True))
        clips = [stack.enter_context(open_audio(path, stream=stream)) for path in inputs]
        responses = [stack.enter_context(open_audio(path)) for path in rooms]
        for file in [*clips, *responses]:
            for note in file.notes:
                print_error(note)
        mixer: Mixer
        if conversation:
            talkers = {name: [c for c, n in zip(clips, labels, strict=True) if n == name] for name in sources}
            mixer = ConversationMixer(talkers, overlap=overlap, seed=seed, tmr=tmr, rooms=responses)
            for path in turn_files:
                temporary[path].write_bytes(_turn_file(mixer.turns, path, output))
        else:
            mixer = Mixer(clips, tmr=tmr, length=length, rooms=responses)
        mixture_writer, *reference_writers = (
            stack.enter_context(AudioWriter(temporary[path], mixer.rate, mixer.channels, kind, name=path))
            for path, kind in sounds
        )
        for block in mixer.stream(stack.enter_context(progress_bar("Mixing", quiet))):
            mixture_writer.write(block.sum(axis=0))
            for source, writer in enumerate(reference_writers):
                writer.write(block[source])
    print_paths(outputs, quiet)


def _choose_format(output: Path, format: AudioFormat | None) -> AudioFormat:
    given = output.suffix.lower()
    format = format or format_of(output) or "float"
    if given in AUDIO_SUFFIXES and given != suffix(format):
        raise click.UsageError(
            f"{output} would hold {format} audio, so its name must end in {suffix(format)}."
        )
    return format


def _check_apart(names: Sequence[str], key: Callable[[str], str]) -> None:
    """Refuse two names that have the same key."""
    taken = set()
    for name in names:
        if key(name) in taken:
            raise CmfsepError(
                f"two sources would be named {name}; name them apart, as in --name anna --name ben"
            )
        taken.add(key(name))


def _turn_file(turns: list[Turn], path: Path, mixture: Path) -> bytes:
    text = format_rttm(turns, short_name(mixture)) if path.suffix.lower() == RTTM else format_audacity(turns)
    return text.encode(errors="surrogateescape")  # A talker may be named after a file that is not UTF-8.
