"""Names of audio formats. Free of NumPy, so that the command line can list them quickly."""

from pathlib import PurePath
from typing import Literal

from cmfsep.system.paths import StrPath

AudioFormat = Literal["float", "pcm16", "pcm24", "flac16", "flac", "mp3", "m4a", "opus"]

LOSSY: tuple[AudioFormat, ...] = ("mp3", "m4a", "opus")
INTEGER_BITS: dict[AudioFormat, int] = {"pcm16": 16, "pcm24": 24, "flac16": 16, "flac": 24}
OPUS_RATES = (8000, 12000, 16000, 24000, 48000)  # In Hz, the only ones that Opus encodes (RFC 6716).

# What counts as audio in a folder.
AUDIO_SUFFIXES = frozenset(
    {
        *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".mp3", ".mp2", ".ogg", ".oga", ".opus"),
        *(".aif", ".aiff", ".aifc", ".caf", ".au", ".snd", ".sph", ".nist"),
        *(".m4a", ".m4b", ".aac", ".wma", ".amr", ".awb", ".ac3", ".eac3", ".dts", ".spx", ".gsm", ".voc"),
        *(".ape", ".wv", ".tta", ".mka", ".weba", ".3ga", ".dss"),
        *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".3gp", ".3g2", ".avi", ".wmv", ".asf", ".flv", ".ogv"),
        *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".mxf"),
    }
)


def suffix(format: AudioFormat) -> str:
    if format in LOSSY:
        return f".{format}"
    return ".flac" if format.startswith("flac") else ".wav"


def format_of(path: StrPath) -> AudioFormat | None:
    """The format that a name's suffix asks for, if it is one that can be written."""
    formats: tuple[AudioFormat, ...] = ("float", "flac", *LOSSY)
    return {suffix(format): format for format in formats}.get(PurePath(path).suffix.lower())
