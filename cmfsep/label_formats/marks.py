"""What every format is read into, and the evidence that some texts are names and not what was said."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cmfsep.errors import CmfsepError
from cmfsep.settings import MAX_TALKERS
from cmfsep.turns import Turn

NAME_WORDS = 4  # at most, as in "Dr. Anna van Berg"
UNSPACED_CHARACTERS = 4  # at most, of a name in a script that has neither capitals nor spaces
RECURRING = 0.75  # Names come again and again, so there are fewer than this many for each label.
_SENTENCE = re.compile(r"[?!。？！，…؟]|\w{4}\.$")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]")


class Mark(NamedTuple):
    """One label. One that names nobody, or has no length, marks no turn."""

    turn: Turn
    line: int
    recording: str = ""  # Only RTTM says.
    kind: str = "turn"  # or "unscored", or "nameless" for a cue among others that have names
    text: str = ""  # What is said, in a transcript.


class Malformed(CmfsepError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def is_sentence(text: str) -> bool:
    return len(text.split()) > NAME_WORDS or bool(_SENTENCE.search(text))


def is_written_as_a_name(text: str) -> bool:
    """Its first and last words have capitals or are numbers, or it is very short in a script with none."""
    words = re.sub(r"\(.*?\)", "", text).split()
    if not words or is_sentence(text):
        return False
    if text.lower() == text.upper():
        return len(text) <= UNSPACED_CHARACTERS if _UNSPACED.search(text) else len(words) <= 2
    return not (words[0][0].islower() or words[-1][0].islower())


def are_names(texts: Sequence[str]) -> bool:
    """Judged of a whole file's, since one short caption alone could be anyone's name."""
    distinct = set(texts)
    if len(distinct) > MAX_TALKERS or 2 * sum(map(is_sentence, texts)) > len(texts):
        return False
    if len(distinct) <= RECURRING * len(texts) or all(map(is_written_as_a_name, distinct)):
        return True
    # Two labels with a word or two each are too few to be captions, however they are written.
    return len(distinct) <= 2 and all(
        len(text.split()) <= 2 and not _UNSPACED.search(text) for text in distinct
    )


def examples(texts: Sequence[str]) -> str:
    """The first few, for a message that says what was seen."""
    return ", ".join(repr(text[:30]) for text in list(dict.fromkeys(texts))[:3])
