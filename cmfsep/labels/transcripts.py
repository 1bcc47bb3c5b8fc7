"""Our own transcript.txt and transcript.json, as a user gives them back, and JSON like it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from cmfsep.labels.marks import Malformed, Mark
from cmfsep.labels.names import is_full_name, is_speech, is_written_as_a_name
from cmfsep.lines import CHINESE_AND_JAPANESE, without_direction_marks
from cmfsep.system.text import parse_time
from cmfsep.turns import Turn

TIMES = re.compile(r"\[ *([\d:.,]+) *[-–—] *([\d:.,]+) *\]")

# The colon of a time such as 9:30 ends no name.
_NAME_AND_WORDS = re.compile(r"\s*([^:：]*?)\s*(?:(?<!\d):|:(?!\d)|：)\s*(.*)")
_PARAGRAPH_START = re.compile(r"(?=\[\d+:\d+:[\d.,]+ *[-–—] *[\d:.,]+\])")
_MISTYPED_TIMES = re.compile(r"^\[ *\d+[:.]\d|^[\d:.,]+ *[-–—] *[\d:.,]+\]")
_COMMENT = re.compile(r"[#;](?!\d)")


def parse_text(lines: list[str]) -> list[Mark]:
    """An editor may have wrapped a paragraph, so a line with no times goes on with the one before it."""
    marks: list[Mark] = []
    for number, row in _rows(lines):
        if TIMES.match(row) or _MISTYPED_TIMES.match(row):
            marks.append(_paragraph(row, number))
        elif not marks or marks[-1].kind == "nameless":
            marks.append(Mark(Turn(0, 0, ""), number).nameless())  # It is a title.
        elif _is_a_new_turn(row, marks, follows_blank=not lines[number - 2].strip()):
            raise Malformed(number, f"starts {row[:40]!r}, with no times; put [START - END] before the name")
        else:
            marks[-1] = marks[-1]._replace(text=_joined(marks[-1].text, row))
    counts = Counter(mark.turn.name for mark in marks)
    for mark in marks:
        name = mark.turn.name
        if counts[name] == 1 and is_speech(name) and not is_full_name(name):
            raise Malformed(
                mark.line,
                f"has {name[:40]!r}, which reads like speech; put NAME: before it, or use a plainer name",
            )
    return marks


def _rows(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The lines that hold text, with their numbers. A line is split where a second paragraph starts."""
    for number, line in enumerate(lines, 1):
        text = without_direction_marks(line).strip()
        if not _COMMENT.match(text):
            yield from ((number, row.strip()) for row in _PARAGRAPH_START.split(text) if row)


def _paragraph(row: str, number: int) -> Mark:
    if (times := TIMES.match(row)) and (said := _NAME_AND_WORDS.match(row, times.end())):
        start, end = map(parse_time, times.groups())
        if start is not None and end is not None:
            return Mark(Turn(start, end, said[1]), number, text=said[2])
    raise Malformed(number, f"starts {row[:40]!r}; expected [START - END] NAME: and the words")


def _is_a_new_turn(row: str, marks: list[Mark], *, follows_blank: bool) -> bool:
    if not (said := _NAME_AND_WORDS.match(row)):
        return False
    is_known = any(mark.turn.name == said[1] for mark in marks)
    return is_known or (follows_blank and is_written_as_a_name(said[1]))


def _joined(text: str, row: str) -> str:
    if re.fullmatch(f"[{CHINESE_AND_JAPANESE}]{{2}}", text[-1:] + row[:1]):
        return text + row
    return f"{text} {row}".strip()


def parse_json(text: str) -> list[Mark]:
    """Ours is a list of lines. WhisperX has the list under "segments", and says "speaker" for "talker"."""
    try:
        rows = json.loads(text)
    except json.JSONDecodeError as error:
        raise Malformed(error.lineno, f"is not JSON ({error.msg}); correct it") from None
    except RecursionError:
        rows = None
    if isinstance(rows, dict):
        rows = rows.get("segments")
    if not isinstance(rows, list):
        raise Malformed(1, "is not a list of lines, as in transcript.json")
    # We write each row on a line of its own, but an editor may have spread it over many.
    lines = text.rstrip().split("\n")
    numbers = [number for number, line in enumerate(lines, 1) if '"talker"' in line]
    if len(numbers) != len(rows):
        numbers = [min(number, len(lines)) for number in range(2, len(rows) + 2)]
    return [_json_mark(row, number) for row, number in zip(rows, numbers, strict=True)]


def _json_mark(row: Any, number: int) -> Mark:
    if isinstance(row, dict) and isinstance(name := row.get("talker", row.get("speaker")), str):
        start, end = (parse_time(str(row.get(key))) for key in ("start", "end"))
        if start is not None and end is not None:
            return Mark(Turn(start, end, name.strip()), number, text=str(row.get("text") or "").strip())
    raise Malformed(number, f"lacks a start, an end or a talker, as in transcript.json, in {str(row)[:60]}")
