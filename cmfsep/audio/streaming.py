"""WAV, Sun AU and raw samples in a pipe, where no length is known and nothing can be read twice."""

import io
import re
import struct
from collections.abc import Callable, Iterator

import soundfile

from cmfsep.audio.headers import AU_ORDERS, TRAILERS
from cmfsep.audio.pcm import WIDTHS, Pcm, with_24_in_32_bits
from cmfsep.audio.recording import Block, check_shape
from cmfsep.audio.riff import MAX_CHUNK_BYTES
from cmfsep.errors import CmfsepError

NAME = "standard input"

_WAV = re.compile(rb"(RIFF|RF64)....WAVE", re.DOTALL)
# A recorder that starts again, or files that are joined, put another header amid the samples.
_HEADER = re.compile(_WAV.pattern + rb"|\.snd\0\0\0.........|dns\..\0\0\0....", re.DOTALL)
_LONGEST_MATCH = 16  # That pattern needs so many bytes to know a header.
# This finds what may be the start of a header. It is held back until the next bytes settle that.
_HEADER_BEGUN = re.compile(
    rb"(R|RI|RIF|RF|RF6|(RIFF|RF64).{0,7}|\.|\.s|\.sn|d|dn|dns|(\.snd|dns\.).{0,11})\Z", re.DOTALL
)
_TRAILER = re.compile(rb"\0?(%s|JUNK|PEAK|smpl|_PMX)(....)" % b"|".join(TRAILERS), re.DOTALL)
# A file may end with the byte that pads its last chunk, and with an ID3v1 tag.
_ENDING = re.compile(rb"\0?(TAG.{125})?", re.DOTALL)
_LONGEST_ENDING = 129


class Pipe:
    """Audio from a function `read`, which gives whatever bytes have come, and none at the end."""

    def __init__(self, read: Callable[[], bytes]) -> None:
        self._read, self._held = read, b""
        self._promised: int | None = None  # The bytes of samples that the last header says are left.

    def header(self) -> Pcm:
        start = self._take(12)
        if start[:4] in AU_ORDERS:
            return self._au_header(start)
        if _WAV.match(start):
            return self._wav_header(start)
        raise CmfsepError(f"{NAME}: is neither WAV nor Sun AU; for raw samples, give --rate and --encoding")

    def _au_header(self, start: bytes) -> Pcm:
        offset, size = struct.unpack(f"{AU_ORDERS[start[:4]]}II", start[4:])
        self._promised = size or None
        return _described_by(start + self._take(min(max(offset, 24), MAX_CHUNK_BYTES) - len(start)))

    def _wav_header(self, header: bytes) -> Pcm:
        chunks: dict[bytes, bytes] = {}
        while True:
            header += self._take(8)
            tag, size = struct.unpack("<4sI", header[-8:])
            if tag == b"data" or size > MAX_CHUNK_BYTES:
                break
            chunks[tag] = self._take(size + size % 2)
            header += chunks[tag]
        if b"ds64" in chunks:
            size = int.from_bytes(chunks[b"ds64"][8:16], "little")  # RF64 keeps the true size there.
        self._promised = size or None
        return with_24_in_32_bits(chunks.get(b"fmt ", b"")) or _described_by(header)

    def blocks(self, pcm: Pcm) -> Iterator[Block]:
        """The samples as they come. A header's size is often untrue, and only says where metadata may be."""
        check_shape(NAME, pcm.rate, pcm.channels)
        while self._fill(pcm.frame):
            if self._promised == 0:
                self._promised = None
                self._skip_metadata()
            ready = self._before_any_header()
            if self._promised is not None and self._promised >= pcm.frame:
                ready = min(ready, self._promised)
            if data := self._take(ready // pcm.frame * pcm.frame):
                if self._promised is not None:
                    self._promised -= len(data)
                yield pcm.decode(data)
            elif found := _HEADER.search(self._held):
                self._take(found.start())
                if (stated := self.header()) != pcm:
                    raise CmfsepError(
                        f"{NAME}: has a header for {stated}, but is read as {pcm}; "
                        "expected one format throughout, and --rate only for samples with no header"
                    )
            elif not self._fill(len(self._held) + 1):
                # What looked like the start of a header was the last of the samples.
                yield pcm.decode(self._take(len(self._held) // pcm.frame * pcm.frame))

    def _before_any_header(self) -> int:
        """How many of the held bytes are sure not to belong to another header."""
        tail = max(len(self._held) - _LONGEST_MATCH, 0)
        found = _HEADER.search(self._held) or _HEADER_BEGUN.search(self._held, tail)
        return found.start() if found else len(self._held)

    def _skip_metadata(self) -> None:
        while self._fill(9) and (found := _TRAILER.match(self._held)):
            size = min(found.end() + int.from_bytes(found[2], "little"), MAX_CHUNK_BYTES)
            self._fill(size)
            self._held = self._held[size:]
        if not self._fill(_LONGEST_ENDING + 1) and _ENDING.fullmatch(self._held):
            self._held = b""

    def _fill(self, count: int) -> bool:
        """Read until so many bytes are held, and return whether they are."""
        while len(self._held) < count and (more := self._read()):
            self._held += more
        return len(self._held) >= count

    def _take(self, count: int) -> bytes:
        if not self._fill(count):
            raise CmfsepError(f"{NAME}: ended before any audio; expected a WAV or Sun AU stream")
        taken, self._held = self._held[:count], self._held[count:]
        return taken


def _described_by(header: bytes) -> Pcm:
    fault = f"{NAME}: is a stream that is damaged or compressed; expected PCM or floats"
    try:
        with soundfile.SoundFile(io.BytesIO(header + bytes(4096))) as sound:
            pcm = Pcm.of(sound)
    except soundfile.LibsndfileError as error:
        raise CmfsepError(fault) from error
    if pcm.subtype not in WIDTHS:
        raise CmfsepError(fault)
    return pcm
