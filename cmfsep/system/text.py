"""Text files that users write: lists, manifests and labels."""

import io
import json
import math
import os
import unicodedata
from pathlib import Path

from cmfsep.errors import CmfsepError
from cmfsep.system.paths import STDIN, StrPath, input_name, standard_input

MAX_BYTES = 1 << 28  # This holds a manifest of half a million mixtures.


def read_lines(path: StrPath, errors: str = "strict") -> list[str]:
    """The lines of a Unicode file, or of standard input for "-", each ended by a plain newline."""
    name = input_name(path)
    if os.fspath(path) == STDIN:
        data = standard_input(may_be_typed=True).read(MAX_BYTES + 1)
    else:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise CmfsepError(f"{name}: is over {MAX_BYTES >> 20} MB; expected a smaller text file")
    try:
        text = data.decode(json.detect_encoding(data), errors)  # Praat and Excel write UTF-16.
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CmfsepError(f"{name}, line {line}: is not UTF-8; save the file as UTF-8 text") from error
    if "\0" in text:
        raise CmfsepError(f"{name}: is not text; save it as UTF-8 text")
    return io.StringIO(text, newline=None).readlines()


def unquote(text: str) -> str:
    """Without the quotes that "Copy as path" and spreadsheets put around it."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def listed_path(text: str, folder: Path = Path()) -> Path:
    """The file that a list names. Windows writes backslashes, and macOS composes accents otherwise."""
    slashed = text.replace("\\", "/")
    spellings = [text, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed)]
    names = (os.fsdecode(spelling.encode(errors="surrogateescape")) for spelling in dict.fromkeys(spellings))
    # Path.expanduser would raise on a name such as "~take.wav".
    paths = [folder / os.path.expanduser(name) for name in names]  # noqa: PTH111
    return paths[0] if len(paths) == 1 else next(filter(os.path.exists, paths), paths[0])


def parse_time(word: str) -> float | None:
    """Seconds, with a decimal point or comma, or minutes and hours before them as a player shows them."""
    try:
        parts = [float(part) for part in word.removesuffix("s").replace(",", ".").split(":")]
    except ValueError:
        return None
    if len(parts) > 3 or not all(map(math.isfinite, parts)) or (len(parts) > 1 and "-" in word):
        return None
    return float(sum(part * 60**place for place, part in enumerate(reversed(parts))))
