"""Uncompressed samples, as the header of a file or of a pipe describes them."""

import io
import struct
from typing import NamedTuple, Self

import numpy as np
import soundfile

from cmfsep.audio.recording import Block
from cmfsep.audio.riff import INTEGER

LOW_24 = "PCM_24_LOW"  # ALSA's S24_LE has 24 bits low in four bytes. libsndfile has no name for it.
# A sample of each subtype takes so many bytes.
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

# NumPy decodes these. libsndfile would call back into Python for every 8 kB, and take several times as long.
_PLAIN = ("PCM_16", "PCM_24", LOW_24, "FLOAT")


class Pcm(NamedTuple):
    """How samples are stored. `subtype` and `endian` take soundfile's names."""

    rate: int
    channels: int
    subtype: str
    endian: str = "LITTLE"

    @classmethod
    def of(cls, sound: soundfile.SoundFile) -> Self:
        endian = sound.endian
        if endian == "FILE":
            endian = "BIG" if sound.format in ("AIFF", "CAF", "AU") else "LITTLE"
        return cls(sound.samplerate, sound.channels, sound.subtype, endian)

    def __str__(self) -> str:
        return f"{self.channels}-channel {self.endian.lower()}-endian {self.subtype} at {self.rate} Hz"

    @property
    def is_plain(self) -> bool:
        return self.subtype in _PLAIN and self.endian == "LITTLE"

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
        """The samples of these bytes, less any part of a frame at their end."""
        count = len(data) // self.frame * self.channels
        if not self.is_plain:
            samples, _ = soundfile.read(io.BytesIO(data), dtype="float32", **self.as_raw)
        elif self.subtype == "FLOAT":
            samples = np.frombuffer(data, "<f4", count).copy()
        elif self.subtype == "PCM_16":
            samples = _scaled(np.frombuffer(data, "<i2", count), 16)
        elif self.subtype == LOW_24:
            samples = _scaled(np.frombuffer(data, "<i4", count) << 8, 32)
        else:
            # Read each three bytes together with the byte before them, and shift that one out.
            samples = _scaled(np.ndarray(count, "<i4", b"\0" + data, strides=(3,)) >> 8, 24)
        return np.asarray(samples).reshape(-1, self.channels)


def _scaled(integers: np.ndarray, bits: int) -> Block:
    """Signed integers of so many bits, as floats whose full scale is 1."""
    return np.asarray(np.multiply(integers, 2.0 ** (1 - bits), dtype=np.float32))


def with_24_in_32_bits(format_chunk: bytes) -> Pcm | None:
    """The samples of a WAV whose format has 24 bits in four bytes, as arecord writes it, or else None."""
    code, channels, rate, _, frame, bits = struct.unpack_from("<HHIIHH", format_chunk.ljust(16, b"\0"))
    if code == INTEGER and bits == 24 and frame == 4 * channels:
        return Pcm(rate, channels, LOW_24)
    return None
