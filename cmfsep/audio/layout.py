"""Where a file says that its audio lies.

libsndfile trims a header's promise to the bytes it finds and ignores what lies beyond, both in silence.
This module only reads the promise, and tells metadata from other bytes; `reading` holds the file to it.
"""

import re
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass

Peek = Callable[[int, int], bytes]  # (offset, count) -> bytes, fewer at the end of the file

MAX_PADDING = 4096  # more zeros than a disk sector's are taken for recorded silence
MAX_CHUNKS = 100_000


@dataclass(frozen=True)
class Layout:
    """Offsets in a file: tags, `start`, header, `audio`, samples, `end`, metadata, `stray`, anything else."""

    kind: str
    start: int
    audio: int
    end: int  # past the end of a file that is cut short
    stray: int | None = None


@dataclass(frozen=True)
class _Chunked:
    """A container that is a row of (tag, size, body) chunks."""

    kind: str
    first: int
    header: struct.Struct
    audio_tag: bytes = b"data"
    align: int = 2
    counts_header: bool = False


_CHUNKED = {
    b"RIFF": _Chunked("WAV", 12, struct.Struct("<4sI")),
    b"RIFX": _Chunked("WAV", 12, struct.Struct(">4sI")),
    b"RF64": _Chunked("WAV", 12, struct.Struct("<4sI")),
    b"riff": _Chunked("W64", 40, struct.Struct("<4s12xQ"), align=8, counts_header=True),
    b"FORM": _Chunked("AIFF", 12, struct.Struct(">4sI"), audio_tag=b"SSND"),
    b"caff": _Chunked("CAF", 8, struct.Struct(">4sQ"), align=1),
}


def find_layout(peek: Peek, size: int) -> Layout | None:
    """None if the file is of no kind that can be checked."""
    start = 0
    while tag := _id3_size(peek(start, 10)):
        start += tag
        padding = peek(start, MAX_PADDING)
        start += len(padding) - len(padding.lstrip(b"\0"))
    stop = _before_tags(peek, size)
    magic = peek(start, 4)
    if magic in _CHUNKED:
        return _chunked(peek, start, stop, size, _CHUNKED[magic])
    if magic == b"fLaC":  # its decoder checks every frame, and the header counts the samples
        return Layout("FLAC", start, start, stop)
    if magic == b"OggS":
        kind, audio, end = "Ogg", start, _ogg_end(peek, start, size)
    elif magic == b".snd":
        offset, count = struct.unpack(">II", peek(start + 4, 8).ljust(8, b"\xff"))
        kind, audio = "AU", start + offset
        end = size if _is_placeholder(count) else audio + count
    elif magic == b"NIST":
        kind, audio, end = "SPHERE", *_sphere_span(peek, start, size)
    elif _mpeg_frame_size(magic):
        kind, audio, end = "MP3", start, start
        while end < stop and (frame := _mpeg_frame_size(peek(end, 4))):
            end += frame
    else:
        return None
    return Layout(kind, start, audio, end, _stray(peek, end, stop))


def _is_placeholder(count: int) -> bool:
    """Whether a size is what a program writes to a pipe, where it cannot go back and put the true one."""
    near = (0x7F00_0000, 0x7FFF_F000, 0x8000_0000, 0xFFFF_FFFF, 1 << 63, 1 << 64)
    return any(abs(count - value) <= 512 for value in near)  # some round it to a whole frame


def _chunked(peek: Peek, start: int, stop: int, size: int, form: _Chunked) -> Layout | None:
    def chunk(at: int) -> tuple[bytes, int, int]:
        """Tag, and where the body starts and ends. The tag is empty where no chunk starts."""
        tag, count = form.header.unpack(peek(at, form.header.size).ljust(form.header.size, b"\0"))
        body = at + form.header.size
        end = max(body, (at if form.counts_header else body) + count)
        return tag if re.fullmatch(rb"[ -~]{4}", tag) else b"", body, end

    def after(end: int) -> int:
        padded = end + (start - end) % form.align
        unpadded = padded > end and chunk(end)[0] and not (chunk(padded)[0] and chunk(padded)[2] <= size)
        return end if unpadded else padded  # some writers leave the padding out

    if form.kind != "CAF" and peek(start + form.first - 4, 4) in (b"AVI ", b"WEBP", b"8SVX", b"16SV"):
        return None
    at, long_count = start + form.first, None
    for _ in range(MAX_CHUNKS):
        if at + form.header.size > size:
            return Layout(form.kind, start, at, at + form.header.size)
        tag, audio, end = chunk(at)
        if tag == form.audio_tag:
            break
        if tag == b"ds64":
            long_count = int.from_bytes(peek(audio + 8, 8), "little")
        at = after(end) if end < size else end
    else:
        return None
    if long_count is not None:
        end = audio + long_count
    elif (end > size and _is_placeholder(end - audio)) or (form.kind == "AIFF" and end == audio):
        end = size
    if form.kind == "AIFF":
        audio += 8 + int.from_bytes(peek(audio, 4))
    elif form.kind == "CAF":
        audio += 4

    at = end
    for _ in range(MAX_CHUNKS):
        if at >= stop:
            break
        at = after(at)
        tag, _, following = chunk(at)
        holds_audio = tag == form.audio_tag or tag in _CHUNKED
        # Samples can spell a tag, but hardly with a size that fits. These three are metadata even if cut.
        if not tag or holds_audio or (following > size and tag not in (b"LIST", b"id3 ", b"ID3 ")):
            break
        at = following
    return Layout(form.kind, start, audio, end, _stray(peek, at, stop))


def _sphere_span(peek: Peek, start: int, size: int) -> tuple[int, int]:
    header = peek(start, 1024)
    fields = dict(re.findall(rb"(\w+) -(?:i|s\d+) (\d{1,18})\s", header))
    length = re.match(rb"NIST_1A\s+(\d{1,9})", header)
    if not length or b"sample_count" not in fields or b"embedded-" in header:  # compressed
        return start, size
    count = int(fields[b"sample_count"]) * int(fields.get(b"channel_count", 1))
    audio = start + int(length[1])
    return audio, audio + count * int(fields.get(b"sample_n_bytes", 2))


_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def _ogg_end(peek: Peek, at: int, size: int) -> int:
    """The end of the first stream's unbroken row of pages (RFC 3533). The decoder skips a bad page."""
    expected = None
    while len(header := peek(at, 27)) == 27:
        magic, flags, serial, number, checksum = struct.unpack("<4sxB8xII4sx", header)
        if magic != b"OggS" or expected not in (None, (serial, number)):
            return at
        length = 27 + header[26] + sum(peek(at + 27, header[26]))
        if at + length > size:
            return at + length
        # Ogg's CRC is zlib's with the bits of each byte mirrored, and no inversion at either end.
        page = header[:22] + bytes(4) + peek(at + 26, length - 26)
        found = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFF_FFFF) ^ 0xFFFF_FFFF
        if found.to_bytes(4).translate(_REVERSED_BITS) != checksum:
            return at
        at, expected = at + length, (serial, number + 1)
        if flags & 4:  # the last page
            return at
    return at + 27


# In kbit/s, by whether it is MPEG-1 and by the layer bits (1 is layer III, 2 is layer II).
_LOW_BITRATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_BITRATES = {
    (True, 1): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (False, 1): _LOW_BITRATES,
    (False, 2): _LOW_BITRATES,
}


def _mpeg_frame_size(header: bytes) -> int:
    """In bytes; 0 if these four are no frame header."""
    word = int.from_bytes(header)
    version, layer, bitrate, rate = word >> 19 & 3, word >> 17 & 3, word >> 12 & 15, word >> 10 & 3
    if word >> 21 != 0x7FF or version == 1 or layer not in (1, 2) or bitrate in (0, 15) or rate == 3:
        return 0
    hertz = (44100, 48000, 32000)[rate] // {3: 1, 2: 2, 0: 4}[version]
    samples = 1152 if version == 3 or layer == 2 else 576
    return samples * 125 * _BITRATES[version == 3, layer][bitrate - 1] // hertz + (word >> 9 & 1)


def _id3_size(header: bytes) -> int:
    """Of the ID3v2 tag that these ten bytes start; 0 if they start none."""
    if not re.fullmatch(rb"ID3[\2-\4]..[\0-\x7f]{4}", header, re.DOTALL):
        return 0
    footer = 10 if header[5] & 0x10 else 0
    return 10 + sum(byte << shift for byte, shift in zip(header[6:], (21, 14, 7, 0), strict=True)) + footer


def _before_tags(peek: Peek, stop: int) -> int:
    """Where the ID3v1, Lyrics3 and APE tags start that taggers append to a file of any kind."""
    if stop >= 128 and peek(stop - 128, 3) == b"TAG":
        stop -= 128
    for _ in range(2):  # these two come in either order
        footer = peek(max(stop - 32, 0), 32)
        if footer.startswith(b"APETAGEX") and len(footer) == 32:
            count, flags = struct.unpack("<12xI4xI8x", footer)
            stop = max(0, stop - count - (32 if flags >> 31 else 0))
        elif lyrics := re.search(rb"(\d{6})LYRICS200\Z", footer):
            stop = max(0, stop - int(lyrics[1]) - 15)
    return stop


def _stray(peek: Peek, at: int, stop: int) -> int | None:
    """Where the bytes after the audio stop being tags or padding, if they do."""
    while at < stop and (tag := _id3_size(peek(at, 10))):
        at += tag
    if stop - at < 4 or (stop - at <= MAX_PADDING and not any(peek(at, stop - at))):
        return None
    return at
