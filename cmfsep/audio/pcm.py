"""Uncompressed samples, as a header describes them. libsndfile reads both, for files and for pipes alike."""

import io
import struct
from typing import NamedTuple, Self

import numpy as np
import soundfile

from cmfsep.audio.recording import Block

LOW_24 = "PCM_24_LOW"  # ALSA's S24_LE has 24 bits low in four bytes. libsndfile has no name for it.
# A sample of each kind takes so many bytes.
WIDTHS = {
    "PCM_S8": 1,
    "PCM_U8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    LOW_24: 4,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}


class Pcm(NamedTuple):
    """subtype, endian: by soundfile's names."""

    rate: int
    channels: int
    subtype: str
    endian: str = "LITTLE"

    @classmethod
    def of(cls, sound: soundfile.SoundFile) -> Self:
        usual = "BIG" if sound.format in ("AIFF", "CAF", "AU") else "LITTLE"
        return cls(
            sound.samplerate, sound.channels, sound.subtype, usual if sound.endian == "FILE" else sound.endian
        )

    @property
    def frame(self) -> int:
        """The bytes of one sample of every channel."""
        return WIDTHS[self.subtype] * self.channels

    @property
    def as_raw(self) -> dict[str, object]:
        """The arguments with which soundfile reads these samples with no header."""
        subtype = "PCM_32" if self.subtype == LOW_24 else self.subtype
        return {
            "format": "RAW",
            "samplerate": self.rate,
            "channels": self.channels,
            "subtype": subtype,
            "endian": self.endian,
        }

    def decode(self, data: bytes) -> Block:
        """Of whole frames."""
        if self.subtype == LOW_24:
            data = (np.frombuffer(data, "<u4") << 8).tobytes()
        return np.asarray(soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True, **self.as_raw)[0])


def with_24_in_32_bits(format_chunk: bytes) -> Pcm | None:
    """If a WAV's format says so in the way that arecord does. The standard way has another code."""
    code, channels, rate, _, frame, bits = struct.unpack_from("<HHIIHH", format_chunk.ljust(16, b"\0"))
    return Pcm(rate, channels, LOW_24) if (code, frame, bits) == (1, 4 * channels, 24) else None
