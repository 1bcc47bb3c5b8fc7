"""Names of audio formats. Free of NumPy, so that the command line can list them quickly."""

from typing import Literal

AudioFormat = Literal["float", "pcm16", "pcm24", "flac16", "flac"]

BITS: dict[AudioFormat, int] = {"float": 32, "pcm16": 16, "pcm24": 24, "flac16": 16, "flac": 24}

# What counts as audio in a folder. The last rows cannot be read, and are here to be refused by name.
AUDIO_SUFFIXES = frozenset(
    {
        *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".mp3", ".mp2", ".ogg", ".oga", ".opus"),
        *(".aif", ".aiff", ".aifc", ".caf", ".au", ".snd", ".sph", ".nist"),
        *(".m4a", ".m4b", ".aac", ".wma", ".amr", ".ac3", ".ape", ".wv", ".spx", ".gsm", ".voc", ".mka"),
        *(".mp4", ".mov", ".mkv", ".webm", ".3gp"),
    }
)


def suffix(format: AudioFormat) -> str:
    return ".flac" if format.startswith("flac") else ".wav"
