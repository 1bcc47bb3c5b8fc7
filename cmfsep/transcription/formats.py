"""A transcript as text, SubRip, WebVTT and JSON. Free of NumPy, so that the command line can list them."""

import html
import json
import re
import unicodedata
from collections.abc import Callable, Sequence

from cmfsep.lines import ROW_WIDTH, SENTENCE_ENDS, Cue, Line, width

PARAGRAPH_PAUSE_SECONDS = 2.0  # A longer pause ends a paragraph.
PARAGRAPH_SECONDS = 60  # A longer paragraph ends with its next sentence.
WAITING_SECONDS = 5  # Another's words wait no longer than this for a sentence to end.
RIGHT_TO_LEFT_MARK = "\u200f"

# A row may break at a space, or between two Chinese or Japanese characters unless the second is punctuation.
_BREAK = re.compile(r" |(?<=[\u3000-\u9fff，？！])(?=[\u3041-\u30fa\u3400-\u9fff])")
_UNSPACED = re.compile(r"[\u3000-\u9fff，？！]")


def as_text(cues: Sequence[Cue]) -> str:
    """A paragraph for each turn. Words that another says over a sentence come after that sentence."""
    paragraphs: list[Line] = []
    latest: dict[str, int] = {}
    for line, _ in cues:
        at = latest.get(line.talker)
        if at is not None and _goes_on(paragraphs[at], line, paragraphs[at + 1 :]):
            space = "" if _UNSPACED.match(line.text) and _UNSPACED.match(paragraphs[at].text[-1:]) else " "
            paragraphs[at] = paragraphs[at]._replace(
                end=line.end, text=paragraphs[at].text + space + line.text
            )
        else:
            latest[line.talker] = len(paragraphs)
            paragraphs.append(line)
    return "\n".join(
        f"[{_clock(start)[:-2]} - {_clock(end + 0.099)[:-2]}] {_flat(talker)}: {_directed(_flat(text))}\n"
        for start, end, talker, text in paragraphs
    )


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
    for number, (line, _) in enumerate(cues, 1):
        rows = _rows(line.text, f"{_flat(line.talker)}: ").translate(str.maketrans("<>{}\\", "＜＞｛｝＼"))
        blocks.append(f"{number}\n{_clock(line.start, ',')} --> {_clock(line.end, ',')}\n{rows}\n\n")
    return "".join(blocks)


def as_webvtt(cues: Sequence[Cue]) -> str:
    blocks = ["WEBVTT\n\n"]
    for line, _ in cues:
        voice, rows = (html.escape(each, quote=False) for each in (_flat(line.talker), _rows(line.text)))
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


def _rows(text: str, name: str = "") -> str:
    """One row if it fits, or else the two that are most alike in width. No word or name is broken."""
    text = _flat(text)
    if width(name + text) <= ROW_WIDTH:
        return _directed(name + text, text)
    splits = [(name + text[: found.start()], text[found.end() :]) for found in _BREAK.finditer(text)]
    splits.append((name.rstrip(), text) if name else (text, ""))
    rows = min(splits, key=lambda rows: max(map(width, rows)))
    return "\n".join(_directed(row, text) for row in rows if row)


def _directed(row: str, words: str | None = None) -> str:
    """A player takes a row's direction from its first letter, which may be of a Latin name before Hebrew."""
    kinds = [unicodedata.bidirectional(each) for each in (row if words is None else words)]
    is_right_to_left = kinds.count("R") + kinds.count("AL") > kinds.count("L")
    return RIGHT_TO_LEFT_MARK + row + RIGHT_TO_LEFT_MARK if is_right_to_left else row


def _flat(text: str) -> str:
    return " ".join(text.split())


def _clock(seconds: float, point: str = ".") -> str:
    whole, thousandths = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"
