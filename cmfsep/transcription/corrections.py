"""A transcript that a user has corrected: its words stand, and the recogniser's lend them their times."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from cmfsep.lines import CHINESE_AND_JAPANESE, THAI, UNSPACED, Word
from cmfsep.turns import Turn

NOTABLE_SECONDS = 1.0  # A user is told if this much speech lies between a transcript's lines.

_CHARACTERS = "\u3041-\u30ff\u3400-\u9fff"  # Each of these, Chinese or Japanese, can stand as a word.
_PUNCTUATION = "[\u3001-\u303f\uff01-\uff1f”]"
_THAI_MARK = "[\u0e30-\u0e3a\u0e45-\u0e4e]"  # These vowels and tones belong to the letter before them.
_THAI_LETTER = f"[\u0e40-\u0e44]?[{THAI}]{_THAI_MARK}*"

Said = Sequence[tuple[Turn, str]]


def with_corrections(heard: Mapping[str, Sequence[Word]], said: Said) -> dict[str, list[Word]]:
    """Each talker's words. What was heard before the transcript begins, or after it ends, stays too."""
    first, last = _extent(said)
    words = defaultdict[str, list[Word]](list)
    for name, own in heard.items():
        words[name] += [word for word in own if word.end <= first]
    for turn, text in sorted(said, key=lambda pair: pair[0].start):
        near = [word for word in heard.get(turn.name, ()) if _overlaps(word, turn)]
        words[turn.name] += _timed(_split(text, near), near, turn)
    for name, own in heard.items():
        words[name] += [word for word in own if word.start >= last]
    return dict(words)


def notes_on_corrections(heard: Mapping[str, Sequence[Word]], said: Said) -> Iterator[str]:
    """Say what became of the words that were heard where the transcript has no line."""
    first, last = _extent(said)
    added, left_out = [], []
    for word in sorted(word for own in heard.values() for word in own):
        if word.end <= first or word.start >= last:
            added.append(word)
        elif not any(_overlaps(word, turn) for turn, _ in said):
            left_out.append(word)
    if added:
        yield f"has lines only from {first:.1f} to {last:.1f} s, so the words heard outside that are added"
    if sum(word.end - word.start for word in left_out) > NOTABLE_SECONDS:
        yield f"has no line for some speech, first at {left_out[0].start:.0f} s, so its words are left out"


def _extent(said: Said) -> tuple[float, float]:
    return min(turn.start for turn, _ in said), max(turn.end for turn, _ in said)


def _overlaps(word: Word, turn: Turn) -> bool:
    return word.end > turn.start and word.start < turn.end


def _split(text: str, heard: Sequence[Word]) -> list[str]:
    """Into words as a recogniser writes them, with a space before each that takes one.

    In a script with no spaces, the heard words show where words end. What matches none of them is split
    into single Chinese characters, or a few Thai letters.
    """
    unspaced = {word.text.strip() for word in heard if re.match(rf"\s*[{UNSPACED}]", word.text)}
    longest_first = sorted(unspaced, key=len, reverse=True)
    known = f"(?:{'|'.join(map(re.escape, longest_first))})(?!{_THAI_MARK})" if unspaced else "(?!)"
    kinds = (
        known,
        f"[{_CHARACTERS}]",
        f"(?:(?!{known}){_THAI_LETTER}){{1,8}}",
        rf"[^\s{_CHARACTERS}{THAI}]+",
    )
    continues_thai = re.match(f"[{THAI}]", text) and heard and not heard[0].text.startswith(" ")
    if not (continues_thai or re.match(f"[{CHINESE_AND_JAPANESE}]", text)):
        text = f" {text}"
    return re.findall(rf"\s*(?:{'|'.join(kinds)})(?:(?!{known}){_PUNCTUATION})*", text)


def _timed(texts: list[str], heard: Sequence[Word], turn: Turn) -> Iterator[Word]:
    """Words that were changed share the time of those that they replace."""

    def within_turn(time: float) -> float:
        return min(max(time, turn.start), turn.end)

    heard_texts = [_plain(word.text) for word in heard]
    matcher = SequenceMatcher(None, [_plain(text) for text in texts], heard_texts, autojunk=False)
    for kind, first, last, old_first, old_last in matcher.get_opcodes():
        new, old = texts[first:last], heard[old_first:old_last]
        if kind == "equal":
            for text, word in zip(new, old, strict=True):
                yield Word(within_turn(word.start), within_turn(word.end), text)
        elif new and old:
            yield from _spread(new, within_turn(old[0].start), within_turn(old[-1].end))
        elif new:
            # Words that were added fill the gap between their neighbours.
            start = heard[old_first - 1].end if old_first else turn.start
            end = heard[old_last].start if old_last < len(heard) else turn.end
            yield from _spread(new, within_turn(start), within_turn(max(start, end)))


def _plain(text: str) -> str:
    return re.sub(r"\W", "", text.casefold())


def _spread(texts: list[str], start: float, end: float) -> Iterator[Word]:
    """Share this time among words, by their lengths."""
    places = list(accumulate(map(len, texts), initial=0))
    times = [start + (end - start) * place / places[-1] for place in places]
    return (Word(*span, text) for span, text in zip(pairwise(times), texts, strict=True))
