"""The ffmpeg commands that a refusal offers. Each writes a new file and leaves the old one alone."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from cmfsep.files import STDIN, StrPath
from cmfsep.recording import MAX_AMPLITUDE

ZERO_BAD_SAMPLES = ("-af", f"aeval='if(lte(abs(val(ch)),{MAX_AMPLITUDE:g}),val(ch),0)':c=same")
IGNORE_WAV_LENGTH = ("-ignore_length", "1")

_RAW_FORMATS = {
    "PCM_S8": "s8",
    "PCM_U8": "u8",
    "ULAW": "mulaw",
    "ALAW": "alaw",
    "PCM_16": "s16{}",
    "PCM_24": "s24{}",
    "PCM_32": "s32{}",
    "FLOAT": "f32{}",
    "DOUBLE": "f64{}",
}


def command(path: StrPath, reading: Sequence[str] = (), writing: Sequence[str] = ()) -> str:
    """A line for a POSIX shell, with ffmpeg's options for the input and for the output."""
    source = Path(path)
    target = source.with_name(f"{source.stem}-fixed.wav")
    if os.fspath(path) == STDIN or not source.is_file():
        source, target = Path(STDIN), Path("fixed.wav")  # to put in the same pipe
    words = ["ffmpeg", *reading, "-i", _plain(source), *writing, "-c:a", "pcm_f32le", "-rf64", "auto"]
    return shlex.join([*words, _plain(target)])


def read_as_raw(subtype: str, little_endian: bool, rate: int, channels: int, offset: int) -> list[str]:
    """Input options that ignore the header and take all the rest as samples; none for compressed audio."""
    if subtype not in _RAW_FORMATS:
        return []
    format = _RAW_FORMATS[subtype].format("le" if little_endian else "be")
    return ["-f", format, "-ar", str(rate), "-ac", str(channels), "-skip_initial_bytes", str(offset)]


def _plain(path: Path) -> str:
    """ffmpeg takes "-x.wav" for an option and "take:1.wav" for a protocol."""
    name = str(path)
    misread = name != STDIN and not path.is_absolute() and (name.startswith("-") or ":" in name)
    return f"./{name}" if misread else name
