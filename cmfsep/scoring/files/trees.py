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

# A tree maps each folder to its (name, file) pairs. These are a list, since a.wav and a.flac share a name.
Tree = dict[str, list[tuple[str, Path]]]

_SOURCE_NAME = re.compile(
    r"(s|src|source|spk|speaker|talker|component)[-_]?\d+(_\w+)?|clean|speech|vocals|target|noise",
    re.IGNORECASE,
)
# To guess a layout, this many stems are each compared with as many references in their folder and outside it.
_PROBES = 4
_PROBE_SECONDS = 10  # Only the start of each file is read, to keep the guess quick.


def subfolders(folder: Path, avoid: Iterable[Path] = ()) -> Tree:
    """The subfolders that hold audio, at any depth, as `separate --recursive` makes them."""
    tree: Tree = {}
    for path in audio_files(folder, recursive=True, avoid=avoid):
        if path.parent != folder:
            tree.setdefault(path.parent.relative_to(folder).as_posix(), []).append((path.stem, path))
    return tree


def file_names(tree: Tree) -> set[str]:
    return {name for files in tree.values() for name, _ in files}


def transposed(tree: Tree) -> Tree:
    """Swap files and folders: dev/s1/m1.wav becomes the file s1 of the folder dev/m1."""
    result: Tree = {}
    for key, files in tree.items():
        folder = PurePosixPath(key)
        for name, path in files:
            result.setdefault(str(folder.parent / name), []).append((folder.name, path))
    return result


def guess_layout(stems: Tree, truths: Tree) -> Layout | None:
    """The layout that the two trees share, or None if it may be either and the user has to say.

    A stem's error is mostly leakage from the other sources of its mixture, which shows where those lie.
    """
    across = transposed(truths)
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
        with suppress(CmfsepError, OSError):  # A bad file is reported later, when its mixture is scored.
            probes.append(_probe(stem, own, neighbours[:_PROBES], namesakes[:_PROBES]))
    beside = fmean([probe.beside for probe in probes] or [0])
    elsewhere = fmean([probe.elsewhere for probe in probes] or [0])
    if beside > max(0.01, 10 * elsewhere):
        return "by-mixture"
    leaks_across_folders = elsewhere > max(0.01, 10 * beside)
    lengths_differ = bool(probes) and all(probe.uneven for probe in probes)
    folder_names = {PurePosixPath(key).name for key in truths}
    named_by_source = len(across) > 1 and _are_sources(folder_names) and not _are_sources(file_names(truths))
    signs_of_sources = [leaks_across_folders, lengths_differ, named_by_source].count(True)
    if signs_of_sources == 0:
        return "by-mixture"
    return "by-source" if signs_of_sources > 1 else None


def _are_sources(names: set[str]) -> bool:
    """Whether at least half of the names are such as sets give their sources."""
    return len([name for name in names if _SOURCE_NAME.fullmatch(name)]) >= len(names) / 2


class _Probe(NamedTuple):
    beside: float  # The largest share of the stem's error that a reference in the same folder explains.
    elsewhere: float  # The largest share that a reference of the same name in another folder explains.
    uneven: bool  # The stem is as long as its reference, and other references in that folder are not.


def _probe(stem: Path, own: Path, neighbours: list[Path], namesakes: list[Path]) -> _Probe:
    openings, lengths = zip(*map(_opening, [stem, own, *neighbours, *namesakes]), strict=True)
    signals = np.array([opening[: min(map(len, openings))] for opening in openings])
    # Projecting its own reference out of the stem leaves the stem's error.
    signals[0] -= signals[1] * (signals[0] @ signals[1]) / (signals[1] @ signals[1] or 1)
    beside, elsewhere = np.split(likeness(signals @ signals.T)[0, 2:], [len(neighbours)])
    uneven = lengths[0] == lengths[1] and len(set(lengths[1 : 2 + len(neighbours)])) > 1
    return _Probe(beside.max(initial=0), elsewhere.max(initial=0), uneven)


def _opening(path: Path) -> tuple[Floats, int]:
    with open_audio(path) as audio:
        block = next(even_blocks(audio, _PROBE_SECONDS * audio.rate))
        return block.sum(axis=1, dtype=np.float64), audio.length
