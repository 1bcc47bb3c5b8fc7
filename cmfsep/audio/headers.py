"""Where a file says that its audio lies.

libsndfile trims a header's promise to the bytes it finds and ignores what lies beyond, and FFmpeg drops half
a frame of MP3 or a page of Ogg, all in silence. This module finds only what they would not tell.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

from cmfsep.audio.shared_file import SharedFile

Peek = Callable[[int, int], bytes]  # Takes an offset and a count, as `SharedFile.peek` does.
Span = tuple[int, int]  # The offsets of a start and an end.
ChunkSpan = tuple[bytes, int, int]  # A chunk's tag, and the offsets at which its body starts and ends.

MAX_PADDING_BYTES = 4096  # More zeros than fill a disk sector are taken for recorded silence.
MAX_CHUNKS = 100_000  # This ends the walk through a damaged file.
_TAIL_BYTES = 1 << 20  # So much of the end of an unfinished WAV is searched for metadata.


@dataclass(frozen=True)
class Layout:
    """Offsets in a file, which holds: tags, `start`, header, `audio`, samples, `end`, metadata, `stray`."""

    kind: str  # It is empty for a format that this module does not know, which is left to FFmpeg.
    start: int
    audio: int
    end: int  # In a file that is cut short, it lies past the last byte.
    stray: int | None = None  # Bytes that are neither audio nor metadata start here.
    declared: int | None = None  # A header that was never finished says that the samples end here.
    parts: tuple[Span, ...] = ()  # These are the streams that an MP3 or Ogg file holds, one after another.
    chunks: tuple[ChunkSpan, ...] = ()  # The audio's own chunk is not among them.

    @property
    def has_stale_size(self) -> bool:
        """Whether the header counts some of the samples but not all, as after a recorder's crash."""
        return self.declared is not None and self.declared != self.audio


@dataclass(frozen=True)
class _Chunked:
    """A container that is a row of (tag, size, body) chunks."""

    kind: str
    first: int
    header: struct.Struct
    audio_tag: bytes = b"data"
    align: int = 2
    counts_header: bool = False  # Whether a chunk's size includes its own header.


_CHUNKED = {
    rb"(RIFF|RF64|BW64)....WAVE": _Chunked("WAV", 12, struct.Struct("<4sI")),
    rb"RIFX....WAVE": _Chunked("WAV", 12, struct.Struct(">4sI")),
    rb"riff\x2e\x91\xcf\x11": _Chunked("W64", 40, struct.Struct("<4s12xQ"), align=8, counts_header=True),
    rb"FORM....AIF[FC]": _Chunked("AIFF", 12, struct.Struct(">4sI"), audio_tag=b"SSND"),
    rb"caff\0\x01\0\0": _Chunked("CAF", 8, struct.Struct(">4sQ"), align=1),
}
# The first bytes of those formats in which a decoder would stop after the first of several joined files.
_OPENINGS = (
    *_CHUNKED,
    *(rb"\.snd\0\0", rb"NIST_1A\n", rb"fLaC[\0\x80]\0\0\x22", rb"TTA1\x01\0", rb"#!AMR(-WB)?\n"),
    *(rb"\0\0\0.ftyp", rb"FLV\x01.\0\0\0\x09", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),  # MP4, FLV, WMA
)
# The chunks of metadata that usually follow the samples.
TRAILERS = (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"bext", b"iXML")
AU_ORDERS = {b".snd": ">", b"dns.": "<"}  # PipeWire writes Sun AU in the machine's own byte order.


def find_layout(file: SharedFile, start: int = 0, size: int | None = None) -> Layout:
    """The layout of a file, or of the part of it between the offsets `start` and `size`."""
    peek, size = file.peek, size or file.size
    while tag := _id3_size(peek(start, 10)):
        start += tag
        padding = peek(start, MAX_PADDING_BYTES)
        start += len(padding) - len(padding.lstrip(b"\0"))
    stop, head = _before_tags(peek, size), peek(start, 12)
    for opening, form in _CHUNKED.items():
        if re.match(opening, head, re.DOTALL):
            return _unfinished(peek, _chunked(peek, start, stop, size, form), stop)
    if head.startswith(b"fLaC"):  # Its decoder checks every frame, and its header counts the samples.
        return Layout("FLAC", start, start, stop)
    if head[:4] in AU_ORDERS:
        return _unfinished(peek, _sun_au(peek, start, stop), stop)
    if head.startswith(b"NIST"):
        audio, end = _sphere_span(peek, start, size)
        return _unfinished(peek, Layout("SPHERE", start, audio, end, _stray(peek, end, stop)), stop)
    if head.startswith(b"OggS"):
        kind, parts = "Ogg", _ogg_parts(peek, start, stop)
    elif _mpeg_frame_size(head[:4]):
        kind, parts = "MP3", _mpeg_parts(peek, start, stop)
    else:
        return Layout("", 0, 0, size)
    end = parts[-1][1]
    return Layout(kind, start, start, end, _stray(peek, end, stop), parts=tuple(parts))


def joined_files(file: SharedFile, start: int) -> list[Span]:
    """The files that were joined to make this one, or itself alone. This reads all of it."""
    starts = [start]
    for opening in _OPENINGS:
        if re.match(opening, file.peek(start, 16), re.DOTALL):
            starts += file.find(opening, start + 1)
    return list(pairwise([*starts, file.size]))


def _is_placeholder(count: int) -> bool:
    """Whether a size is what a program writes to a pipe, where it cannot go back and put the true one."""
    placeholders = (0x7F00_0000, 0x7FFF_F000, 0x8000_0000, 0xFFFF_FFFF, 1 << 63, 1 << 64)
    return any(abs(count - value) <= 512 for value in placeholders)  # Some round it to a whole frame.


def _chunked(peek: Peek, start: int, stop: int, size: int, form: _Chunked) -> Layout:
    """`stop` is where any appended tags start, and `size` is where the file ends."""

    def chunk_at(at: int) -> ChunkSpan:
        """The tag is empty if no chunk starts there."""
        tag, count = form.header.unpack(peek(at, form.header.size).ljust(form.header.size, b"\0"))
        body = at + form.header.size
        end = at + count if form.counts_header else body + count
        is_printable = re.fullmatch(rb"[ -~]{4}", tag)
        return tag if is_printable else b"", body, max(body, end)

    def skip_padding(end: int) -> int:
        """Where the next chunk starts. Some writers leave out the padding that should align it."""
        padded = end + (start - end) % form.align
        tag, _, next_end = chunk_at(padded)
        if tag and next_end <= size:
            return padded
        unpadded_tag, _, _ = chunk_at(end)
        return end if unpadded_tag else padded

    # Walk through the chunks before the audio.
    at, rf64_size = start + form.first, 0
    chunks: list[ChunkSpan] = []
    while True:
        tag, body, end = chunk_at(at)
        if body > size or len(chunks) > MAX_CHUNKS:
            return Layout(form.kind, start, body, max(body, size + 1))  # It is cut short before its audio.
        if tag == form.audio_tag:
            break
        if tag == b"ds64":
            rf64_size = int.from_bytes(peek(body + 8, 8), "little")
        chunks.append((tag, body, end))
        at = skip_padding(end) if end < size else end

    audio = body
    if form.kind == "AIFF":
        audio += 8 + int.from_bytes(peek(body, 4))  # An offset and a block size come before the samples.
    elif form.kind == "CAF":
        audio += 4  # An edit count comes before the samples.
    if rf64_size:
        end = body + rf64_size
    elif end > size and _is_placeholder(end - body):
        return Layout(form.kind, start, audio, end=audio, stray=audio, chunks=tuple(chunks))

    # Walk through the chunks after the audio.
    at = end = max(audio, end)
    while at < stop and len(chunks) <= MAX_CHUNKS:
        at = skip_padding(at)
        tag, body, following = chunk_at(at)
        holds_audio = tag in (form.audio_tag, peek(start, 4))
        # Samples can spell a tag, but hardly with a size that fits. TRAILERS are metadata even if cut short.
        if not tag or holds_audio or (following > size and tag not in TRAILERS):
            break
        chunks.append((tag, body, following))
        at = following
    return Layout(form.kind, start, audio, end, _stray(peek, at, stop), chunks=tuple(chunks))


def _unfinished(peek: Peek, layout: Layout, stop: int) -> Layout:
    """Take stray bytes that directly follow the samples for more samples, as a pipe or a crash leaves."""
    if layout.stray is None or any(tag in peek(layout.end, 5) for tag in (b"data", *TRAILERS)):
        return layout
    chunks = [(tag, body, end) for tag, body, end in layout.chunks if body < layout.audio]
    if layout.kind == "WAV":
        # Metadata may still end the file. Take it off, from the last chunk backwards.
        first = max(layout.end, stop - _TAIL_BYTES)
        for match in reversed(list(re.finditer(b"|".join(TRAILERS), peek(first, stop - first)))):
            body = first + match.end() + 4
            end = body + int.from_bytes(peek(body - 4, 4), "little")
            if stop in (end, end + 1):  # A byte of padding may follow it.
                chunks.append((match[0], body, end))
                stop = first + match.start()
    return replace(layout, end=max(stop, layout.end), stray=None, declared=layout.end, chunks=tuple(chunks))


def _sun_au(peek: Peek, start: int, stop: int) -> Layout:
    magic = peek(start, 4)
    offset, count = struct.unpack(f"{AU_ORDERS[magic]}II", peek(start + 4, 8).ljust(8, b"\xff"))
    audio = start + offset
    if _is_placeholder(count):
        return Layout("AU", start, audio, end=audio, stray=audio)
    return Layout("AU", start, audio, audio + count, _stray(peek, audio + count, stop))


def _sphere_span(peek: Peek, start: int, size: int) -> Span:
    header = peek(start, 1024)
    fields = dict(re.findall(rb"(\w+) -(?:i|s\d+) (\d{1,18})\s", header))
    length = re.match(rb"NIST_1A\s+(\d{1,9})", header)
    if not length or b"sample_count" not in fields or b"embedded-" in header:
        return start, size  # The samples are compressed, or their number is not given.
    count = int(fields[b"sample_count"]) * int(fields.get(b"channel_count", 1))
    audio = start + int(length[1])
    return audio, audio + count * int(fields.get(b"sample_n_bytes", 2))


def _ogg_parts(peek: Peek, at: int, stop: int) -> list[Span]:
    """The links of a chain (RFC 3533), as far as its pages are in an unbroken row."""
    starts, previous_was_first = [at], True
    next_page: dict[int, int] = {}  # For each stream's serial number, the page number that must come next.
    while at < stop and b"OggS".startswith((header := peek(at, 27))[:4]):  # The last one may be cut short.
        flags, serial, page, segments = struct.unpack("<5xB8xII4xB", header.ljust(27, b"\0"))
        is_first = bool(flags & 2)  # A link opens with the first page of each of its streams.
        if is_first and not previous_was_first:
            starts.append(at)
            next_page.clear()
        elif len(header) == 27 and next_page.get(serial, page) != page:
            break
        previous_was_first = is_first
        next_page[serial] = page + 1
        at += 27 + segments + sum(peek(at + 27, segments))
    return list(pairwise([*starts, at]))


def _mpeg_parts(peek: Peek, at: int, stop: int) -> list[Span]:
    """Unbroken rows of frames, with nothing but tags between them."""
    parts = []
    while at < stop and _mpeg_frame_size(peek(at, 4)):
        start = at
        while at < stop and (frame := _mpeg_frame_size(peek(at, 4))):
            at += frame
        parts.append((start, at))
        while tag := _tag_size(peek(at, 32)):
            at += tag
    return parts


# MPEG audio's bit rates, in kbit/s, for the indices 1 to 14 (ISO/IEC 11172-3 and 13818-3).
_MPEG1_LAYER3_KBPS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG1_LAYER2_KBPS = (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384)
_MPEG2_KBPS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
# Its sample rates, in Hz, by the version bits of MPEG-1, MPEG-2 and MPEG-2.5.
_MPEG_RATES = {0b11: (44100, 48000, 32000), 0b10: (22050, 24000, 16000), 0b00: (11025, 12000, 8000)}


def _mpeg_frame_size(header: bytes) -> int:
    """The bytes of the layer II or III frame that these four start, or 0 if they start none."""
    word = int.from_bytes(header)
    sync, version, layer = word >> 21, word >> 19 & 0b11, 4 - (word >> 17 & 0b11)
    bitrate_index, rate_index, padding = word >> 12 & 0b1111, word >> 10 & 0b11, word >> 9 & 1
    if sync != 0x7FF or version not in _MPEG_RATES or layer not in (2, 3):
        return 0
    if bitrate_index in (0, 15) or rate_index == 3:
        return 0
    if version == 0b11:
        samples, kbps = 1152, _MPEG1_LAYER3_KBPS if layer == 3 else _MPEG1_LAYER2_KBPS
    else:
        samples, kbps = 576 if layer == 3 else 1152, _MPEG2_KBPS
    bytes_a_second = kbps[bitrate_index - 1] * 1000 // 8
    return samples * bytes_a_second // _MPEG_RATES[version][rate_index] + padding


def _tag_size(header: bytes) -> int:
    """The size of the ID3 or APE tag that these 32 bytes start, or 0 if they start none."""
    if header.startswith(b"APETAGEX"):
        return 32 + int.from_bytes(header[12:16], "little")
    return 128 if header.startswith(b"TAG") else _id3_size(header[:10])


def _id3_size(header: bytes) -> int:
    """The size of the ID3v2 tag that these ten bytes start, or 0 if they start none."""
    if not re.fullmatch(rb"ID3[\2-\4]..[\0-\x7f]{4}", header, re.DOTALL):
        return 0
    footer = 10 if header[5] & 0x10 else 0
    body = header[6] << 21 | header[7] << 14 | header[8] << 7 | header[9]  # Each byte holds seven bits.
    return 10 + body + footer


def _before_tags(peek: Peek, stop: int) -> int:
    """Where the ID3v1, Lyrics3 and APE tags start that taggers append to a file of any kind."""
    if stop >= 128 and peek(stop - 128, 3) == b"TAG":
        stop -= 128
    for _ in range(2):  # APE and Lyrics3 come in either order.
        footer = peek(max(stop - 32, 0), 32)
        if footer.startswith(b"APETAGEX") and len(footer) == 32:
            count, flags = struct.unpack("<12xI4xI8x", footer)
            header = 32 if flags >> 31 else 0
            stop = max(0, stop - count - header)
        elif lyrics := re.search(rb"(\d{6})LYRICS200\Z", footer):
            stop = max(0, stop - int(lyrics[1]) - len(lyrics[0]))
    return stop


def _stray(peek: Peek, at: int, stop: int) -> int | None:
    """Where the bytes after the audio stop being tags or padding, if they do."""
    while at < stop and (tag := _id3_size(peek(at, 10))):
        at += tag
    if stop - at < 4 or (stop - at <= MAX_PADDING_BYTES and not any(peek(at, stop - at))):
        return None
    return at
