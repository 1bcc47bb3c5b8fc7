"""What `cmfsep factorize` reads: a .npy matrix or an audio file, told apart by content."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tokenize import TokenError

import numpy as np

from cmfsep.audio import open_audio
from cmfsep.errors import CmfsepError
from cmfsep.factorization.real_form import Matrix
from cmfsep.system.paths import STDIN, input_name, standard_input


@contextmanager
def open_matrix(
    path: Path, stream: int | None, tell: Callable[[str], None]
) -> Iterator[tuple[Matrix, int | None]]:
    """Yield a stored array and None, or audio of shape (samples, channels) and its rate.

    tell: is given each line that the user should see.
    """
    if str(path) != STDIN and not path.is_fifo():
        yield _read(path, stream, tell)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        spool = Path(folder, "input")  # A pipe can be neither mapped nor read twice, so it is copied.
        pipe = nullcontext(standard_input()) if str(path) == STDIN else path.open("rb")
        with pipe as source, spool.open("wb") as file:
            shutil.copyfileobj(source, file)

        def renamed(message: str) -> str:
            return f"{input_name(path)}: " + message.removeprefix(f"{spool}: ").replace(str(spool), "FILE")

        try:
            contents = _read(spool, stream, lambda note: tell(renamed(note)))
        except CmfsepError as error:
            raise CmfsepError(renamed(str(error))) from error
        yield contents


def _read(path: Path, stream: int | None, tell: Callable[[str], None]) -> tuple[Matrix, int | None]:
    with path.open("rb") as file:
        head = file.read(len(np.lib.format.MAGIC_PREFIX))
    if head.startswith(b"PK"):
        raise CmfsepError(f"{path}: is an .npz or zip archive; expected one matrix, written by numpy.save")
    if head != np.lib.format.MAGIC_PREFIX:
        try:
            return _read_audio(path, stream, tell)
        except CmfsepError as error:
            if path.suffix.lower() not in (".npy", ".csv", ".txt", ".mat", ".pkl"):
                raise
            found = "is not in NumPy's format" if head else "is empty"
            raise CmfsepError(
                f"{path}: {found}; expected a matrix written by numpy.save, or audio"
            ) from error
    try:
        # Mapping never unpickles, and fails before it allocates if the header declares more than is there.
        with np.errstate(over="raise"):
            return np.asarray(np.lib.format.open_memmap(path, "r")), None
    except (ValueError, TypeError, ArithmeticError, SyntaxError, TokenError) as error:
        raise CmfsepError(
            f"{path}: is cut short, damaged or holds Python objects ({str(error).splitlines()[0][:80]}); "
            "expected a matrix of numbers, so save it again with numpy.save"
        ) from error


def _read_audio(path: Path, stream: int | None, tell: Callable[[str], None]) -> tuple[Matrix, int]:
    with open_audio(path, stream=stream) as recording:
        for note in recording.notes:
            tell(note)
        audio, start = np.empty((recording.length, recording.channels), np.float32), 0
        for block in recording.blocks():
            audio[start : start + len(block)] = block
            start += len(block)
        return audio, recording.rate
