"""What every format is read into."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from cmfsep.errors import CmfsepError
from cmfsep.turns import Turn


class Mark(NamedTuple):
    """One label. One that names nobody, or has no length, marks no turn.

    recording: the one that it is about, which only RTTM gives. text: what is said, in a transcript.
    """

    turn: Turn
    line: int
    recording: str = ""
    kind: Literal["turn", "unscored", "nameless"] = "turn"
    text: str = ""

    def named(self, name: str) -> "Mark":
        return self._replace(turn=self.turn._replace(name=name))

    def nameless(self) -> "Mark":
        return self.named("")._replace(kind="nameless")


class Malformed(CmfsepError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def examples(texts: Sequence[str]) -> str:
    """The first few, for a message that says what was seen."""
    return ", ".join(repr(text[:30]) for text in list(dict.fromkeys(texts))[:3])
