"""The audio under a folder, by the subfolder that it lies in, and whether those are mixtures or sources.

by-mixture   m1/s1.wav  m1/s2.wav  m2/s1.wav  m2/s2.wav     as `separate` writes stems
by-source    s1/m1.wav  s1/m2.wav  s2/m1.wav  s2/m2.wav     as wsj0-2mix and LibriMix come
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cmfsep.audio import open_audio
from cmfsep.audio.folders import audio_files
from cmfsep.audio.recording import even_blocks
from cmfsep.errors import CmfsepError
from cmfsep.scoring.metrics import Floats
from cmfsep.scoring.options import Layout
from cmfsep.scoring.signals import likeness

Tree = dict[str, list[tuple[str, Path]]]  # each folder's files and their names, of which two may be alike

_SOURCE_NAME = re.compile(
    r"(s|src|source|spk|speaker|talker|component)[-_]?\d+(_\w+)?|clean|speech|vocals|target|noise",
    re.IGNORECASE,
)
_PROBES = 4  # stems that are listened to, and the references on each side that each is compared with
_PROBE_SECONDS = 10


def subfolders(folder: Path, avoid: Iterable[Path] = ()) -> Tree:
    """Those that hold audio, at any depth, as `separate --recursive` makes them."""
    tree: Tree = {}
    for path in audio_files(folder, recursive=True, avoid=avoid):
        if path.parent != folder:
            tree.setdefault(path.parent.relative_to(folder).as_posix(), []).append((path.stem, path))
    return tree


def turned(tree: Tree) -> Tree:
    """With files and folders changing places: dev/s1/m1.wav becomes s1 of dev/m1."""
    result: Tree = {}
    for key, files in tree.items():
        folder = PurePosixPath(key)
        for name, path in files:
            result.setdefault(str(folder.parent / name), []).append((folder.name, path))
    return result


def guess_layout(stems: Tree, truths: Tree) -> Layout | None:
    """For two trees that are laid out alike. None when it may be either, and the user has to say.

    What a stem has too much of is the other sources of its own mixture, and that shows where they lie.
    """
    across = turned(truths)
    cells = (
        (folder, name, stem, own)
        for folder in sorted(stems.keys() & truths.keys())
        for name, stem in stems[folder][:2]
        if (own := dict(truths[folder]).get(name))
    )
    probes = []
    for folder, name, stem, own in islice(cells, _PROBES):
        neighbours = [path for _, path in truths[folder] if path != own]
        namesakes = [path for _, path in across[str(PurePosixPath(folder).parent / name)] if path != own]
        with suppress(CmfsepError, OSError):  # a bad file is named when its mixture is scored
            probes.append(_probe(stem, own, neighbours[:_PROBES], namesakes[:_PROBES]))
    beside, elsewhere, uneven = map(fmean, zip(*probes, strict=True)) if probes else (0, 0, 0)
    if beside > max(0.01, 10 * elsewhere):
        return "by-mixture"
    named = _are_sources(PurePosixPath(key).name for key in truths) and not _are_sources(
        name for files in truths.values() for name, _ in files
    )
    hints = [elsewhere > max(0.01, 10 * beside), uneven == 1, named and len(across) > 1]
    return "by-source" if sum(hints) > 1 else None if any(hints) else "by-mixture"


def _are_sources(names: Iterable[str]) -> bool:
    """Whether most of them are what sets call their sources."""
    found = [bool(_SOURCE_NAME.fullmatch(name)) for name in set(names)]
    return 2 * sum(found) >= len(found)


class _Probe(NamedTuple):
    beside: float  # the most of a stem's error that a reference in the same folder explains
    elsewhere: float  # and one of the same name in another folder
    uneven: bool  # the stem is as long as its reference, and others in that folder are not


def _probe(stem: Path, own: Path, neighbours: list[Path], namesakes: list[Path]) -> _Probe:
    openings, lengths = zip(*map(_opening, [stem, own, *neighbours, *namesakes]), strict=True)
    signals = np.array([opening[: min(map(len, openings))] for opening in openings])
    signals[0] -= signals[1] * (signals[0] @ signals[1]) / (signals[1] @ signals[1] or 1)
    beside, elsewhere = np.split(likeness(signals @ signals.T)[0, 2:], [len(neighbours)])
    uneven = lengths[0] == lengths[1] and len(set(lengths[1 : 2 + len(neighbours)])) > 1
    return _Probe(beside.max(initial=0), elsewhere.max(initial=0), uneven)


def _opening(path: Path) -> tuple[Floats, int]:
    with open_audio(path) as audio:
        block = next(even_blocks(audio, _PROBE_SECONDS * audio.rate))
        return block.sum(axis=1, dtype=np.float64), audio.length
