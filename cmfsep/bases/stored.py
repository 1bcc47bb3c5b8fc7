"""What training learns about a source, and the .npz file that holds it (see docs/bases.md)."""

import io
import math
import zipfile
import zlib
from dataclasses import dataclass, field, fields
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, get_args

import numpy as np

from cmfsep.arguments import check_whole
from cmfsep.arrays import Real
from cmfsep.audio.recording import MIN_RATE
from cmfsep.bases.limits import MAX_RANK, MAX_SECONDS, MAX_WINDOW, MIN_WINDOW, Method
from cmfsep.dsp.levels import audible
from cmfsep.dsp.stft import Stft
from cmfsep.errors import CmfsepError
from cmfsep.settings import Model
from cmfsep.system.outputs import atomic_outputs
from cmfsep.system.paths import StrPath, check_path

FORMAT = "cmfsep-bases"
VERSION = 1
MAX_RATE = 48_000  # In Hz. Training audio at a higher rate is resampled to this.
MAX_BYTES = 1 << 28  # An array in a file may have twice the size that training can write.
EXAMPLE_RATE = 4000  # In Hz, the rate of the short waveforms that factorised bases carry.

_RETRAIN = "expected bases written by `cmfsep train`, so train them again"
# What zipfile and NumPy raise between them on arbitrary bytes.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError),
    *(ValueError, TypeError, ArithmeticError, SyntaxError, TokenError),
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Bases:
    """One trained source.

    rate: in Hz. window: the STFT's window in seconds; the hop is a quarter of it.
    seconds: of the training audio that was kept.
    audio: (samples,). Copied bases are this audio's frames, so it is all that they store.
    spectra: (rank, bins), factorised bases.
    examples: (rank, any number, samples at EXAMPLE_RATE), the waveforms that give those their phase.
    """

    method: Method
    model: Model
    rate: int
    window: float
    seconds: float
    audio: Real = field(default_factory=lambda: np.zeros(0, np.float32), repr=False)
    spectra: Real = field(default_factory=lambda: np.zeros((0, 0), np.float32), repr=False)
    examples: Real = field(default_factory=lambda: np.zeros((0, 0, 0), np.float32), repr=False)

    def __post_init__(self) -> None:
        _expect(isinstance(self.method, str) and self.method in get_args(Method), "an unknown method")
        _expect(isinstance(self.model, str) and self.model in get_args(Model), "an unknown model")
        _expect(isinstance(self.rate, int) and MIN_RATE <= self.rate <= MAX_RATE, "an impossible rate")
        _expect(
            isinstance(self.window, float) and MIN_WINDOW <= self.window <= MAX_WINDOW, "an impossible window"
        )
        _expect(isinstance(self.seconds, float) and 0 < self.seconds < 1e6, "an impossible duration")
        for dimensions, array in enumerate([self.audio, self.spectra, self.examples], start=1):
            fits = isinstance(array, np.ndarray) and array.dtype == np.float32 and array.ndim == dimensions
            _expect(fits, "an array of the wrong type or shape")
            _expect(array.min(initial=0) > -1e3 and array.max(initial=0) < 1e3, "numbers out of range")
        if self.method == "copy":
            _expect(len(self.audio) >= self.stft.size and np.abs(self.audio).max() > 1e-3, "no audio")
            _expect(len(self.audio) <= 2 * MAX_SECONDS * self.rate, "too much audio")
        else:
            rank, bins = self.spectra.shape
            _expect(1 <= rank <= MAX_RANK and bins == self.stft.bins, "spectra of the wrong shape")
            _expect(
                self.spectra.min() >= 0 and self.spectra.max(axis=1).min() > 1e-3, "empty or negative spectra"
            )
            count, per_basis, samples = self.examples.shape
            fits = count == rank and per_basis <= 64 and samples == round(self.window * EXAMPLE_RATE)
            _expect(fits or not self.examples.size, "examples of the wrong shape")

    @property
    def stft(self) -> Stft:
        """The transform at the bases' own rate."""
        return Stft.lasting(self.window, self.rate)

    def overview(self, most: int = 4000) -> tuple[int, Real]:
        """How many bases there are, and the magnitudes of at most so many, evenly spread: (bases, bins)."""
        check_whole("most", most, 1)
        if self.method == "factorize":
            return len(self.spectra), self.spectra
        frames = np.flatnonzero(audible(self.stft.energies(self.audio)))
        stride = math.ceil(len(frames) / most)
        return len(frames), np.abs(self.stft.analyse(self.audio, frames=frames[::stride]))

    def save(self, path: StrPath) -> None:
        """Write to exactly this path, whole or not at all."""
        check_path("path", path)
        with atomic_outputs([path]) as (temporary,), temporary.open("wb") as file:
            self.write(file)

    def write(self, file: IO[bytes]) -> None:
        if not hasattr(file, "write") or isinstance(file, io.TextIOBase):
            raise CmfsepError(f"file is {file!r}; expected one that is open to write bytes")
        contents = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        np.savez(file, format=FORMAT, version=VERSION, size=self.stft.size, hop=self.stft.hop, **contents)

    @classmethod
    def load(cls, path: StrPath) -> "Bases":
        return load_with_version(path)[0]


def load_with_version(path: StrPath) -> tuple[Bases, int]:
    """The bases in a file, and the format version that the file was written in."""
    check_path("path", path)
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                version = _read_version(archive)
                return Bases(**{entry.name: _read(archive, entry.name) for entry in fields(Bases)}), version
        except CmfsepError as error:
            raise CmfsepError(f"{path}: {error}") from error
        except _DAMAGE as error:
            raise CmfsepError(f"{path}: is damaged, cut short or not an .npz file; {_RETRAIN}") from error


def _expect(holds: object, fault: str) -> None:
    if not holds:
        raise CmfsepError(f"holds {fault}; {_RETRAIN}")


def _read_version(archive: zipfile.ZipFile) -> int:
    is_bases = "format.npy" in archive.namelist() and str(_read(archive, "format")) == FORMAT
    _expect(is_bases, "other data than bases")
    version = _read(archive, "version")
    _expect(isinstance(version, int) and version >= 1, "no format version")
    if version > VERSION:
        raise CmfsepError(
            f"has format version {version}, but this cmfsep reads up to {VERSION}; upgrade cmfsep"
        )
    return int(version)


def _read(archive: zipfile.ZipFile, name: str) -> Any:
    """One entry, measured before anything is allocated: a tiny file can declare terabytes."""
    entry = archive.getinfo(f"{name}.npy")
    _expect(entry.file_size <= MAX_BYTES, f"an array of over {MAX_BYTES >> 20} MB")
    with archive.open(entry) as file:
        if entry.compress_type > zipfile.ZIP_DEFLATED or np.lib.format.read_magic(file) != (1, 0):
            raise ValueError(name)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if file.tell() + math.prod(shape) * dtype.itemsize != entry.file_size:
            raise ValueError(name)
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
    return array if array.ndim else array.item()
