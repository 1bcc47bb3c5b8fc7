"""What can be wrong with an audio file. `reading.py` turns a Fault into the message that a user sees."""


class Fault(Exception):
    """A reason to refuse a file, and what the user can do about it.

    repairable: whether an ffmpeg command can do that. end: the offset at which that command is to stop.
    """

    def __init__(self, cause: str, remedy: str, *, repairable: bool = True, end: int | None = None) -> None:
        self.cause, self.remedy, self.repairable, self.end = cause, remedy, repairable, end


def damaged(evidence: str) -> Fault:
    return Fault(f"is damaged or cut short ({evidence})", "copy it again, or keep what can be read")


def stray_bytes(offset: int) -> Fault:
    cause = f"is damaged: what follows its first {offset:,} bytes is neither the next audio nor metadata"
    return Fault(cause, "copy it again, or keep what can be read")


def format_change(seconds: float) -> Fault:
    return Fault(f"changes its rate or channels at {seconds:.3f} s", "convert it")


def check_promise(done: int, promised: int) -> None:
    """Refuse a file that gave fewer samples than its header promised."""
    if done < promised:
        raise Fault(
            f"is cut short, or was trimmed under its old header: it gives {done:,} samples of {promised:,}",
            "copy it again, or keep what is there" if done else "copy it again",
            repairable=bool(done),
        )
