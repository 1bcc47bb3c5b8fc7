"""Uncompressed audio and FLAC, through libsndfile. FFmpeg misreads some of these, and is slow to import."""

import io
from typing import Any

import numpy as np
import soundfile

from cmfsep.audio.faults import Fault, check_promise, damaged, stray_bytes
from cmfsep.audio.headers import Layout
from cmfsep.audio.pcm import WIDTHS, Pcm, with_24_in_32_bits
from cmfsep.audio.recording import Block, block_length
from cmfsep.audio.shared_file import SharedFile, View
from cmfsep.audio.timeline import Timeline

_BUFFER = 1 << 16
# Of these it adds a block, or gives nothing. It also guesses the length of MP3 and reorders ALAC's channels.
_MISREAD = (("WAV", "GSM610"), ("FLAC", "PCM_32"))
_WIDTHS = {"PCM_16": 2, "PCM_24": 3, "FLOAT": 4}
_PROBE = 4096  # samples on each side of a stale header's end
_NOISY = 0.1  # a mean step between samples that text and random bytes pass, and few recordings do


class Unsupported(Exception):
    """The file is one for FFmpeg."""


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or soundfile would seek after each read, which fails on FLAC of unknown length."""
        return False


def whole_view(file: SharedFile, layout: Layout) -> View:
    """The file without its tags, and with no length in its header at which a decoder would stop short."""
    start = layout.start
    if layout.kind == "FLAC":  # its length is the low 36 of these bits, and 0 stands for unknown
        high = int.from_bytes(file.peek(start + 21, 1)) & 0xF0
        return View(file, start, layout.end, (21, bytes([high, 0, 0, 0, 0])))
    if layout.declared is not None and file.peek(start, 4) == b"RIFF":
        size = min(layout.end - layout.audio, 0xFFFF_FFFF).to_bytes(4, "little")
        return View(file, start, layout.end, (layout.audio - 4 - start, size))
    knows_its_end = layout.kind in ("WAV", "AIFF", "CAF")  # and may need a chunk that comes after
    renamed = b"RF64" if file.peek(start, 4) == b"BW64" else b""  # the same, under a name that it knows
    return View(file, start, file.size if knows_its_end else layout.end, (0, renamed))


def flac_length(file: SharedFile, layout: Layout) -> int:
    """The samples that a FLAC header promises; 0 if it does not know."""
    at, last = layout.start + 4, False
    while not last and len(header := file.peek(at, 4)) == 4:
        at, last = at + 4 + int.from_bytes(header[1:]), header[0] >= 0x80
    if file.peek(at + 4, 1) > b"\0":  # the first frame's number: trimmed by copying, under the old header
        return 0
    return int.from_bytes(file.peek(layout.start + 21, 5)) % (1 << 36)


def _as_arecord_wrote(file: SharedFile, layout: Layout) -> Pcm | None:
    """Other programs have the same header for 24 bits that lie high in four bytes, so the samples decide."""
    formats = (
        file.peek(start, 16) for tag, start, _ in layout.chunks if tag == b"fmt " and layout.kind == "WAV"
    )
    if not (pcm := with_24_in_32_bits(next(formats, b""))):
        return None
    starts = np.linspace(layout.audio, layout.end, 16, endpoint=False).astype(int)
    probes = (
        file.peek(at - (at - layout.audio) % 4, min(_BUFFER, layout.end - at) // 4 * 4)
        for at in starts.tolist()
    )
    lowest, _, _, highest = np.frombuffer(b"".join(probes), np.uint8).reshape(-1, 4).T
    return pcm if lowest.any() and np.isin(highest, (0, 255)).all() else None


class SndfileDecoder:
    def __init__(self, file: SharedFile, layout: Layout) -> None:
        self.notes: list[str] = []
        self.timeline = Timeline()
        self._file, self._layout, self._done = file, layout, 0
        self._width = 0  # in bytes, of samples that are so plain that NumPy reads them
        self._low_24 = _as_arecord_wrote(file, layout)
        if self._low_24:
            self._open(View(file, layout.audio, layout.end), layout.audio, **self._low_24.as_raw)
            self.rate, self.channels, self._promised = (
                self._low_24.rate,
                self._low_24.channels,
                self._sound.frames,
            )
            self._reader.seek(0)
            return
        try:
            self._open(whole_view(file, layout), layout.start)
        except soundfile.LibsndfileError as error:
            raise Unsupported(error.error_string) from error
        sound = self._sound
        self.rate, self.channels = sound.samplerate, sound.channels
        if sound.subtype.startswith(("MPEG", "ALAC")) or (layout.kind, sound.subtype) in _MISREAD:
            self.close()
            raise Unsupported(sound.subtype)
        self._promised = flac_length(file, layout) if layout.kind == "FLAC" else sound.frames
        if layout.declared is not None and sound.subtype in WIDTHS:
            self._read_past_header(layout.declared)
        elif layout.kind == "WAV" and sound.endian == "FILE" and sound.subtype in _WIDTHS:
            self._width = _WIDTHS[sound.subtype]
            self._reader.seek(layout.audio - layout.start)

    def _open(self, view: View, offset: int, **raw: Any) -> None:
        self._view, self._offset, self._reader = view, offset, io.BufferedReader(view, _BUFFER)
        try:
            self._sound = _Forward(self._reader, **raw)
        finally:
            view.check()

    def _read_past_header(self, declared: int) -> None:
        """As bare samples, of which there may be more than the header has room to count."""
        layout, sound = self._layout, self._sound
        raw = Pcm.of(sound).as_raw
        sound.close()
        with soundfile.SoundFile(View(self._file, layout.audio, declared), **raw) as counted:
            edge = counted.frames
        self._open(View(self._file, layout.audio, layout.end), layout.audio, **raw)
        self._promised = self._sound.frames
        if edge > 1:  # a program may also have appended something else to a finished file
            before, after = self._roughness(edge - _PROBE, edge), self._roughness(edge - 1, edge + _PROBE)
            if not after <= max(_NOISY, 2 * before):
                self.close()
                cause = f"what follows its first {declared:,} bytes looks like neither audio nor metadata"
                raise Fault(cause, "keep the audio before it", end=declared)
            self._sound.seek(0)

    def _roughness(self, start: int, stop: int) -> float:
        samples = self._sound.read(stop - self._sound.seek(max(start, 0)), always_2d=True)
        with np.errstate(all="ignore"):
            return float(np.abs(np.diff(samples, axis=0)).mean()) if len(samples) > 1 else 0.0

    def read(self) -> Block | None:
        try:
            block: Block = self._take(block_length(self.channels))
        except soundfile.LibsndfileError as error:
            raise damaged(error.error_string.removeprefix("Error : ").rstrip(".")) from error
        finally:
            self._view.check()
        self._done += len(block)
        if len(block):
            return block
        check_promise(self._done, self._promised)
        position = self._offset + self._reader.tell()
        if self._layout.end - position >= 8 * self.channels:  # more than part of one sample
            raise stray_bytes(position)
        return None

    def _take(self, length: int) -> Block:
        """libsndfile would call back into Python for every 8 kB, which takes several times as long."""
        if pcm := self._low_24:
            return pcm.decode(self._reader.read(min(length, self._promised - self._done) * pcm.frame))
        if not self._width:
            return np.asarray(self._sound.read(length, "float32", always_2d=True))
        count = min(length, self._promised - self._done) * self.channels
        data = b"\0\0" + self._reader.read(count * self._width)
        count = (len(data) - 2) // self._width // self.channels * self.channels
        # Each sample with the bytes before it, as one of 32 bits
        wide = np.ndarray(count, "<i4", data, self._width - 2, (self._width,))
        samples = (
            wide.view("<f4").copy() if self._width == 4 else (wide >> 32 - 8 * self._width).astype(np.float32)
        )
        if self._width < 4:
            samples *= 2.0 ** (1 - 8 * self._width)
        return samples.reshape(-1, self.channels)

    def close(self) -> None:
        self._sound.close()
