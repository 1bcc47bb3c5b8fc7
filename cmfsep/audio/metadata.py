"""What a recording says about itself, and its stems say again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from cmfsep.arguments import check_type, check_whole
from cmfsep.errors import CmfsepError

# The tags that a stem keeps, by FFmpeg's names. Loudness or encoder would be wrong, and a location private.
TAGS = frozenset(
    {
        *("title", "artist", "album", "album_artist", "composer", "performer", "publisher", "genre", "date"),
        *("track", "disc", "comment", "copyright", "engineer", "subject", "keywords"),
    }
)

# The bits of a WAV channel mask, from the lowest. Channels always come in this order.
SPEAKERS = (
    *("FL", "FR", "FC", "LFE", "BL", "BR", "FLC", "FRC", "BC", "SL", "SR"),
    *("TC", "TFL", "TFC", "TFR", "TBL", "TBC", "TBR"),
)


class Marker(NamedTuple):
    """A point, or a region if it has a length. Both numbers are in samples."""

    position: int
    label: str = ""
    length: int = 0


@dataclass(frozen=True)
class Metadata:
    """time_reference: the time of the first sample, in samples since midnight.

    speakers: one of SPEAKERS for each channel, or none at all.
    bext: a Broadcast WAV's description, originator and date, as stored.
    ixml: a field recorder's scene, take and frame rate, as stored.
    length: the audio's samples, if they are known. A last chapter ends there.
    """

    tags: Mapping[str, str] = field(default_factory=dict)
    time_reference: int | None = None
    markers: tuple[Marker, ...] = ()
    speakers: tuple[str, ...] = ()
    bext: bytes = b""
    ixml: bytes = b""
    length: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        check_type("tags", self.tags, Mapping, "a dict of text")
        check_type("markers", self.markers, tuple, "a tuple of Markers")
        check_type("speakers", self.speakers, tuple, "a tuple of names")
        check_type("bext", self.bext, bytes, "bytes")
        check_type("ixml", self.ixml, bytes, "bytes")
        if self.time_reference is not None:
            check_whole("time_reference", self.time_reference, 0)
        for marker in self.markers:
            check_type("a marker", marker, Marker, "a Marker")
            check_whole("a marker's position", marker.position, 0)
            check_whole("a marker's length", marker.length, 0)
        for text in (*self.tags, *self.tags.values(), *(marker.label for marker in self.markers)):
            check_type("a tag or label", text, str, "text")
        if not in_order(self.speakers):
            raise CmfsepError(f"speakers is {self.speakers!r}; expected some of {SPEAKERS}, in that order")

    def excerpt(self, first: int, length: int) -> Self:
        """The metadata of the `length` samples from `first` on."""
        check_whole("first", first, 0)
        check_whole("length", length, 0)
        markers = []
        for position, label, span in self.markers:
            start, end = max(position - first, 0), min(position + span - first, length)
            if start < end or (start == end and not span):
                markers.append(Marker(start, label, end - start))
        return replace(
            self,
            time_reference=None if self.time_reference is None else self.time_reference + first,
            markers=tuple(markers),
            length=length,
            ixml=b"" if first else self.ixml,  # It repeats the time reference, and would now be wrong.
        )


def in_order(speakers: tuple[str, ...]) -> bool:
    return speakers == tuple(name for name in SPEAKERS if name in speakers)


NO_METADATA = Metadata()


def speaker_mask(speakers: tuple[str, ...]) -> int:
    return sum(1 << SPEAKERS.index(speaker) for speaker in speakers)


def speakers_of(mask: int, channels: int) -> tuple[str, ...]:
    """Empty unless the mask places every channel, and says more than "mono" or "stereo" does."""
    speakers = tuple(name for bit, name in enumerate(SPEAKERS) if mask >> bit & 1)[:channels]
    return speakers if len(speakers) == channels and speakers not in (("FC",), ("FL", "FR")) else ()
