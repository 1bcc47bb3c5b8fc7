"""Transcripts, and how many of their words a recogniser heard."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from cmfsep.errors import CmfsepError, import_extra

MAX_TRANSCRIPT_BYTES = 1_000_000  # some twenty hours of speech

_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ´`", "'"))
_REMARK = re.compile(r"\[[^\[\]]*\]|<[^<>]*>")  # [laughs], <unk>
_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3})+(?!\d)|\d{1,18})(\.\d{1,9}|(?:st|nd|rd|th)\b)?")
_WHOLE_NUMBER = re.compile(r"(\d{1,18})()")  # in other languages a comma or a point may mean either


class WordCount(NamedTuple):
    words: int
    words_correct: float  # percent
    wer: float  # percent


def read_transcript(path: Path) -> str:
    if path.stat().st_size > MAX_TRANSCRIPT_BYTES:
        raise CmfsepError(f"{path}: is over {MAX_TRANSCRIPT_BYTES:,} bytes; expected the words of one source")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise CmfsepError(f"{path}: is not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    if not split_words(text):
        raise CmfsepError(f"{path}: holds no words; write what is said, or remove the file")
    return text


def split_words(text: str, language: str | None = None) -> list[str]:
    """The words as they are spoken: no case, punctuation or bracketed remarks, and numbers spelled out."""
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).casefold()
    text = _spell_numbers(_REMARK.sub(" ", text), language or "en")
    kinds = ((character, unicodedata.category(character)) for character in text)
    # Letters and their marks stay. Soft hyphens and the like are invisible, and so split no word.
    text = "".join(c if kind[0] in "LMN" or c == "'" else " " for c, kind in kinds if kind != "Cf")
    return [word for quoted in text.split() if (word := quoted.strip("'"))]


def count_words(said: str, heard: str, language: str | None = None) -> WordCount:
    """Align the two by edit distance. Words correct ignores inserted words, and WER counts them."""
    expected, found = split_words(said, language), split_words(heard, language)
    if not expected:
        raise CmfsepError(f"the transcript {said!r} holds no words; expected what is said")
    counts = import_extra("jiwer", "asr").process_words(" ".join(expected), " ".join(found))
    return WordCount(len(expected), 100 * counts.hits / len(expected), 100 * counts.wer)


def _spell_numbers(text: str, language: str) -> str:
    """Whisper writes "15" and wav2vec2 "fifteen", and transcripts do either."""

    def spell(match: re.Match[str]) -> str:
        digits, ending = match[1].replace(",", ""), match[2] or ""
        number = digits + ending if ending.startswith(".") else int(digits)
        kind = "ordinal" if ending.isalpha() else "cardinal"
        try:
            return f" {import_extra('num2words', 'asr').num2words(number, lang=language, to=kind)} "
        except (NotImplementedError, OverflowError):  # a language or a size that num2words has no words for
            return match[0]

    return (_NUMBER if language == "en" else _WHOLE_NUMBER).sub(spell, text)
