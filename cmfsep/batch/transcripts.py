"""Writing a mixture's transcripts, without losing what a user has typed into the earlier ones."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from cmfsep.lines import Cue, Line, Word
from cmfsep.system.outputs import atomic_outputs
from cmfsep.transcription.formats import FORMATS


def write_transcripts(paths: Mapping[str, Path], cues: Sequence[Cue]) -> None:
    """`paths` has the file of each format, by its suffix."""
    with atomic_outputs(paths.values(), tidy=False) as files:
        for suffix, file in zip(paths, files, strict=True):
            file.write_bytes(_content(suffix, cues))


def keep_edited(paths: Mapping[str, Path]) -> Iterator[str]:
    """Copy each transcript that no longer agrees with the JSON beside it, and yield a note of that."""
    found = {suffix: path.read_bytes() for suffix, path in paths.items() if path.is_file()}
    for suffix in sorted(_edited(found)):
        names = (paths[suffix].with_suffix(f".edited-{number}{suffix}") for number in count(1))
        copy = next(name for name in names if not name.exists() or name.read_bytes() == found[suffix])
        shutil.copyfile(paths[suffix], copy)
        yield f"{paths[suffix]}: had been edited, so a copy is kept as {copy.name}"


def _edited(found: Mapping[str, bytes]) -> set[str]:
    """The suffixes of the transcripts that may have been edited. Without valid JSON, all may have been."""
    try:
        cues = [_cue(row) for row in json.loads(found[".json"])]
        edited = {suffix for suffix in found if found[suffix] != _content(suffix, cues)}
        words_agree = all(map(_words_make_the_line, cues))
    except (ValueError, KeyError, TypeError, AttributeError):
        return set(found)
    # Only subtitles hold every line's times, so only they can show that the JSON is as it was written.
    subtitles_agree = bool({".srt", ".vtt"} & (found.keys() - edited))
    return edited if subtitles_agree and words_agree else edited | {".json"}


def _words_make_the_line(cue: Cue) -> bool:
    """Whether the line's text is that of its words, apart from spaces."""
    joined = "".join(word.text for word in cue.words)
    return "".join(joined.split()) == "".join(cue.line.text.split())


def _content(suffix: str, cues: Sequence[Cue]) -> bytes:
    return FORMATS[suffix](cues).encode(errors="replace")


def _cue(row: dict[str, Any]) -> Cue:
    words = [Word(**word) for word in row.pop("words")]
    return Cue(Line(**row), words)
