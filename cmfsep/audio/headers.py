"""Where a file says that its audio lies.

libsndfile trims a header's promise to the bytes it finds and ignores what lies beyond, and FFmpeg drops half
a frame of MP3 or a page of Ogg, all in silence. This module finds only what they would not tell.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace

from cmfsep.audio.shared_file import SharedFile

Peek = Callable[[int, int], bytes]  # (offset, count) -> bytes, fewer at the end of the file
Span = tuple[int, int]

MAX_PADDING = 4096  # more zeros than a disk sector's are taken for recorded silence
MAX_CHUNKS = 100_000


@dataclass(frozen=True)
class Layout:
    """Offsets in a file: tags, `start`, header, `audio`, samples, `end`, metadata, `stray`, anything else."""

    kind: str  # empty for those that FFmpeg alone must judge
    start: int
    audio: int
    end: int  # past the end of a file that is cut short
    stray: int | None = None
    declared: int | None = None  # where the header ends the samples, if it was never finished
    parts: tuple[Span, ...] = ()  # the streams of an MP3 or Ogg file, which may be joined
    chunks: tuple[tuple[bytes, int, int], ...] = ()  # the tag and span of each but the audio's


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
    rb"(RIFF|RF64|BW64)....WAVE": _Chunked("WAV", 12, struct.Struct("<4sI")),
    rb"RIFX....WAVE": _Chunked("WAV", 12, struct.Struct(">4sI")),
    rb"riff\x2e\x91\xcf\x11": _Chunked("W64", 40, struct.Struct("<4s12xQ"), align=8, counts_header=True),
    rb"FORM....AIF[FC]": _Chunked("AIFF", 12, struct.Struct(">4sI"), audio_tag=b"SSND"),
    rb"caff\0\x01\0\0": _Chunked("CAF", 8, struct.Struct(">4sQ"), align=1),
}
# How the files start of which a decoder would read only the first, were several joined.
_OPENINGS = (
    *_CHUNKED,
    *(rb"\.snd\0\0", rb"NIST_1A\n", rb"fLaC[\0\x80]\0\0\x22", rb"TTA1\x01\0", rb"#!AMR(-WB)?\n"),
    *(rb"\0\0\0.ftyp", rb"FLV\x01.\0\0\0\x09", rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),  # MP4, FLV, WMA
)
TRAILERS = (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"bext", b"iXML")
AU_ORDERS = {b".snd": ">", b"dns.": "<"}  # PipeWire writes Sun AU in the machine's own byte order.


def find_layout(file: SharedFile, start: int = 0, size: int | None = None) -> Layout:
    """Of a file, or of the part of it from `start` to `size`."""
    peek, size = file.peek, size or file.size
    while tag := _id3_size(peek(start, 10)):
        start += tag
        padding = peek(start, MAX_PADDING)
        start += len(padding) - len(padding.lstrip(b"\0"))
    stop, head = _before_tags(peek, size), peek(start, 12)
    for opening, form in _CHUNKED.items():
        if re.match(opening, head, re.DOTALL):
            return _unfinished(peek, _chunked(peek, start, stop, size, form), stop)
    if head.startswith(b"fLaC"):  # its decoder checks every frame, and the header counts the samples
        return Layout("FLAC", start, start, stop)
    if order := AU_ORDERS.get(head[:4]):
        offset, count = struct.unpack(f"{order}II", head[4:].ljust(8, b"\xff"))
        audio, piped = start + offset, _is_placeholder(count)
        end = audio if piped else audio + count
        layout = Layout("AU", start, audio, end, end if piped else _stray(peek, end, stop))
        return _unfinished(peek, layout, stop)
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
    return list(zip(starts, [*starts[1:], file.size], strict=True))


def _is_placeholder(count: int) -> bool:
    """Whether a size is what a program writes to a pipe, where it cannot go back and put the true one."""
    near = (0x7F00_0000, 0x7FFF_F000, 0x8000_0000, 0xFFFF_FFFF, 1 << 63, 1 << 64)
    return any(abs(count - value) <= 512 for value in near)  # some round it to a whole frame


def _chunked(peek: Peek, start: int, stop: int, size: int, form: _Chunked) -> Layout:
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

    at, long_count = start + form.first, None
    chunks: list[tuple[bytes, int, int]] = []
    while True:
        tag, audio, end = chunk(at)
        if audio > size or len(chunks) > MAX_CHUNKS:
            return Layout(form.kind, start, audio, max(audio, size + 1))
        if tag == form.audio_tag:
            break
        if tag == b"ds64":
            long_count = int.from_bytes(peek(audio + 8, 8), "little")
        chunks.append((tag, audio, end))
        at = after(end) if end < size else end
    piped = end > size and _is_placeholder(end - audio) and not long_count
    if long_count:
        end = audio + long_count
    audio += {"AIFF": 8 + int.from_bytes(peek(audio, 4)), "CAF": 4}.get(form.kind, 0)
    if piped:
        return Layout(form.kind, start, audio, audio, audio, chunks=tuple(chunks))

    at = end = max(audio, end)
    while at < stop and len(chunks) <= MAX_CHUNKS:
        at = after(at)
        tag, body, following = chunk(at)
        holds_audio = tag in (form.audio_tag, peek(start, 4))
        # Samples can spell a tag, but hardly with a size that fits. The usual ones are metadata even if cut.
        if not tag or holds_audio or (following > size and tag not in TRAILERS):
            break
        chunks.append((tag, body, following))
        at = following
    return Layout(form.kind, start, audio, end, _stray(peek, at, stop), chunks=tuple(chunks))


def _unfinished(peek: Peek, layout: Layout, stop: int) -> Layout:
    """Take stray bytes that directly follow the samples for more of them: a pipe or a crash leaves such."""
    if layout.stray is None or any(tag in peek(layout.end, 5) for tag in (b"data", *TRAILERS)):
        return layout
    chunks = [chunk for chunk in layout.chunks if chunk[1] < layout.audio]
    first = max(layout.end, stop - (1 << 20))
    tail = peek(first, stop - first) if layout.kind == "WAV" else b""
    for match in reversed(list(re.finditer(b"|".join(TRAILERS), tail))):  # metadata that ends the file
        body = first + match.end() + 4
        end = body + int.from_bytes(peek(body - 4, 4), "little")
        if 0 <= stop - end <= 1:
            chunks.append((match[0], body, end))
            stop = body - 8
    return replace(layout, end=max(stop, layout.end), stray=None, declared=layout.end, chunks=tuple(chunks))


def _sphere_span(peek: Peek, start: int, size: int) -> Span:
    header = peek(start, 1024)
    fields = dict(re.findall(rb"(\w+) -(?:i|s\d+) (\d{1,18})\s", header))
    length = re.match(rb"NIST_1A\s+(\d{1,9})", header)
    if not length or b"sample_count" not in fields or b"embedded-" in header:  # compressed
        return start, size
    count = int(fields[b"sample_count"]) * int(fields.get(b"channel_count", 1))
    audio = start + int(length[1])
    return audio, audio + count * int(fields.get(b"sample_n_bytes", 2))


def _ogg_parts(peek: Peek, at: int, stop: int) -> list[Span]:
    """The links of a chain (RFC 3533), as far as its pages are in an unbroken row."""
    starts, opening = [at], True
    expected: dict[int, int] = {}
    while at < stop and b"OggS".startswith((header := peek(at, 27))[:4]):
        flags, serial, number, segments = struct.unpack("<5xB8xII4xB", header.ljust(27, b"\0"))
        if flags & 2 and not opening:  # the first page of a stream, after pages that were not
            starts.append(at)
            expected.clear()
        elif len(header) == 27 and expected.get(serial, number) != number:
            break
        opening, expected[serial] = bool(flags & 2), number + 1
        at += 27 + segments + sum(peek(at + 27, segments))
    return list(zip(starts, [*starts[1:], at], strict=True))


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


def _tag_size(header: bytes) -> int:
    """Of the ID3 or APE tag that these 32 bytes start; 0 if they start none."""
    if header.startswith(b"APETAGEX"):
        return 32 + int.from_bytes(header[12:16], "little")
    return 128 if header.startswith(b"TAG") else _id3_size(header[:10])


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
