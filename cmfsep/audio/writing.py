"""Audio files, written in blocks: the same samples always give the same bytes, and nothing clips."""

import os
import struct
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import BinaryIO, Self

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from cmfsep.audio.reading import open_audio
from cmfsep.errors import CmfsepError
from cmfsep.files import StrPath
from cmfsep.formats import BITS, AudioFormat
from cmfsep.settings import check_choice

MAX_RIFF_BYTES = 0xFFFF_FFFE


class AudioWriter:
    """A context manager that writes blocks of shape (samples,) or (samples, channels).

    `file` is a path or, for WAV, a seekable binary file, which is left open. `name` is what errors call it.
    """

    def __init__(
        self,
        file: StrPath | BinaryIO,
        rate: int,
        channels: int,
        format: AudioFormat = "float",
        *,
        name: StrPath | None = None,
    ) -> None:
        check_choice("format", format, AudioFormat)
        self._name = str(name or file)
        self._channels = channels
        self._bits = BITS[format]
        self._sink: _Wav | _Flac
        if not format.startswith("flac"):
            self._sink = _Wav(file, rate, channels, self._bits)
        elif isinstance(file, str | os.PathLike):
            self._sink = _Flac(Path(file), rate, channels, self._bits, self._name)
        else:
            raise TypeError("FLAC is written to a path, not to an open file")

    def write(self, block: ArrayLike) -> None:
        samples = np.ascontiguousarray(block, "<f4")
        samples = samples.reshape(len(samples), self._channels)
        peak = max(float(samples.max(initial=0)), -float(samples.min(initial=0)))
        if not np.isfinite(peak):
            raise CmfsepError(f"{self._name}: would hold NaN or infinity; expected audio")
        if self._bits == 32:
            self._sink.write(samples)
            return
        if peak > 1:
            raise CmfsepError(
                f"{self._name}: would clip, as it reaches {20 * np.log10(peak):+.2g} dB of full scale; "
                "write it with --format float, which has no ceiling"
            )
        full = 1 << (self._bits - 1)
        steps = np.minimum(np.rint(samples * full), full - 1)  # +1.0 is one step past the last integer
        self._sink.write(steps.astype("<i4") << (32 - self._bits))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self._sink.close(finish=error is None)
        except OSError:
            if error is None:  # otherwise the first error is the one to report
                raise


class _Wav:
    """WAV that turns into RF64 past 4 GiB (EBU Tech 3306).

    libsndfile would stamp the time into a float file, and say only "System error" of a full disk.
    """

    def __init__(self, file: StrPath | BinaryIO, rate: int, channels: int, bits: int) -> None:
        self.owned = ExitStack()
        if isinstance(file, str | os.PathLike):
            file = self.owned.enter_context(Path(file).open("wb"))  # noqa: SIM115
        self.file, self.rate, self.channels, self.bits = file, rate, channels, bits
        self.length = 0
        self.file.write(self.header())

    def header(self) -> bytes:
        frame = self.channels * self.bits // 8
        data = self.length * frame
        layout = struct.pack("<HIIHH", self.channels, self.rate, self.rate * frame, frame, self.bits)
        if self.bits == 32:
            count = struct.pack("<I", min(self.length, 0xFFFF_FFFF))
            chunks = _chunk(b"fmt ", b"\3\0" + layout + b"\0\0") + _chunk(b"fact", count)
        else:
            chunks = _chunk(b"fmt ", b"\1\0" + layout)
        total = 4 + 36 + len(chunks) + 8 + data + data % 2
        if total > MAX_RIFF_BYTES:
            sizes = _chunk(b"ds64", struct.pack("<QQQI", total, data, self.length, 0))
            return b"RF64\xff\xff\xff\xffWAVE" + sizes + chunks + b"data\xff\xff\xff\xff"
        room = _chunk(b"JUNK", bytes(28))  # keeps the place of ds64
        return (
            struct.pack("<4sI4s", b"RIFF", total, b"WAVE")
            + room
            + chunks
            + struct.pack("<4sI", b"data", data)
        )

    def write(self, samples: np.ndarray) -> None:
        """Takes float32, or integers in the high bytes of int32."""
        self.length += len(samples)
        self.file.write(samples.view(np.uint8).reshape(-1, 4)[:, 4 - self.bits // 8 :].tobytes())

    def close(self, finish: bool) -> None:
        with self.owned:
            if finish:
                self.file.write(bytes(self.length * self.channels * self.bits // 8 % 2))
                self.file.seek(0)
                self.file.write(self.header())
                self.file.seek(0, os.SEEK_END)


def _chunk(tag: bytes, body: bytes) -> bytes:
    return tag + struct.pack("<I", len(body)) + body


class _Flac:
    def __init__(self, path: Path, rate: int, channels: int, bits: int, name: str) -> None:
        self.path, self.length = path, 0
        self.failure = CmfsepError(f"{name}: could not be written whole; check that its disk has room")
        with path.open("wb") as file:
            try:
                self.sound = soundfile.SoundFile(
                    os.dup(file.fileno()), "w", rate, channels, f"PCM_{bits}", format="FLAC"
                )
            except soundfile.LibsndfileError as error:
                raise CmfsepError(
                    f"{name}: FLAC cannot hold {channels} channels at {rate} Hz; use --format pcm{bits}"
                ) from error

    def write(self, samples: np.ndarray) -> None:
        self.length += len(samples)
        try:
            self.sound.write(samples)
        except (soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts a full write
            raise self.failure from error

    def close(self, finish: bool) -> None:
        self.sound.close()
        if not finish:
            return
        # The last frames go out on closing, where libsndfile drops any error. So read them back.
        try:
            with open_audio(self.path) as written:
                whole = written.length == self.length
        except CmfsepError as error:
            raise self.failure from error
        if not whole:
            raise self.failure
