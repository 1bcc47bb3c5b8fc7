"""The choices that scoring offers. Free of NumPy, so that the command line can list them quickly."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

from cmfsep.errors import import_extra
from cmfsep.stems import OTHER

if TYPE_CHECKING:
    from cmfsep.audio.recording import Recording

Mask = Literal["binary", "ratio", "wiener"]
Layout = Literal["by-mixture", "by-source"]  # Each subfolder holds either one mixture or one source.


@runtime_checkable
class Listener(Protocol):
    """What scoring needs of a `cmfsep.recogniser.Recogniser`."""

    language: str | None

    def check_transcript(self, text: str) -> None: ...

    def transcribe(self, recording: Recording) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Matching:
    """How stems find their references."""

    permute: bool = False  # Pair in the order that scores best, and not by name.
    renames: Mapping[str, str] = field(default_factory=dict)  # Maps a stem's name to its reference's.
    skip_unpaired: bool = False
    other_name: str = OTHER


@dataclass(frozen=True, kw_only=True)
class Measures:
    """What is measured besides SI-SDR. A missing extra is refused here, before any work."""

    bss: bool = True
    stoi: bool = False
    pesq: bool = False
    recogniser: Listener | None = None

    def __post_init__(self) -> None:
        if self.stoi:
            import_extra("pystoi", "stoi")
        if self.pesq:
            import_extra("pesq", "pesq")
