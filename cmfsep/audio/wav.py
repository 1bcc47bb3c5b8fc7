"""WAV output, which turns into RF64 past 4 GiB (EBU Tech 3306).

libsndfile would stamp the time into a float file, and say only "System error" of a full disk.
"""

import os
import struct
from typing import BinaryIO

import numpy as np

from cmfsep.audio.metadata import Metadata, speaker_mask
from cmfsep.audio.riff import EXTENSIBLE, chunk, to_chunks

MAX_RIFF_BYTES = 0xFFFF_FFFE
_INTEGER = 1
_FLOAT = 3
_GUID_END = bytes.fromhex("0000 1000 8000 00aa00389b71")


class WavSink:
    def __init__(self, file: BinaryIO, rate: int, channels: int, bits: int, metadata: Metadata) -> None:
        self.file, self.bits, self.frame = file, bits, channels * bits // 8
        self.start, self.length = file.tell(), 0
        code = _FLOAT if bits == 32 else _INTEGER
        shape = struct.pack("<HIIHH", channels, rate, rate * self.frame, self.frame, bits)
        if metadata.speakers:
            more = struct.pack("<HHII", 22, bits, speaker_mask(metadata.speakers), code) + _GUID_END
            code = EXTENSIBLE
        else:
            more = b"\0\0" if code == _FLOAT else b""
        self.format = chunk(b"fmt ", struct.pack("<H", code) + shape + more)
        self.metadata = to_chunks(metadata)
        file.write(self._header())

    def _header(self) -> bytes:
        data = self.length * self.frame
        count = chunk(b"fact", struct.pack("<I", min(self.length, 0xFFFF_FFFF))) if self.bits == 32 else b""
        chunks = self.format + count
        total = 4 + 36 + len(chunks) + 8 + data + data % 2 + len(self.metadata)
        if total > MAX_RIFF_BYTES:
            sizes = chunk(b"ds64", struct.pack("<QQQI", total, data, self.length, 0))
            return b"RF64\xff\xff\xff\xffWAVE" + sizes + chunks + self.metadata + b"data\xff\xff\xff\xff"
        room = chunk(b"JUNK", bytes(28))  # keeps the place of ds64
        start = struct.pack("<4sI4s", b"RIFF", total, b"WAVE")
        return start + room + chunks + self.metadata + struct.pack("<4sI", b"data", data)

    def write(self, samples: np.ndarray) -> None:
        """Takes float32, or integers in the high bytes of int32."""
        self.length += len(samples)
        if self.bits == 24:
            samples = samples.ravel().view("V1, V3")["f1"]
        self.file.write(
            np.ascontiguousarray(samples.view("<i2")[..., 1::2] if self.bits == 16 else samples).data
        )

    def close(self, finish: bool) -> None:
        if finish:
            self.file.write(bytes(self.length * self.frame % 2))
            self.file.seek(self.start)
            self.file.write(self._header())
            self.file.seek(0, os.SEEK_END)
