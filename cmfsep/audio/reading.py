"""An audio file as a Recording."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile

from cmfsep.errors import CmfsepError
from cmfsep.files import STDIN, StrPath
from cmfsep.recording import ArrayRecording, Block, Recording


@contextmanager
def open_audio(path: StrPath) -> Iterator[Recording]:
    """Open an audio file, or standard input for "-"."""
    name = "standard input" if os.fspath(path) == STDIN else os.fspath(path)
    with ExitStack() as stack:
        if os.fspath(path) == STDIN:
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(sys.stdin.buffer, file)
            file.seek(0)
        else:
            file = stack.enter_context(Path(path).open("rb"))
        try:
            audio, rate = soundfile.read(os.dup(file.fileno()), dtype="float32")
        except soundfile.LibsndfileError as error:
            raise CmfsepError(f"{name}: {error.error_string}") from error
        yield ArrayRecording(audio, rate, name)


def read_audio(path: StrPath) -> tuple[Block, int]:
    """A whole file as float32 (samples, channels), and its rate."""
    with open_audio(path) as recording:
        return np.concatenate(list(recording.blocks())), recording.rate
