"""Sets of mixtures as tables, with LibriMix's columns and ours (see docs/batches.md). Free of NumPy."""

import csv
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from cmfsep.errors import CmfsepError
from cmfsep.system.paths import name_fault, name_key, short_name
from cmfsep.system.text import listed_path, read_lines

MANIFEST_SUFFIXES = (".csv", ".tsv")
TITLE_LINES = 100  # The header is looked for among this many lines, since a title may stand above it.
HEADER_CHARACTERS = (
    100_000  # No more of a line is tried as a header, as `csv` refuses a cell of over 131,072.
)
NEAR_MISS = 0.87  # A column whose name has this `difflib` ratio to one of ours is taken for a misspelling.

_COLUMN = re.compile(r"mixture_id|(mixture|noise|labels)_path|(source|bases)_([1-9]\d*)_path")


@dataclass(frozen=True)
class Row:
    """One mixture. Its sources and their bases go by the names of their stems: s1, s2 and so on."""

    id: str
    where: str  # Messages name the file and the row with this.
    mixture: Path
    sources: dict[str, Path]
    bases: dict[str, Path]  # Each is a bases file, or audio to train on.
    noise: Path | None
    labels: Path | None


def read_manifest(path: Path, needs: Collection[str] = ()) -> list[Row]:
    """Every row, with paths taken from the manifest's own folder.

    needs: the fields of `Row` whose files must exist, such as "mixture".
    """
    rows, numbers = [], dict[str, int]()
    for number, cells in _records(path):
        row = _row(cells, path.parent, f"{path}, row {number}")
        first = numbers.setdefault(name_key(row.id), number)
        if first != number:
            raise CmfsepError(
                f"{row.where}: has the mixture_ID {row.id!r}, as row {first} has; give each its own"
            )
        _check_files(row, needs)
        rows.append(row)
    if not rows:
        raise CmfsepError(f"{path}: has a header but no rows; expected one for each mixture")
    return rows


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's number, as a spreadsheet shows it, and its filled cells in the columns that we know."""
    lines = read_lines(path)
    header_number, delimiter, header = _find_header(path, lines)
    _check_header(path, header)
    number = header_number
    try:
        for number, cells in enumerate(_cells(lines[header_number:], delimiter), header_number + 1):
            if any(cells[len(header) :]):
                raise CmfsepError(
                    f"{path}, row {number}: has {len(cells)} cells under a header of {len(header)}; "
                    f"put a path that holds {delimiter!r} in double quotes"
                )
            pairs = zip(header, cells, strict=False)
            filled = {column: cell for column, cell in pairs if cell and _COLUMN.fullmatch(column)}
            if any("\n" in cell for cell in filled.values()):
                raise CmfsepError(f"{path}, row {number}: is not CSV, as a quote is never closed; close it")
            repeats_header = list(map(_column, cells)) == header  # Joined manifests have several headers.
            if filled and not cells[0].startswith("# ") and not repeats_header:
                yield number, filled
    except csv.Error as error:
        raise CmfsepError(f"{path}, row {number + 1}: is not CSV ({error}); check its quotes") from error


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that it uses, and its columns."""
    for number, line in enumerate(lines[:TITLE_LINES], 1):
        for delimiter in ",;\t|":
            titles = next(_cells([line[:HEADER_CHARACTERS]], delimiter), [])
            header = list(map(_column, titles))
            if "mixture_path" in header:
                return number, delimiter, header
    raise CmfsepError(
        f"{path}: has no column named mixture_path; expected a header such as "
        "mixture_ID,mixture_path,source_1_path,source_2_path"
    )


def _check_header(path: Path, header: list[str]) -> None:
    """Refuse one of our columns that comes twice or is misspelt, as its cells would be dropped in silence."""
    for column in header:
        if _COLUMN.fullmatch(column):
            if header.count(column) > 1:
                raise CmfsepError(f"{path}: has two columns named {column}; remove one")
            continue
        digits = re.search(r"\d{1,9}", column)
        number = max(int(digits[0]), 1) if digits else 1
        ours = ["mixture_id", "noise_path", "labels_path", f"source_{number}_path", f"bases_{number}_path"]
        as_path = re.sub("(file|wav)(name|path)?$", "path", column)
        meant = get_close_matches(as_path, ours, n=1, cutoff=NEAR_MISS)
        if meant and meant[0] not in header:
            raise CmfsepError(
                f"{path}: has a column {column}, which would be ignored; "
                f"rename it {meant[0]} if that is meant, or else to something less like it"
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


def _check_files(row: Row, needs: Collection[str]) -> None:
    for field in needs:
        value = getattr(row, field)
        paths = value.values() if isinstance(value, dict) else [value]
        for path in paths:
            if path is None or os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long name.)
                continue
            fix = (
                "correct the path"
                if path.is_absolute()
                else "a relative path starts at the manifest's folder"
            )
            raise CmfsepError(f"{row.where}: {path} does not exist; {fix}")
