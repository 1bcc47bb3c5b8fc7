"""Metadata as the chunks of a WAV file. Neither library gives markers' regions, or writes all of these."""

import struct
from collections.abc import Iterable, Iterator

from cmfsep.audio.metadata import Marker, Metadata, speakers_of

Chunk = tuple[bytes, bytes]  # A tag and a body.

MAX_CHUNK_BYTES = 16 << 20  # A larger chunk of metadata is not read into memory.
# The codes by which a format chunk names the kind of its samples.
INTEGER = 1
FLOAT = 3
EXTENSIBLE = 0xFFFE

# The items of a LIST INFO chunk, and FFmpeg's names for them.
_INFO = {
    b"INAM": "title",
    b"IART": "artist",
    b"IPRD": "album",
    b"IGNR": "genre",
    b"ICRD": "date",
    b"IPRT": "track",
    b"ITRK": "track",
    b"ICMT": "comment",
    b"ICOP": "copyright",
    b"IENG": "engineer",
    b"ISBJ": "subject",
    b"IKEY": "keywords",
}
# The elements of iXML that a stem keeps. Loudness would be wrong for it, and a location is private.
_IXML = (
    *(b"IXML_VERSION", b"PROJECT", b"SCENE", b"TAKE", b"TAPE", b"TAKE_TYPE", b"CIRCLED", b"NO_GOOD"),
    *(b"FALSE_START", b"WILD_TRACK", b"PRE_RECORD_SAMPLECOUNT", b"UBITS", b"NOTE", b"SPEED"),
    *(b"SYNC_POINT_LIST", b"TRACK_LIST"),
)
# The fields of bext lie at these offsets, in bytes (EBU Tech 3285).
_TIME = 338
_VERSION = 346
_UMID = 348
_LOUDNESS_END = 422
_HISTORY = 602
_CUE = struct.Struct("<4s16xI")  # A cue point starts with its identifier, and ends with its sample.


def chunk(tag: bytes, body: bytes) -> bytes:
    return tag + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def is_metadata(tag: bytes, size: int) -> bool:
    return tag in (b"fmt ", b"bext", b"iXML", b"cue ", b"LIST") and size <= MAX_CHUNK_BYTES


def from_chunks(chunks: Iterable[Chunk], channels: int) -> Metadata:
    """What is malformed is left out: it is no reason to refuse the audio."""
    bodies, tags, labels, lengths = {}, {}, {}, {}
    for tag, body in chunks:
        bodies[tag] = body
        for name, item in _items(body) if tag == b"LIST" else ():
            if name in _INFO and (text := _text(item)):
                tags[_INFO[name]] = text
            elif name == b"labl" or (name == b"note" and item[:4] not in labels):
                labels[item[:4]] = _text(item[4:])
            elif name == b"ltxt":
                lengths[item[:4]] = _number(item[4:8])
    cues, bext, format = (bodies.get(tag, b"") for tag in (b"cue ", b"bext", b"fmt "))
    cue_count = min(_number(cues[:4]), len(cues[4:]) // _CUE.size)
    points = _CUE.iter_unpack(cues[4 : 4 + cue_count * _CUE.size])
    channel_mask = _number(format[20:24]) if _number(format[:2]) == EXTENSIBLE else 0
    return Metadata(
        tags,
        time_reference=_number(bext[_TIME:_VERSION]) if len(bext) >= _VERSION else None,
        markers=tuple(sorted(Marker(at, labels.get(key, ""), lengths.get(key, 0)) for key, at in points)),
        speakers=speakers_of(channel_mask, channels),
        bext=bext,
        ixml=_kept_ixml(bodies.get(b"iXML", b"")),
    )


def to_chunks(metadata: Metadata) -> bytes:
    """All but the speakers, which belong to the format chunk."""
    chunks = b""
    # Each has an even size, as libsndfile does not skip the padding in RF64.
    if metadata.time_reference is not None:
        bext = bytearray(metadata.bext.ljust(_HISTORY, b"\0"))
        # The original's unique identifier and loudness are not this file's. Version 1 has no loudness.
        struct.pack_into(f"<QH{_LOUDNESS_END - _UMID}x", bext, _TIME, metadata.time_reference % 2**64, 1)
        chunks += chunk(b"bext", bytes(bext + bytes(len(bext) % 2)))
    if metadata.ixml:
        chunks += chunk(b"iXML", metadata.ixml + b" " * (len(metadata.ixml) % 2))
    keys = {name: key for key, name in _INFO.items()}
    if info := [chunk(keys[name], _bytes(text)) for name, text in metadata.tags.items() if name in keys]:
        chunks += chunk(b"LIST", b"INFO" + b"".join(info))
    cues, notes = [], []
    for key, (position, label, length) in enumerate(metadata.markers, start=1):
        if position + length < 2**32:  # A cue has no room for a later sample.
            cues.append(struct.pack("<II4s8xI", key, position, b"data", position))
            if label:
                notes.append(chunk(b"labl", struct.pack("<I", key) + _bytes(label)))
            if length:
                notes.append(chunk(b"ltxt", struct.pack("<II4s8x", key, length, b"rgn ")))
    if cues:
        chunks += chunk(b"cue ", struct.pack("<I", len(cues)) + b"".join(cues))
    if notes:
        chunks += chunk(b"LIST", b"adtl" + b"".join(notes))
    return chunks


def _kept_ixml(ixml: bytes) -> bytes:
    """Recorders' XML is often malformed, so the elements are cut out and not parsed."""
    spans = []
    for name in _IXML:
        start, stop = ixml.find(b"<%s>" % name), ixml.find(b"</%s>" % name)
        if 0 <= start < stop and b"<LOCATION" not in ixml[start:stop]:
            spans.append((start, stop + len(b"</%s>" % name)))
    elements, done = b"", 0
    for start, stop in sorted(spans):
        if start >= done:  # Otherwise it lies inside an earlier one.
            elements += ixml[start:stop]
        done = max(done, stop)
    return b'<?xml version="1.0" encoding="UTF-8"?><BWFXML>%s</BWFXML>' % elements if elements else b""


def _items(body: bytes) -> Iterator[Chunk]:
    """The chunks inside a LIST, after its four bytes of type."""
    at = 4
    while at + 8 <= len(body):
        end = at + 8 + _number(body[at + 4 : at + 8])
        yield body[at : at + 4], body[at + 8 : end]
        is_padded = end % 2 == 1 and body[end : end + 1] == b"\0"  # Some writers leave the padding out.
        at = end + 1 if is_padded else end


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _text(data: bytes) -> str:
    """WAV names no encoding, so bytes that are not UTF-8 are carried as they are."""
    return data.partition(b"\0")[0].decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape") + b"\0"
