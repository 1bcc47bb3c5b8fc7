"""WAV output, which turns into RF64 past 4 GiB (EBU Tech 3306).

libsndfile would stamp the time into a float file, and say only "System error" of a full disk.
"""

import os
import struct
from typing import BinaryIO

import numpy as np

from cmfsep.audio.metadata import Metadata, speaker_mask
from cmfsep.audio.riff import EXTENSIBLE, FLOAT, INTEGER, chunk, to_chunks

UNKNOWN_SIZE = 0xFFFF_FFFF  # A header says this where the true size does not fit, or is not yet known.
MAX_RIFF_BYTES = UNKNOWN_SIZE - 1
_GUID_END = bytes.fromhex("0000 1000 8000 00aa00389b71")  # In an extensible format, it follows the code.


def _format_chunk(rate: int, channels: int, bits: int, speakers: tuple[str, ...] = ()) -> bytes:
    """Samples of 32 bits are floats, and narrower ones are integers."""
    code, extension = (FLOAT, b"\0\0") if bits == 32 else (INTEGER, b"")
    if speakers:
        extension = struct.pack("<HHII", 22, bits, speaker_mask(speakers), code) + _GUID_END
        code = EXTENSIBLE
    frame = channels * bits // 8
    return chunk(b"fmt ", struct.pack("<HHIIHH", code, channels, rate, rate * frame, frame, bits) + extension)


def _riff_header(chunks: bytes, data_bytes: int) -> bytes:
    """Everything that comes before the samples."""
    body = b"WAVE" + chunks + struct.pack("<4sI", b"data", min(data_bytes, UNKNOWN_SIZE))
    return struct.pack("<4sI", b"RIFF", min(len(body) + data_bytes + data_bytes % 2, UNKNOWN_SIZE)) + body


def float_header(rate: int, channels: int, samples: int | None = None) -> bytes:
    """The header of a stream of floats. One that counts the samples can later be written over it."""
    data_bytes = UNKNOWN_SIZE if samples is None else 4 * channels * samples
    return _riff_header(_format_chunk(rate, channels, 32), data_bytes)


class WavSink:
    def __init__(self, file: BinaryIO, rate: int, channels: int, bits: int, metadata: Metadata) -> None:
        self.file, self.bits, self.frame = file, bits, channels * bits // 8
        self.start, self.length = file.tell(), 0
        self.format = _format_chunk(rate, channels, bits, metadata.speakers)
        self.metadata = to_chunks(metadata)
        file.write(self._header())

    def _header(self) -> bytes:
        data_bytes = self.length * self.frame
        fact = chunk(b"fact", struct.pack("<I", min(self.length, UNKNOWN_SIZE))) if self.bits == 32 else b""
        chunks = self.format + fact + self.metadata
        header = _riff_header(chunk(b"JUNK", bytes(28)) + chunks, data_bytes)  # JUNK keeps a place for ds64.
        riff_bytes = len(header) - 8 + data_bytes + data_bytes % 2
        if riff_bytes <= MAX_RIFF_BYTES:
            return header
        ds64 = chunk(b"ds64", struct.pack("<QQQI", riff_bytes, data_bytes, self.length, 0))
        return b"RF64\xff\xff\xff\xffWAVE" + ds64 + chunks + b"data\xff\xff\xff\xff"

    def write(self, samples: np.ndarray) -> None:
        """Takes float32, or integers in the high bytes of int32."""
        self.length += len(samples)
        if self.bits == 24:
            samples = samples.ravel().view([("low", "V1"), ("high", "V3")])["high"]
        elif self.bits == 16:
            samples = samples.view("<i2")[..., 1::2]
        self.file.write(np.ascontiguousarray(samples).data)

    def close(self, finish: bool) -> None:
        if finish:
            self.file.write(bytes(self.length * self.frame % 2))  # A chunk is padded to an even size.
            self.file.seek(self.start)
            self.file.write(self._header())
            self.file.seek(0, os.SEEK_END)
