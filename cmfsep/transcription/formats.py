"""A transcript as text, SubRip, WebVTT and JSON. Free of NumPy, so that the command line can list them."""

import html
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

from cmfsep.lines import (
    CHINESE_AND_JAPANESE,
    ROW_WIDTH,
    SENTENCE_ENDS,
    THAI,
    UNSPACED,
    Cue,
    Line,
    Word,
    width,
)

PARAGRAPH_PAUSE_SECONDS = 2.0  # A longer pause ends a paragraph.
PARAGRAPH_SECONDS = 60  # A longer paragraph ends with its next sentence.
WAITING_SECONDS = 5  # Another's words wait no longer than this for a sentence to end.
RIGHT_TO_LEFT_MARK = "\u200f"

# A row may break at a space, or between two Chinese or Japanese characters unless the second is punctuation.
_BREAK = re.compile(rf" |(?<=[{CHINESE_AND_JAPANESE}])(?=[\u3041-\u30fa\u3400-\u9fff])")
_TWO_CHINESE = re.compile(f"[{CHINESE_AND_JAPANESE}]{{2}}")
_TWO_THAI = re.compile(f"[{THAI}]{{2}}")
_SPACE_IN_UNSPACED = re.compile(f"[{UNSPACED}] [{UNSPACED}]")
_FULL_WIDTH_TWINS = str.maketrans("<>{}\\", "＜＞｛｝＼")


def as_text(cues: Sequence[Cue]) -> str:
    """A paragraph for each turn. Words that another says over a sentence come after that sentence."""
    paragraphs: list[Line] = []
    latest: dict[str, int] = {}
    for line, _ in cues:
        at = latest.get(line.talker)
        if at is not None and _goes_on(paragraphs[at], line, paragraphs[at + 1 :]):
            before = paragraphs[at].text
            space = "" if _TWO_CHINESE.match(before[-1:] + line.text[:1]) else " "
            paragraphs[at] = paragraphs[at]._replace(end=line.end, text=before + space + line.text)
        else:
            latest[line.talker] = len(paragraphs)
            paragraphs.append(line)
    return "\n".join(map(_paragraph, paragraphs))


def _paragraph(line: Line) -> str:
    """Its times are in tenths of a second, with the start rounded down and the end up."""
    start, end = _clock(line.start)[:-2], _clock(line.end + 0.099)[:-2]
    text = _flat(line.text)
    return f"[{start} - {end}] {_flat(line.talker)}: {_directed(text, text)}\n"


def _goes_on(paragraph: Line, line: Line, since: Sequence[Line]) -> bool:
    """since: what others have begun to say after the paragraph's start. The line may be an answer to that."""
    if line.start - paragraph.end >= PARAGRAPH_PAUSE_SECONDS:
        return False
    if paragraph.text.endswith(SENTENCE_ENDS):
        return not since and paragraph.end - paragraph.start <= PARAGRAPH_SECONDS
    return not any(
        other.text.endswith(("?", "？", "؟")) or line.start - other.start > WAITING_SECONDS for other in since
    )


def as_subrip(cues: Sequence[Cue]) -> str:
    """SubRip has no escapes, so what a player would take for markup becomes its full-width twin."""
    blocks = []
    for number, (line, words) in enumerate(cues, 1):
        rows = _rows(line.text, words, f"{_flat(line.talker)}: ").translate(_FULL_WIDTH_TWINS)
        blocks.append(f"{number}\n{_clock(line.start, ',')} --> {_clock(line.end, ',')}\n{rows}\n\n")
    return "".join(blocks)


def as_webvtt(cues: Sequence[Cue]) -> str:
    blocks = ["WEBVTT\n\n"]
    for line, words in cues:
        voice = html.escape(_flat(line.talker), quote=False)
        rows = html.escape(_rows(line.text, words), quote=False)
        blocks.append(f"{_clock(line.start)} --> {_clock(line.end)}\n<v {voice}>{rows}\n\n")
    return "".join(blocks)


def as_json(cues: Sequence[Cue]) -> str:
    rows = (
        line._asdict() | {"words": [x._replace(text=x.text.strip())._asdict() for x in words]}
        for line, words in cues
    )
    return "[\n" + ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows) + "\n]\n"


FORMATS: dict[str, Callable[[Sequence[Cue]], str]] = {
    ".txt": as_text,
    ".srt": as_subrip,
    ".vtt": as_webvtt,
    ".json": as_json,
}


def _rows(text: str, words: Sequence[Word], name: str = "") -> str:
    """One row if it fits, or else the two that are most alike in width. No word or name is broken."""
    text = _flat(text)
    if width(name + text) <= ROW_WIDTH:
        return _directed(name + text, text)
    splits = [(name + first, second) for first, second in _splits(text, words)]
    splits.append((name.rstrip(), text) if name else (text, ""))
    rows = min(splits, key=lambda rows: max(map(width, rows)))
    return "\n".join(_directed(row, text) for row in rows if row)


def _splits(text: str, words: Sequence[Word]) -> Iterator[tuple[str, str]]:
    """Each way to make two rows of a text."""
    for found in _BREAK.finditer(text):
        # Readers join rows of an unspaced script with no space, so a real one stays at the row's end.
        keeps_space = _SPACE_IN_UNSPACED.match(text, found.start() - 1)
        yield text[: found.end() if keeps_space else found.start()], text[found.end() :]
    # Nothing in Thai script shows where a word ends, so the recogniser's words are followed.
    end = 0
    for word in words:
        end = text.find(word.text.strip(), end) + len(word.text.strip())
        if _TWO_THAI.match(text, end - 1):
            yield text[:end], text[end:]


def _directed(row: str, speech: str) -> str:
    """A player takes a row's direction from its first letter, which may be of a Latin name before Hebrew."""
    kinds = [unicodedata.bidirectional(each) for each in speech]
    is_right_to_left = kinds.count("R") + kinds.count("AL") > kinds.count("L")
    return RIGHT_TO_LEFT_MARK + row + RIGHT_TO_LEFT_MARK if is_right_to_left else row


def _flat(text: str) -> str:
    return " ".join(text.split())


def _clock(seconds: float, point: str = ".") -> str:
    whole, thousandths = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"
