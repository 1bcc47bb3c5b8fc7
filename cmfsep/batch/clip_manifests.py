"""clips.jsonl, in the form of NeMo's manifests: a line of JSON for each clip. Free of NumPy."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cmfsep.system.outputs import atomic_outputs

FILE = "audio_filepath"  # This is the key of a clip's path, which is relative to the manifest.


def format_manifest(rows: Iterable[Mapping[str, Any]]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def relative(clip: Path, manifest: Path) -> str:
    return Path(os.path.relpath(clip, manifest.parent)).as_posix()


def is_complete(manifest: Path) -> bool:
    """Whether the manifest can be read, and all of its clips exist."""
    try:
        return all((manifest.parent / row[FILE]).is_file() for row in _rows(manifest))
    except (OSError, ValueError, KeyError, TypeError):
        return False


def join_manifests(manifests: Iterable[Path], joined: Path) -> None:
    rows = (
        row | {FILE: relative(manifest.parent / row[FILE], joined)}
        for manifest in manifests
        for row in _rows(manifest)
    )
    with atomic_outputs([joined]) as (temporary,):
        temporary.write_bytes(format_manifest(rows))


def _rows(manifest: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in manifest.read_bytes().splitlines() if line.strip()]
