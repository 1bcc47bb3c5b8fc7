"""Which labels belong to which recording."""

import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from cmfsep.audio.folders import is_folder
from cmfsep.audio.formats import AUDIO_SUFFIXES
from cmfsep.errors import CmfsepError, first_of
from cmfsep.labels.files import AUDACITY, RTTM, TURNS, Labels, format_rttm, one_word, read_labels
from cmfsep.system.paths import input_name, short_name

# A recording's file, and its name: an ID, or the file's own after any subfolders that it was found in.
Named = tuple[Path, str]


def match_labels(path: Path, recordings: Sequence[Named], *, required: bool = True) -> list[Labels | None]:
    """Each recording's labels, from a file or a folder of them. Unless `required`, some may have none."""
    if is_folder(path):
        found = [_from_folder(path, recording) for recording in recordings]
        expected = "expected NAME.rttm, .txt, .srt, .vtt or .TextGrid in it for each recording"
    else:
        parts = read_labels(path).by_recording()
        if len(parts) == len(recordings) == 1:
            return [*parts.values()]
        if "" in parts:
            raise CmfsepError(
                f"{input_name(path)}: these labels are of one recording, but there are "
                f"{len(recordings)}; give a folder with NAME.txt for each, or one RTTM"
            )
        index = _index(parts)
        found = [_choose(index, recording) for recording in recordings]
        expected = f"it names {first_of(list(parts), 3)}"
    owners: dict[tuple[str, int], Path] = {}  # Labels are known by their file and their first line.
    for (file, name), labels in zip(recordings, found, strict=True):
        if labels is None and (required or not any(found)):
            raise CmfsepError(f"{input_name(path)}: has no labels for {name}; {expected}")
        if labels and (owner := owners.setdefault((labels.file, labels.marks[0].line), file)) != file:
            raise CmfsepError(f"{labels.file}: has the same labels for {owner} and {file}; rename one")
    return found


def _labels_of(path: Path, recording: Named) -> Labels:
    """The labels of a recording that has this file to itself, or its share of an RTTM."""
    (labels,) = match_labels(path, [recording])
    assert labels
    return labels


def _from_folder(folder: Path, recording: Named) -> Labels | None:
    """NAME/turns.* is what `separate --turns` wrote, and the user may have corrected just one of the two."""
    for name in _names(recording):
        paths = [folder / f"{name}{end}{kind}" for end in ("", f"/{TURNS}") for kind in (RTTM, AUDACITY)]
        if not any(map(os.path.isfile, paths)):
            paths = [folder / f"{name}{kind}" for kind in (".srt", ".vtt", ".TextGrid")]
        found = [_labels_of(path, recording) for path in paths if os.path.isfile(path)]  # noqa: PTH113
        for other in found[1:]:
            if format_rttm(other.turns(), name) != format_rttm(found[0].turns(), name):
                raise CmfsepError(f"{found[0].file} and {other.file}: differ; remove the one that is wrong")
        if found:
            return found[-1]  # That is Audacity's if there is one, which keeps the spaces in names.
    return None


def _index(parts: dict[str, Labels]) -> dict[str, Labels]:
    """The parts by name, and by their file's bare name too, where a program wrote a path or a suffix."""
    aliases: dict[str, list[Labels]] = {}
    for name, labels in parts.items():
        if (path := PureWindowsPath(name)).suffix.lower() in AUDIO_SUFFIXES:
            aliases.setdefault(path.stem, []).append(labels)
    return {name: labels[0] for name, labels in aliases.items() if len(labels) == 1} | parts


def _choose(index: dict[str, Labels], recording: Named) -> Labels | None:
    return next((index[key] for key in map(one_word, _names(recording)) if key in index), None)


def _names(recording: Named) -> list[str]:
    """What labels may call a recording, with the most exact name first."""
    file, name = recording
    return list(dict.fromkeys([name, name.rpartition("/")[2], short_name(file)]))
