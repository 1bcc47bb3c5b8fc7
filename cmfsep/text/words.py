"""Transcripts, and how many of their words a recogniser heard."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from cmfsep.errors import CmfsepError, import_extra
from cmfsep.system.text import read_lines
from cmfsep.text.languages import spell_numbers, spell_signs, split_code

MAX_TRANSCRIPT_BYTES = 1_000_000  # This holds some twenty hours of speech.

_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ´`", "'"))
_REMARK = re.compile(r"\[[^\[\]]*\]|<[^<>]*>")  # This matches remarks such as [laughs] and <unk>.
# These scripts put no spaces between words. Unicode's name for each of their letters starts with the script.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
# Turkish and Azerbaijani have a dotted and a dotless i, which plain case folding would mix up.
_DOTLESS = str.maketrans("Iİ", "ıi")


class WordCount(NamedTuple):
    words: int
    words_correct: float  # percent
    wer: float  # percent


def read_transcript(path: Path) -> str:
    if path.stat().st_size > MAX_TRANSCRIPT_BYTES:
        raise CmfsepError(f"{path}: is over {MAX_TRANSCRIPT_BYTES:,} bytes; expected the words of one source")
    text = "".join(read_lines(path))
    if not split_words(text):
        raise CmfsepError(f"{path}: holds no words; write what is said, or remove the file")
    return text


def split_words(text: str, language: str | None = None) -> list[str]:
    """The words as they are spoken: no case, punctuation or bracketed remarks, and numbers spelled out.

    In a script without spaces each character is a word.
    """
    language = language or "en"
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES))
    if split_code(language)[0] in ("tr", "az"):
        text = text.translate(_DOTLESS)
    text = _REMARK.sub(" ", text.casefold())
    text = spell_numbers(spell_signs(text, language), language)
    # The spelled numbers may have brought capitals and apostrophes of their own.
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).casefold()
    words = [word.strip("'") for word in "".join(map(_spaced, text)).split()]
    return [word for word in words if word]


def count_words(said: str, heard: str, language: str | None = None) -> WordCount:
    """Align the two by edit distance. Words correct ignores inserted words, and WER counts them."""
    expected, found = split_words(said, language), split_words(heard, language)
    if not expected:
        raise CmfsepError(f"the transcript {said!r} holds no words; expected what is said")
    counts = import_extra("jiwer", "asr").process_words(" ".join(expected), " ".join(found))
    return WordCount(len(expected), 100 * counts.hits / len(expected), 100 * counts.wer)


def _spaced(character: str) -> str:
    kind = unicodedata.category(character)
    if kind == "Cf":  # Soft hyphens and the like are invisible, and so split no word.
        return ""
    if kind[0] not in "LMN" and character != "'":  # Words are made of letters, marks and numbers.
        return " "
    return f" {character} " if unicodedata.name(character, "").startswith(_UNSPACED) else character
