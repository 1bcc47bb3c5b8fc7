"""Transcripts, and how many of their words a recogniser heard."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from cmfsep.errors import CmfsepError, import_extra
from cmfsep.scoring.languages import spell_numbers, spell_signs, split_code
from cmfsep.system.text import read_lines

MAX_TRANSCRIPT_BYTES = 1_000_000  # some twenty hours of speech

_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ´`", "'"))
_REMARK = re.compile(r"\[[^\[\]]*\]|<[^<>]*>")  # [laughs], <unk>
# Scripts with no spaces between words, as Unicode's names of their letters begin.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_DOTLESS = str.maketrans("Iİ", "ıi")  # Turkish and Azerbaijani, in which case folding would mix the two up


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
    text = spell_numbers(spell_signs(_REMARK.sub(" ", text.casefold()), language), language)
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).casefold()  # the numbers' words too
    return [word for quoted in "".join(map(_spaced, text)).split() if (word := quoted.strip("'"))]


def count_words(said: str, heard: str, language: str | None = None) -> WordCount:
    """Align the two by edit distance. Words correct ignores inserted words, and WER counts them."""
    expected, found = split_words(said, language), split_words(heard, language)
    if not expected:
        raise CmfsepError(f"the transcript {said!r} holds no words; expected what is said")
    counts = import_extra("jiwer", "asr").process_words(" ".join(expected), " ".join(found))
    return WordCount(len(expected), 100 * counts.hits / len(expected), 100 * counts.wer)


def _spaced(character: str) -> str:
    kind = unicodedata.category(character)
    if kind == "Cf":  # soft hyphens and the like are invisible, and so split no word
        return ""
    if kind[0] not in "LMN" and character != "'":
        return " "
    return f" {character} " if unicodedata.name(character, "").startswith(_UNSPACED) else character
