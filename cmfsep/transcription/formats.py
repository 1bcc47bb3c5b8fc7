"""A transcript as text, SubRip, WebVTT and JSON. Free of NumPy, so that the command line can list them."""

import html
import json
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

WIDTH = 42  # characters of a subtitle's row, of which two can be read in time
PARAGRAPH = 2.0, 60  # seconds of a pause that ends one, and of one that ends with its next sentence
SENTENCE_ENDS = tuple(".?!。？！…؟।")


class Line(NamedTuple):
    """A few words of one talker. Times are in seconds from the start of the recording."""

    start: float
    end: float
    talker: str
    text: str


def as_text(lines: Sequence[Line]) -> str:
    """A paragraph for each turn. Words that another says over it come after it."""
    paragraphs: list[Line] = []
    latest: dict[str, int] = {}
    for line in lines:
        if (at := latest.get(line.talker)) is not None:
            last = paragraphs[at]
            answered = any(each.end > last.end for each in paragraphs[at + 1 :])
            full = last.text.endswith(SENTENCE_ENDS) and (answered or last.end - last.start > PARAGRAPH[1])
            if line.start - last.end < PARAGRAPH[0] and not full:
                paragraphs[at] = last._replace(end=line.end, text=f"{last.text} {line.text}")
                continue
        latest[line.talker] = len(paragraphs)
        paragraphs.append(line)
    return "\n".join(
        f"[{_clock(start)[:-2]} - {_clock(end + 0.099)[:-2]}] {_flat(talker)}: {_flat(text)}\n"
        for start, end, talker, text in paragraphs
    )


def as_subrip(lines: Sequence[Line]) -> str:
    """SubRip has no escapes, so what a player would take for markup becomes its full-width twin."""
    cues = []
    for number, (start, end, talker, text) in enumerate(lines, 1):
        rows = _rows(text, f"{_flat(talker)}: ").translate(str.maketrans("<>{}\\", "＜＞｛｝＼"))
        cues.append(f"{number}\n{_clock(start, ',')} --> {_clock(end, ',')}\n{rows}\n\n")
    return "".join(cues)


def as_webvtt(lines: Sequence[Line]) -> str:
    cues = ["WEBVTT\n\n"]
    for start, end, talker, text in lines:
        voice, rows = (html.escape(each, quote=False) for each in (_flat(talker), _rows(text)))
        cues.append(f"{_clock(start)} --> {_clock(end)}\n<v {voice}>{rows}\n\n")
    return "".join(cues)


def as_json(lines: Sequence[Line]) -> str:
    return "[\n" + ",\n".join(json.dumps(line._asdict(), ensure_ascii=False) for line in lines) + "\n]\n"


FORMATS: dict[str, Callable[[Sequence[Line]], str]] = {
    ".txt": as_text,
    ".srt": as_subrip,
    ".vtt": as_webvtt,
    ".json": as_json,
}


def room_for(talker: str) -> int:
    """The characters that a line can have, to fit two rows after the name wherever its words break."""
    return max(2 * WIDTH - 12 - len(talker), WIDTH // 2)


def _rows(text: str, name: str = "") -> str:
    """The name is never broken, or it could not be read back."""
    held = "x" * min(len(name), WIDTH - 1)
    return (
        name
        + "\n".join(textwrap.wrap(_flat(text), WIDTH, initial_indent=held, break_on_hyphens=False))[
            len(held) :
        ]
    )


def _flat(text: str) -> str:
    return " ".join(text.split())


def _clock(seconds: float, point: str = ".") -> str:
    whole, thousandths = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"
