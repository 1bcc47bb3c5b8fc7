"""The ffmpeg commands that a refusal offers. Each writes a new file and leaves the old one alone."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from cmfsep.audio.headers import Span, find_layout
from cmfsep.audio.recording import MAX_AMPLITUDE
from cmfsep.audio.shared_file import SharedFile
from cmfsep.system.paths import STDIN, StrPath

ZERO_BAD_SAMPLES = f"aeval='if(lte(abs(val(ch)),{MAX_AMPLITUDE:g}),val(ch),0)':c=same"
MAX_PARTS = 50  # With more joined files, the command would be longer than Windows allows.
WINDOWS = sys.platform == "win32"


def offer(path: StrPath, shared: SharedFile, parts: Sequence[Span], stream: int, filter: str = "") -> str:
    """The words that end a refusal: " with: ffmpeg ...", or why there is no such command, or nothing.

    parts: the files that are joined in this one, or itself alone. filter: one of ffmpeg's audio filters.
    """
    file = Path(path)
    if os.fspath(path) == STDIN or not file.is_file():
        return "; for a command that does so, save it to a file and name that"
    if WINDOWS and re.search("[$`%“”„]", str(file)):  # No quoting hides these from both of its shells.
        return "; for a command that does so, take $, `, % and quotation marks out of its path"
    if len(parts) > MAX_PARTS:
        return ""
    words = ["ffmpeg"]
    for start, end in parts:
        layout = find_layout(shared, start, end)
        if layout.has_stale_size:  # ffmpeg would stop at that size, and can ignore it only in a WAV.
            if layout.kind != "WAV":
                return ""
            words += ["-ignore_length", "1"]
        # Each is opened as a file of its own, so that no header is taken for samples.
        subfile = f"subfile,,start,{start},end,{end},,:" if len(parts) > 1 else ""
        words += ["-i", subfile + _plain(file)]
    if len(parts) > 1:
        inputs = "".join(f"[{number}:a:{stream - 1}]" for number in range(len(parts)))
        words += ["-filter_complex", f"{inputs}concat=n={len(parts)}:v=0:a=1"]
    else:
        words += ["-map", f"0:a:{stream - 1}"]
        if filter:
            words += ["-af", filter]
    words += ["-c:a", "pcm_f32le", "-rf64", "auto", _plain(file.with_name(f"{file.stem}-fixed.wav"))]
    return f" with: {' '.join(map(_quote, words))}"


def _quote(word: str) -> str:
    if not WINDOWS:
        return shlex.quote(word)
    return word if re.fullmatch(r"-\w+|[\w.][\w.:/\\-]*", word) else f'"{word}"'


def _plain(path: Path) -> str:
    """ffmpeg takes "-x.wav" for an option and "take:1.wav" for a protocol."""
    name = str(path)
    misread = not path.drive and not path.root and (name.startswith("-") or ":" in name)
    return f"./{name}" if misread else name
