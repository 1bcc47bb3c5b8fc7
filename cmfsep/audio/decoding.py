"""What the two decoding libraries' readers have in common."""

from typing import Protocol

from cmfsep.audio.recording import Block
from cmfsep.audio.timeline import Timeline


class Decoder(Protocol):
    """One pass over one stream. Opening it and reading it raise a Fault when the file is not whole."""

    rate: int
    channels: int
    notes: list[str]  # what a user should know, complete once all is read
    timeline: Timeline  # likewise

    def read(self) -> Block | None:
        """The next samples, which may be none; None at the end."""

    def close(self) -> None: ...


class Fault(Exception):
    """What is wrong with a file and what to do about it; whether ffmpeg can do that, and how far to read."""

    def __init__(self, cause: str, remedy: str, *, repairable: bool = True, end: int | None = None) -> None:
        self.cause, self.remedy, self.repairable, self.end = cause, remedy, repairable, end


def damaged(evidence: str) -> Fault:
    return Fault(f"is damaged or cut short ({evidence})", "copy it again, or keep what can be read")


def stray_bytes(offset: int) -> Fault:
    cause = f"is damaged: what follows its first {offset:,} bytes is neither the next audio nor metadata"
    return Fault(cause, "copy it again, or keep what can be read")


def check_promise(done: int, promised: int) -> None:
    if done < promised:
        raise Fault(
            f"is cut short, or was trimmed under its old header: it gives {done:,} samples of {promised:,}",
            "copy it again, or keep what is there" if done else "copy it again",
            repairable=bool(done),
        )
