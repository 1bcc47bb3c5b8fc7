"""A transcript that a user has corrected: its words stand, and the recogniser's lend them their times."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from cmfsep.lines import Word
from cmfsep.turns import Turn

# A word of a script with spaces, or one Chinese or Japanese character with any punctuation after it.
_WORD = re.compile(
    r"\s*(?:[\u3041-\u30ff\u3400-\u9fff][\u3001-\u303f\uff01-\uff1f]*|[^\s\u3041-\u30ff\u3400-\u9fff]+)"
)


def with_corrections(
    heard: Mapping[str, Sequence[Word]], said: Sequence[tuple[Turn, str]]
) -> dict[str, list[Word]]:
    """Each talker's words. What was heard before the transcript begins, or after it ends, stays too."""
    first, last = min(turn.start for turn, _ in said), max(turn.end for turn, _ in said)
    words = defaultdict[str, list[Word]](list)
    for name, own in heard.items():
        words[name] += [word for word in own if word.end <= first]
    for turn, text in sorted(said):
        near = [word for word in heard.get(turn.name, ()) if word.end > turn.start and word.start < turn.end]
        words[turn.name] += _timed(_split(text), near, turn)
    for name, own in heard.items():
        words[name] += [word for word in own if word.start >= last]
    return dict(words)


def _split(text: str) -> list[str]:
    """As a recogniser writes them, with a space before each that takes one."""
    return _WORD.findall(text if re.match(r"[\u3041-\u9fff]", text) else f" {text}")


def _timed(texts: list[str], heard: Sequence[Word], turn: Turn) -> Iterator[Word]:
    """Words that were changed share the time of those that they replace, by their lengths."""

    def plain(text: str) -> str:
        return re.sub(r"\W", "", text.casefold())

    def clipped(time: float) -> float:
        return min(max(time, turn.start), turn.end)

    matcher = SequenceMatcher(
        None, [*map(plain, texts)], [plain(word.text) for word in heard], autojunk=False
    )
    for kind, first, last, old_first, old_last in matcher.get_opcodes():
        own, old = texts[first:last], heard[old_first:old_last]
        if kind == "equal":
            yield from (
                Word(clipped(x.start), clipped(x.end), text) for text, x in zip(own, old, strict=True)
            )
        elif own:
            before = heard[old_first - 1].end if old_first else turn.start
            after = heard[old_last].start if old_last < len(heard) else turn.end
            start, end = map(clipped, (old[0].start, old[-1].end) if old else (before, max(before, after)))
            places = list(accumulate(map(len, own), initial=0))
            times = pairwise(start + (end - start) * place / places[-1] for place in places)
            yield from (Word(*span, text) for span, text in zip(times, own, strict=True))
