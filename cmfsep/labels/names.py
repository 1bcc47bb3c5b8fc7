"""The evidence that a text is a talker's name, and not something that was said."""

import re
from collections.abc import Sequence

from cmfsep.settings import MAX_TALKERS

MOST_NAME_WORDS = 4  # "Dr. Anna van Berg" has this many.
RECURRING_SHARE = 0.75  # Names recur, so the distinct ones are at most this share of the labels.
FEW_LABELS = 4  # So few labels are unlikely to be a recording's captions, even if none recurs.

BRACKETED = re.compile(r"[\[(]([^\[\]()]*)[\])]")

_SENTENCE_MARK = re.compile(r"[?!。？！，…؟।♪]")
_FULL_STOP = re.compile(r"[^\s.]{2}(?<!\b[JS]r)\.$")  # An initial or "Jr." may end a name.
# Chinese, Japanese and Thai have no spaces by which to count words, so a long run is a sentence.
_LONG_RUN = re.compile(r"[\u3041-\u309f\u3400-\u9fff]{7}|[\u0e00-\u0e7f]{20}")
# These are frequent in short captions and rare in names. "He", "me", "the" and "will" are also names.
_SPOKEN_WORD = re.compile(
    r"(?<![\w-])(?:yes|yeah|no|ok|okay|right|oh|um|uh|well|hello|hi|bye|thanks?|please|sorry|morning"
    r"|we|they|it|this|that|what|how|is|are|was|so|but|at|of|said|says|note|remember|listen)(?![\w-])"
    r"|[我你他她].|.[吗呢吧的了]$",
    re.IGNORECASE,
)
_SOUND = re.compile(
    r"\b(?:music|applause|laugh|chuckl|sigh|cough|cheer|gasp|inaudible|crosstalk|silence|noise)"
    r"(?:s|es|ing|ter)?\b|音乐|音楽|笑|掌声|拍手",
    re.IGNORECASE,
)


def is_sentence(text: str) -> bool:
    if len(BRACKETED.sub("", text).split()) > MOST_NAME_WORDS:
        return True
    return any(pattern.search(text) for pattern in (_SENTENCE_MARK, _FULL_STOP, _LONG_RUN))


def is_speech(text: str) -> bool:
    """Whether it is a sentence, or holds a word that is common in speech."""
    if is_sentence(text):
        return True
    return bool(_SPOKEN_WORD.search(BRACKETED.sub("", text))) and not is_full_name(text)


def is_full_name(text: str) -> bool:
    """Whether it is like "Sandra Oh" or "Head of Sales", whose capitals outweigh their common words."""
    words = BRACKETED.sub("", text).split()
    return len(words) > 1 and words[0][0].isupper() and words[-1].istitle() and len(words[-1]) > 1


def is_sound(text: str) -> bool:
    """Whether it is one of those that captions usually put in brackets."""
    return bool(_SOUND.search(text))


def has_case(text: str) -> bool:
    return text.lower() != text.upper()


def is_written_as_a_name(text: str) -> bool:
    """Whether it is like "Anna Lee", "iPhone" or "talker-2". Without capitals, any short text is."""
    words = re.sub(r"\(.*?\)", "", text).split()
    if not words or is_speech(text):
        return False
    return words[-1][-1].isdigit() or not (words[0].islower() or words[-1].islower())


def recur(texts: Sequence[str]) -> bool:
    """Whether they repeat as often as the names of talkers do."""
    return len(set(texts)) <= RECURRING_SHARE * len(texts)


def are_names(texts: Sequence[str]) -> bool:
    """Judge all of a file's texts together, since one short caption alone could be anyone's name."""
    if len(set(texts)) > MAX_TALKERS or sum(map(is_speech, texts)) > len(texts) / 2:
        return False
    if recur(texts):
        return True
    # Where nothing recurs, only spelling is left to go by, and a script without capitals shows nothing.
    if any(is_speech(text) or not (has_case(text) or text.isdigit()) for text in texts):
        return False
    are_few_and_short = len(texts) <= FEW_LABELS and all(len(text.split()) <= 2 for text in texts)
    return are_few_and_short or all(map(is_written_as_a_name, texts))
