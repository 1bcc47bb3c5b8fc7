"""The audio formats that can be written. Free of NumPy, so that the command line can list them quickly."""

from typing import Literal

AudioFormat = Literal["float", "pcm16", "pcm24", "flac16", "flac24"]


def suffix(format: AudioFormat) -> str:
    return ".flac" if format.startswith("flac") else ".wav"
