"""What bases can be. Free of NumPy, so that the command line can list it quickly."""

import os
from pathlib import Path
from typing import Literal

from cmfsep.audio.formats import AUDIO_SUFFIXES

Method = Literal["copy", "factorize"]

WINDOW = 0.064  # The STFT's default window, in seconds. It is 1024 samples at 16 kHz.
MIN_WINDOW = 0.016  # In seconds.
MAX_WINDOW = 0.256  # In seconds.
RANK = 100  # Factorising gives so many bases by default.
MAX_RANK = 1000
MAX_SECONDS = 600  # One source keeps at most so much training audio.

SUFFIX = ".npz"


def holds_bases(path: Path) -> bool:
    """Whether a source's path is meant as a bases file, and not as audio. Bases can have any other name."""
    if (suffix := path.suffix.lower()) in AUDIO_SUFFIXES or not os.path.isfile(path):  # noqa: PTH113
        return suffix == SUFFIX
    with path.open("rb") as file:
        return suffix == SUFFIX or file.read(2) == b"PK"
