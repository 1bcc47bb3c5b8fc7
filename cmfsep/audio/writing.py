"""Audio files, written in blocks: the same samples always give the same bytes, and nothing clips."""

import io
import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, BinaryIO, Self

import numpy as np
from numpy.typing import ArrayLike

from cmfsep.arguments import check_choice, check_type
from cmfsep.audio.formats import INTEGER_BITS, LOSSY, AudioFormat, suffix
from cmfsep.audio.metadata import NO_METADATA, Metadata
from cmfsep.audio.recording import as_samples, check_shape
from cmfsep.audio.wav import WavSink
from cmfsep.errors import CmfsepError
from cmfsep.system.paths import StrPath, check_path

if TYPE_CHECKING:
    from cmfsep.audio.encoding import EncodedSink, PictureTrack

INTEGER_CEILING = 1 + 1e-5  # A recording at full scale gives stems that pass it by a rounding error.
LOSSY_CEILING = 2.0  # These codecs hold samples past full scale, and a loud MP3 decodes to some.

_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_RATES = {"mp3": _MP3_RATES, "m4a": (7350, *_MP3_RATES, 64000, 88200, 96000)}
_MOST_CHANNELS = {"flac16": 8, "flac": 8, "mp3": 2, "m4a": 8}


def check_writable(name: StrPath, rate: int, channels: int, format: AudioFormat) -> None:
    """Refuse audio that a format cannot hold. No file is touched, so call it before any work."""
    check_choice("format", format, AudioFormat)
    check_shape(str(name), rate, channels)
    kind = suffix(format)[1:].upper()
    fix = f"use --format pcm{INTEGER_BITS[format]}" if kind == "FLAC" else "use --format float"
    if (most := _MOST_CHANNELS.get(format)) and channels > most:
        raise CmfsepError(f"{name}: {kind} cannot hold {channels} channels, only up to {most}; {fix}")
    if format in _RATES and rate not in _RATES[format]:
        rates = ", ".join(map(str, _RATES[format]))
        raise CmfsepError(f"{name}: {kind} cannot hold audio at {rate} Hz, only at {rates}; {fix} or opus")
    # A FLAC frame's header has 16 bits for the rate, in Hz or in tens of Hz.
    if kind == "FLAC" and rate > 65535 and (rate % 10 != 0 or rate > 655_350):
        raise CmfsepError(f"{name}: FLAC cannot hold audio at {rate} Hz; {fix}")


class AudioWriter:
    """A context manager that writes blocks of shape (samples,) or (samples, channels).

    `file` is a path, or a seekable binary file, which is left open. `name` is what errors call it.
    `metadata` is an opened file's; as much of it is written as the format has a place for.
    `picture` makes the file a video, with that picture copied beside the sound.
    """

    _sink: "WavSink | EncodedSink"

    def __init__(
        self,
        file: StrPath | BinaryIO,
        rate: int,
        channels: int,
        format: AudioFormat = "float",
        *,
        name: StrPath | None = None,
        metadata: Metadata = NO_METADATA,
        picture: "PictureTrack | None" = None,
    ) -> None:
        _check_file(file)
        if name is not None:
            check_path("name", name)
        check_type("metadata", metadata, Metadata, "the metadata of an opened file")
        self._name = str(name or file)
        check_writable(self._name, rate, channels, format)
        rate, channels = int(rate), int(channels)
        if len(metadata.speakers) != channels:
            metadata = replace(metadata, speakers=())
        self._channels, self._format, self._closed = channels, format, False
        with ExitStack() as stack:
            if isinstance(file, str | os.PathLike):
                file = stack.enter_context(Path(file).open("wb"))
            if suffix(format) == ".wav" and not picture:
                self._sink = WavSink(file, rate, channels, INTEGER_BITS.get(format, 32), metadata)
            else:
                from cmfsep.audio.encoding import EncodedSink

                self._sink = EncodedSink(file, rate, channels, format, metadata, picture)
            self._owned = stack.pop_all()

    def write(self, block: ArrayLike) -> None:
        if self._closed:
            raise CmfsepError(f"{self._name}: is closed; write inside the with block")
        given = as_samples(block, f"a block for {self._name}")
        if given.shape[1] != self._channels:
            raise CmfsepError(
                f"{self._name}: has {self._channels} channels, and a block has {given.shape[1]}"
            )
        with np.errstate(over="ignore"):
            samples = np.ascontiguousarray(given, "<f4")
        peak = max(float(samples.max(initial=0)), -float(samples.min(initial=0)))
        if not np.isfinite(peak):
            raise CmfsepError(f"{self._name}: would hold NaN or infinity; expected audio")
        ceiling = LOSSY_CEILING if self._format in LOSSY else INTEGER_CEILING
        if self._format != "float" and peak > ceiling:
            raise CmfsepError(
                f"{self._name}: would clip, as it reaches {20 * np.log10(peak):+.2g} dB of full scale; "
                "write it with --format float, which has no ceiling"
            )
        if bits := INTEGER_BITS.get(self._format):
            full = 1 << (bits - 1)
            steps = np.rint(samples * full).clip(-full, full - 1)  # +1.0 is one past the last integer.
            self._sink.write(steps.astype("<i4") << (32 - bits))
        else:
            self._sink.write(samples)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        finish = error is None and not self._closed
        self._closed = True
        try:
            with self._owned:
                self._sink.close(finish)
        except OSError:
            if error is None:  # Otherwise the first error is the one to report.
                raise


def _check_file(file: object) -> None:
    if not hasattr(file, "write"):
        check_path("file", file)
        return
    is_open_binary = not isinstance(file, io.TextIOBase) and not getattr(file, "closed", False)
    abilities = (hasattr(file, able) and getattr(file, able)() for able in ("writable", "seekable"))
    if not (is_open_binary and all(abilities)):
        raise CmfsepError(
            f"file is {file!r}; expected a path, or an open binary file that can write and seek"
        )
