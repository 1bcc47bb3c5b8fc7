"""Files that an earlier run left among a later run's outputs.

They are never deleted, as the user may want them. Instead the later run puts a hidden note beside each, so
that scoring does not take two runs for one. A folder that holds one run has no notes.
"""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from cmfsep.audio.formats import AUDIO_SUFFIXES
from cmfsep.system.paths import identity

_SCORED = AUDIO_SUFFIXES | {".rttm"}


def note_leftovers(folder: Path, ours: Collection[Path], tail: str = "") -> list[Path]:
    """Note whatever in `folder` could be scored and is not among `ours`, a run's outputs and inputs.

    tail: where each source has a subfolder, the path of this mixture's file in it.
    """
    known = set(map(identity, ours))
    paths = [path / tail for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    paths = [path for path in paths if path.suffix.lower() in _SCORED and os.path.isfile(path)]  # noqa: PTH113
    found = [path for path in paths if identity(path) not in known]
    for path in [*paths, *ours]:
        with suppress(OSError):  # Another user's folder must not fail a run whose outputs are complete.
            if path in found:
                _note(path).write_bytes(_digest(path))
            elif path.is_relative_to(folder):
                _note(path).unlink()
    return found


def is_left_over(path: Path) -> bool:
    """Whether the last run found this file beside its outputs, and it has not been replaced since."""
    try:
        return _note(path).read_bytes() == _digest(path)
    except OSError:
        return False


def _note(path: Path) -> Path:
    return path.with_name(f".{path.name}.left-over")


def _digest(path: Path) -> bytes:
    """Unlike a modification time, a digest survives copying the folder."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
