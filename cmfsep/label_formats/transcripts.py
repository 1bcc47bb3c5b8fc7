"""Our own transcript.txt and transcript.json, as a user gives them back."""

import json
import re
from collections.abc import Iterator

from cmfsep.label_formats.marks import Malformed, Mark
from cmfsep.label_formats.subtitles import DIRECTION_MARKS
from cmfsep.system.text import parse_time
from cmfsep.turns import Turn

PARAGRAPH = re.compile(r"\[([\d:.,]+) *[-–] *([\d:.,]+)\]\s*([^:：\n]*)[:：](.*)")


def parse_text(lines: list[str]) -> list[Mark]:
    """An editor may have wrapped a paragraph, so a line with no times goes on with the one before it."""
    marks: list[Mark] = []
    for number, line in enumerate((each.translate(DIRECTION_MARKS).strip() for each in lines), 1):
        found = PARAGRAPH.match(line)
        start, end = (parse_time(found[1]), parse_time(found[2])) if found else (None, None)
        if found and start is not None and end is not None:
            marks.append(Mark(Turn(start, end, found[3].strip()), number, text=found[4].strip()))
        elif re.match(r"\[\d", line):
            raise Malformed(number, f"starts {line[:40]!r}; expected [START - END] NAME: and the words")
        elif line:
            marks[-1] = marks[-1]._replace(text=f"{marks[-1].text} {line}".strip())
    return marks


def parse_json(text: str) -> Iterator[Mark]:
    try:
        rows = json.loads(text)
    except json.JSONDecodeError as error:
        raise Malformed(error.lineno, f"is not JSON ({error.msg}); correct it") from None
    except RecursionError:
        raise Malformed(1, "is not a list of lines, as in transcript.json") from None
    for line, row in enumerate(rows, 2):  # we write a line for each
        try:
            start, end = (parse_time(str(row[key])) for key in ("start", "end"))
            if start is None or end is None or not isinstance(row["talker"], str):
                raise TypeError
        except (KeyError, TypeError):
            raise Malformed(line, "lacks a start, an end or a talker, as in transcript.json") from None
        yield Mark(Turn(start, end, row["talker"].strip()), line, text=str(row.get("text", "")))
