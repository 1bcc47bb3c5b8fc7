"""What bases can be. Free of NumPy, so that the command line can list it quickly."""

import os
from pathlib import Path
from typing import Literal

from cmfsep.audio.formats import AUDIO_SUFFIXES

Method = Literal["copy", "factorize"]

WINDOW, MIN_WINDOW, MAX_WINDOW = 0.064, 0.016, 0.256  # seconds
RANK, MAX_RANK = 100, 1000  # of factorised bases
MAX_SECONDS = 600  # of training audio that one source keeps

SUFFIX = ".npz"


def holds_bases(path: Path) -> bool:
    """Whether a source's path is meant as a bases file, and not as audio. Bases can have any other name."""
    if (suffix := path.suffix.lower()) in AUDIO_SUFFIXES or not os.path.isfile(path):  # noqa: PTH113
        return suffix == SUFFIX
    with path.open("rb") as file:
        return suffix == SUFFIX or file.read(2) == b"PK"
