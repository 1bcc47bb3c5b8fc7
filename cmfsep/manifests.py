"""Sets of mixtures as tables, with LibriMix's columns and ours (see docs/batches.md). Free of NumPy."""

import csv
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

from cmfsep.errors import CmfsepError
from cmfsep.system.paths import name_fault, name_key, short_name
from cmfsep.system.text import listed_path, read_lines

MANIFEST_SUFFIXES = (".csv", ".tsv")

Part = Literal["mixture", "sources", "bases", "noise", "labels"]

_COLUMN = re.compile(r"mixture_id|(mixture|noise|labels)_path|(source|bases)_([1-9]\d*)_path")


@dataclass(frozen=True)
class Row:
    """One mixture. Its sources and their bases go by the names of their stems: s1, s2 and so on."""

    id: str
    where: str  # the file and the row, for messages
    mixture: Path
    sources: dict[str, Path]
    bases: dict[str, Path]  # bases files, or audio to train on
    noise: Path | None
    labels: Path | None


def read_manifest(path: Path, needs: Collection[Part] = ()) -> list[Row]:
    """Every row, with paths taken from the manifest's own folder. The files of `needs` must exist."""
    rows: dict[str, Row] = {}
    for number, cells in _records(path):
        row = _row(cells, path.parent, f"{path}, row {number}")
        if (first := rows.setdefault(name_key(row.id), row)) is not row:
            raise CmfsepError(
                f"{row.where}: has the mixture_ID {row.id!r}, as {first.where.rpartition(', ')[2]} has; "
                "give each its own"
            )
        _check_files(row, needs)
    if not rows:
        raise CmfsepError(f"{path}: has a header but no rows; expected one for each mixture")
    return list(rows.values())


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's number, as a spreadsheet shows it, and those of its cells that we know and it fills."""
    lines = read_lines(path)
    above, delimiter, header = _find_header(path, lines)
    columns = {at: name for at, name in enumerate(header) if _COLUMN.fullmatch(name)}
    if twice := [name for name in columns.values() if header.count(name) > 1]:
        raise CmfsepError(f"{path}: has two columns named {twice[0]}; remove one")
    for name in filter(lambda name: not _COLUMN.fullmatch(name), header):
        number = max(int((re.findall(r"\d{1,9}", name) or [1])[0]), 1)
        ours = [
            *(f"{kind}_path" for kind in ("noise", "labels", f"source_{number}", f"bases_{number}")),
            "mixture_id",
        ]
        meant = get_close_matches(re.sub("(file|wav)(name|path)?$", "path", name), ours, 1, 0.87)
        if meant and meant[0] not in header:
            raise CmfsepError(
                f"{path}: has a column {name}, which would be ignored; name it {meant[0]}, or unlike that"
            )
    number = above + 1
    try:
        for number, cells in enumerate(_cells(lines[above + 1 :], delimiter), above + 2):
            if any(cells[len(header) :]):
                raise CmfsepError(
                    f"{path}, row {number}: has {len(cells)} cells under a header of {len(header)}; "
                    f"put a path that holds {delimiter!r} in double quotes"
                )
            filled = {name: cells[at] for at, name in columns.items() if at < len(cells) and cells[at]}
            if any("\n" in cell for cell in filled.values()):
                raise CmfsepError(f"{path}, row {number}: is not CSV, as a quote is never closed; close it")
            if filled and not cells[0].startswith("# ") and list(map(_column, cells)) != header:
                yield number, filled
    except csv.Error as error:
        raise CmfsepError(f"{path}, row {number + 1}: is not CSV ({error}); check its quotes") from error


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header says what parts the cells, and a title may stand above it."""
    for above, line in enumerate(lines[:100]):
        for delimiter in ",;\t|":
            header = list(map(_column, next(_cells([line[:100_000]], delimiter), [])))
            if "mixture_path" in header:
                return above, delimiter, header
    raise CmfsepError(
        f"{path}: has no column named mixture_path; expected a header such as "
        "mixture_ID,mixture_path,source_1_path,source_2_path"
    )


def _cells(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in cells]


def _column(title: str) -> str:
    return re.sub(r"[\s-]+", "_", title.lower())


def _row(cells: dict[str, str], folder: Path, where: str) -> Row:
    if "mixture_path" not in cells:
        raise CmfsepError(f"{where}: has no mixture_path; fill it in, or remove the row")
    paths = {column: listed_path(cell, folder) for column, cell in cells.items() if column != "mixture_id"}
    name = cells.get("mixture_id") or short_name(paths["mixture_path"])
    if fault := name_fault(name):
        raise CmfsepError(f"{where}: the mixture_ID {name!r} {fault}; rename it")

    def numbered(kind: str) -> dict[str, Path]:
        found = {int(key.split("_")[1]): path for key, path in paths.items() if key.startswith(kind)}
        return {f"s{number}": found[number] for number in sorted(found)}

    return Row(
        name,
        where,
        paths["mixture_path"],
        numbered("source"),
        numbered("bases"),
        paths.get("noise_path"),
        paths.get("labels_path"),
    )


def _check_files(row: Row, needs: Collection[Part]) -> None:
    for part in needs:
        value: dict[str, Path] | Path | None = getattr(row, part)
        for path in value.values() if isinstance(value, dict) else [value]:
            if path and not os.path.exists(path):  # noqa: PTH110 (Path's raises on a long name)
                fix = (
                    "correct the path"
                    if path.is_absolute()
                    else "a relative path starts at the manifest's folder"
                )
                raise CmfsepError(f"{row.where}: {path} does not exist; {fix}")
