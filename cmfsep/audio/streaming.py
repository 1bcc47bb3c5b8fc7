"""WAV and raw samples in a pipe, where no length is known and nothing can be read twice."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import soundfile

from cmfsep.audio.recording import Block, check_shape
from cmfsep.audio.riff import EXTENSIBLE, MAX_CHUNK_BYTES, chunk
from cmfsep.errors import CmfsepError

NAME = "standard input"
UNKNOWN = 0xFFFF_FFFF
# By WAV's format code and bytes a sample
_SUBTYPES = {(1, 1): "PCM_U8", (1, 2): "PCM_16", (1, 3): "PCM_24", (1, 4): "PCM_32"}
_SUBTYPES |= {(3, 4): "FLOAT", (3, 8): "DOUBLE", (6, 1): "ALAW", (7, 1): "ULAW"}
_TRAILER = re.compile(rb"\0?(LIST|id3 |ID3 |cue |bext|iXML|JUNK|PEAK|smpl|_PMX)")


class Samples(NamedTuple):
    """code, width: as in _SUBTYPES. size: the bytes that a header promised, which may be untrue."""

    rate: int
    channels: int
    code: int
    width: int
    size: int = UNKNOWN


class Pipe:
    """read: gives whatever bytes have come, and none at the end."""

    def __init__(self, read: Callable[[], bytes]) -> None:
        self._read, self._held = read, b""

    def header(self) -> Samples:
        start, found = self._take(12), None
        if start[:4] not in (b"RIFF", b"RF64") or start[8:] != b"WAVE":
            raise CmfsepError(f"{NAME}: is not WAV; for raw samples, give --rate and --encoding")
        while (head := struct.unpack("<4sI", self._take(8)))[0] != b"data" and head[1] <= MAX_CHUNK_BYTES:
            body = self._take(head[1] + head[1] % 2)
            if head[0] == b"fmt " and len(body) >= 16:
                code, channels, rate, _, frame = struct.unpack_from("<HHIIH", body)
                code = int.from_bytes(body[24:26], "little") if code == EXTENSIBLE else code
                found = Samples(rate, channels, code, frame // max(channels, 1))
        if head[0] != b"data" or not found or found[2:4] not in _SUBTYPES:
            raise CmfsepError(
                f"{NAME}: is a WAV stream that is damaged or compressed; expected PCM or floats"
            )
        return found._replace(size=head[1])

    def blocks(self, samples: Samples) -> Iterator[Block]:
        """As they come. The promised size ends them only if metadata follows it, as in a finished file."""
        check_shape(NAME, samples.rate, samples.channels)
        frame, left = samples.channels * samples.width, samples.size or UNKNOWN
        raw = {"format": "RAW", "subtype": _SUBTYPES[samples[2:4]], "endian": "LITTLE"}
        raw |= {"samplerate": samples.rate, "channels": samples.channels}  # type: ignore[dict-item]
        while self._fill(frame):
            if left == 0 and self._fill(5) and _TRAILER.match(self._held):
                return
            data = self._take(min(len(self._held), left if left >= frame else UNKNOWN) // frame * frame)
            left -= len(data)
            yield soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True, **raw)[0]

    def _fill(self, count: int) -> bool:
        while len(self._held) < count and (more := self._read()):
            self._held += more
        return len(self._held) >= count

    def _take(self, count: int) -> bytes:
        if not self._fill(count):
            raise CmfsepError(f"{NAME}: ended before any audio; expected a WAV stream")
        taken, self._held = self._held[:count], self._held[count:]
        return taken


def float_header(rate: int, channels: int, samples: int | None = None) -> bytes:
    """Of one length whether or not the samples are counted, so that a file's can be written again."""
    size = UNKNOWN if samples is None else min(4 * channels * samples, UNKNOWN)
    form = chunk(
        b"fmt ", struct.pack("<HHIIHHH", 3, channels, rate, 4 * channels * rate, 4 * channels, 32, 0)
    )
    return (
        struct.pack("<4sI4s", b"RIFF", min(size + len(form) + 12, UNKNOWN), b"WAVE")
        + form
        + struct.pack("<4sI", b"data", size)
    )
