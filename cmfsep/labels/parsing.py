"""Telling the form of a label file from its content."""

import re

from cmfsep.labels import subtitles, tables, text_grid, transcripts
from cmfsep.labels.marks import Mark


def parse_marks(lines: list[str]) -> list[Mark]:
    text = "".join(lines)
    if "ooTextFile" in text[:100] or text_grid.CHRONOLOGICAL in text[:100]:
        return text_grid.parse(text)
    if re.match(r'\s*(\[\s*[{\]]|\{\s*")', text):
        return transcripts.parse_json(text)
    if any(map(subtitles.TIMING.match, lines)):
        return subtitles.parse(lines)
    if any(transcripts.TIMES.match(line.lstrip()) for line in lines):
        return transcripts.parse_text(lines)
    return tables.parse(lines)
