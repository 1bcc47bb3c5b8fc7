"""The manifest, and the public data sets that it names, read as their publishers ship them.

The manifest is a folder with one table for each data set. A row is one file: its path within the data set,
the start of its SHA-256, its role, its kind, and the talker or recording that it comes from.
"""

import csv
import hashlib
import subprocess
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MANIFEST = Path(__file__).with_name("manifest")
CHECKSUM_DIGITS = 16
IN_PACKAGE = ".deb/"  # A path that holds this goes on inside a Debian package.

# Where each data set is published. Its folder under DATA has the same name as its table.
PUBLISHERS = {
    "LibriSpeech": "https://www.openslr.org/12",
    "speechocean762": "https://www.openslr.org/101",
    "speech_commands": "http://download.tensorflow.org/data, in the archives that docs/fitting.md names",
    "ESC-10": "https://github.com/karolpiczak/ESC-10, at commit 553c8f1743",
    "ambientsounds": "https://github.com/Muges/ambientsounds, at commit 7ef9aef",
    "debian": "Debian 12's main archive (apt-get download NAME=VERSION), and https://snapshot.debian.org",
}


class DataError(Exception):
    """The data folder does not hold what the manifest names."""


class Entry(NamedTuple):
    """A row of the manifest. docs/fitting.md explains the roles and kinds."""

    path: str
    checksum: str
    role: str
    kind: str
    source: str

    @property
    def published_file(self) -> str:
        """The file that has to be in the data folder: this one, or the package that holds it."""
        package, separator, _ = self.path.partition(IN_PACKAGE)
        return package + separator.rstrip("/")


def read_manifest(folder: Path) -> dict[str, list[Entry]]:
    """The entries of each data set."""
    manifest = {}
    for table in sorted(folder.glob("*.tsv")):
        with table.open(newline="", encoding="utf-8") as file:
            manifest[table.stem] = [Entry(**row) for row in csv.DictReader(file, delimiter="\t")]
    if not manifest:
        raise DataError(f"{folder} has no table; expected a NAME.tsv for each data set")
    return manifest


def check_presence(manifest: dict[str, list[Entry]], data: Path) -> None:
    """Report every data set that is incomplete at once, as each may take hours to download."""
    complaints = []
    for name, entries in manifest.items():
        wanted = dict.fromkeys(entry.published_file for entry in entries)
        missing = [path for path in wanted if not (data / name / path).is_file()]
        if missing:
            complaints.append(
                f"{data / name} lacks {len(missing)} of {len(wanted)} files, such as {missing[0]}; "
                f"it is published at {PUBLISHERS.get(name, 'a place that datasets.py does not name')}"
            )
    if complaints:
        raise DataError("\n".join(complaints))


def read_files(entries: list[Entry], folder: Path) -> Iterator[tuple[Entry, bytes]]:
    """Each entry with its bytes, which are known to be the ones that the manifest means."""
    by_file = defaultdict(list)
    for entry in entries:
        by_file[entry.published_file].append(entry)
    for name, own in by_file.items():
        contents = (
            _unpack(folder, name, own) if name.endswith(".deb") else {name: (folder / name).read_bytes()}
        )
        for entry in own:
            if checksum(contents.get(entry.path, b"")) != entry.checksum:
                raise DataError(f"{folder / entry.path} differs from the manifest's; download it again")
            yield entry, contents[entry.path]


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:CHECKSUM_DIGITS]


def _unpack(folder: Path, package: str, entries: list[Entry]) -> dict[str, bytes]:
    wanted, contents = {entry.path for entry in entries}, {}
    command = ["dpkg-deb", "--fsys-tarfile", str(folder / package)]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as process,
        tarfile.open(fileobj=process.stdout, mode="r|") as archive,
    ):
        for member in archive:
            path = package + member.name.removeprefix(".")
            if path in wanted and (file := archive.extractfile(member)):
                contents[path] = file.read()
    return contents
