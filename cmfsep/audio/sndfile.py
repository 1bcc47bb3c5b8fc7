"""Uncompressed audio and FLAC, through libsndfile. FFmpeg misreads some of these, and is slow to import."""

import io
from functools import partial
from typing import Any

import numpy as np
import soundfile

from cmfsep.audio.faults import Fault, check_promise, damaged, stray_bytes
from cmfsep.audio.headers import Layout
from cmfsep.audio.pcm import WIDTHS, Pcm, with_24_in_32_bits
from cmfsep.audio.recording import Block, block_length
from cmfsep.audio.shared_file import SharedFile, View, shielded

_BUFFER_BYTES = 1 << 16
# libsndfile adds a block to the first of these, and reads nothing of the second.
_MISREAD = (("WAV", "GSM610"), ("FLAC", "PCM_32"))
_FLAC_LENGTH_AT = 21  # The low 36 bits of the five bytes at this offset count the samples (RFC 9639).
_PROBE_SAMPLES = 4096  # So many are compared on each side of the place where a stale header ends the audio.
_NOISE_STEP = 0.1  # The mean step between samples is larger in text and random bytes, and in few recordings.


class Unsupported(Exception):
    """libsndfile cannot read this file correctly, so FFmpeg must."""


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Otherwise soundfile would seek after each read, which fails on FLAC of unknown length."""
        return False


def whole_view(file: SharedFile, layout: Layout) -> View:
    """The file without its tags, and with no length in its header at which a decoder would stop short."""
    start, magic = layout.start, file.peek(layout.start, 4)
    if layout.kind == "FLAC":  # A length of 0 stands for unknown.
        high_bits = int.from_bytes(file.peek(start + _FLAC_LENGTH_AT, 1)) & 0xF0
        return View(file, start, layout.end, patch=(_FLAC_LENGTH_AT, bytes([high_bits, 0, 0, 0, 0])))
    if layout.declared is not None and magic == b"RIFF":
        size = min(layout.end - layout.audio, 0xFFFF_FFFF).to_bytes(4, "little")
        return View(file, start, layout.end, patch=(layout.audio - 4 - start, size))
    if magic == b"BW64":  # It is RF64 under another name, which libsndfile does not know.
        return View(file, start, file.size, patch=(0, b"RF64"))
    if layout.kind in ("WAV", "AIFF", "CAF"):  # The decoder may need a chunk that follows the audio.
        return View(file, start, file.size)
    return View(file, start, layout.end)


def flac_length(file: SharedFile, layout: Layout) -> int:
    """The samples that a FLAC header promises, or 0 if it does not know."""
    at, is_last = layout.start + 4, False
    while not is_last and len(block_header := file.peek(at, 4)) == 4:
        is_last = block_header[0] >= 0x80
        at += 4 + int.from_bytes(block_header[1:])
    # If the first frame's number is not 0, the start was trimmed by copying, and the header is the old one.
    if file.peek(at + 4, 1) > b"\0":
        return 0
    return int.from_bytes(file.peek(layout.start + _FLAC_LENGTH_AT, 5)) % (1 << 36)


def _as_arecord_wrote(file: SharedFile, layout: Layout) -> Pcm | None:
    """The samples of a WAV whose 24 bits lie low in four bytes, or else None.

    Other programs write the same header for bits that lie high, so probes of the samples decide.
    """
    format_chunk = next((file.peek(body, 16) for tag, body, _ in layout.chunks if tag == b"fmt "), b"")
    pcm = with_24_in_32_bits(format_chunk)
    if layout.kind != "WAV" or not pcm:
        return None
    probes = b""
    for at in np.linspace(layout.audio, layout.end, 16, endpoint=False).astype(int).tolist():
        sample_start = at - (at - layout.audio) % 4
        probes += file.peek(sample_start, min(_BUFFER_BYTES, layout.end - at) // 4 * 4)
    lowest, _, _, highest = np.frombuffer(probes, np.uint8).reshape(-1, 4).T
    highest_is_only_a_sign = np.isin(highest, (0, 255)).all()
    return pcm if lowest.any() and highest_is_only_a_sign else None


class SndfileDecoder:
    """One pass over a file. Opening and reading raise a Fault if the file is not whole."""

    def __init__(self, file: SharedFile, layout: Layout) -> None:
        self._file, self._layout, self._done = file, layout, 0
        self._plain = _as_arecord_wrote(file, layout)  # If it is set, NumPy decodes the samples.
        if self._plain:
            self._open_raw(self._plain)
        else:
            self._open_by_header()
        self.rate: int = self._sound.samplerate
        self.channels: int = self._sound.channels
        self._promised = flac_length(file, layout) if layout.kind == "FLAC" else self._sound.frames
        if self._plain:
            self._reader.seek(layout.audio - self._view.start)

    def read(self) -> Block | None:
        """The next samples, or None at the end."""
        length = block_length(self.channels)
        try:
            if pcm := self._plain:
                block = pcm.decode(self._reader.read(min(length, self._promised - self._done) * pcm.frame))
            else:
                block = shielded(partial(self._sound.read, length, "float32", always_2d=True))
        except soundfile.LibsndfileError as error:
            raise damaged(error.error_string.removeprefix("Error : ").rstrip(".")) from error
        finally:
            self._view.check()
        self._done += len(block)
        if len(block):
            return block
        check_promise(self._done, self._promised)
        position = self._view.start + self._reader.tell()
        if self._layout.end - position >= WIDTHS["DOUBLE"] * self.channels:  # Less may be part of a frame.
            raise stray_bytes(position)
        return None

    def skip_integers(self) -> int:
        """Pass over all samples if they are plain integers, which cannot be invalid. Returns how many."""
        if not self._plain or self._plain.subtype == "FLOAT":
            return 0
        self._done = min(self._promised, (self._layout.end - self._layout.audio) // self._plain.frame)
        self._reader.seek(self._done * self._plain.frame, io.SEEK_CUR)
        return self._done

    def close(self) -> None:
        self._sound.close()

    def _open(self, view: View, **raw: Any) -> None:
        self._view, self._reader = view, io.BufferedReader(view, _BUFFER_BYTES)
        try:
            self._sound = _Forward(self._reader, **raw)
        finally:
            view.check()

    def _open_raw(self, pcm: Pcm) -> None:
        self._open(View(self._file, self._layout.audio, self._layout.end), **pcm.as_raw)

    def _open_by_header(self) -> None:
        layout = self._layout
        try:
            self._open(whole_view(self._file, layout))
        except soundfile.LibsndfileError as error:
            raise Unsupported(error.error_string) from error
        pcm = Pcm.of(self._sound)
        # libsndfile guesses the length of MPEG audio, and reorders ALAC's channels.
        if pcm.subtype.startswith(("MPEG", "ALAC")) or (layout.kind, pcm.subtype) in _MISREAD:
            self.close()
            raise Unsupported(pcm.subtype)
        if layout.declared is not None and pcm.subtype in WIDTHS:
            # Read them as raw samples, since there may be more than the header has room to count.
            self.close()
            self._open_raw(pcm)
            self._check_audio_goes_on(layout.declared, pcm)
        elif layout.kind == "WAV" and pcm.is_plain:
            self._plain = pcm

    def _check_audio_goes_on(self, declared: int, pcm: Pcm) -> None:
        """What lies past the header's end may also be other data that a program appended to a whole file."""
        edge = (declared - self._layout.audio) // pcm.frame
        if edge <= 1:
            return
        before = self._mean_step(edge - _PROBE_SAMPLES, edge)
        after = self._mean_step(edge - 1, edge + _PROBE_SAMPLES)
        is_audio = after <= max(_NOISE_STEP, 2 * before)  # NaN fails this too.
        if not is_audio:
            self.close()
            cause = f"what follows its first {declared:,} bytes looks like neither audio nor metadata"
            raise Fault(cause, "keep the audio before it", end=declared)
        self._sound.seek(0)

    def _mean_step(self, start: int, stop: int) -> float:
        start = self._sound.seek(max(start, 0))
        samples = self._sound.read(stop - start, always_2d=True)
        with np.errstate(all="ignore"):
            return float(np.abs(np.diff(samples, axis=0)).mean()) if len(samples) > 1 else 0.0
