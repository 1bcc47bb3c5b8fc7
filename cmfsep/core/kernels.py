"""The compiled loops in the folder `c`, and the threads that share their frames."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np
from numpy.ctypeslib import ndpointer
from numpy.typing import NDArray

Result = TypeVar("Result")

LANES = 16  # frames that the kernels take together; pieces of work are whole multiples of it

_TYPES = {
    "F": ndpointer(np.float32, flags="C_CONTIGUOUS"),
    "I": ndpointer(np.int32, flags="C_CONTIGUOUS"),
    "n": ctypes.c_long,
    "x": ctypes.c_float,
}
_SPEC = find_spec("cmfsep.core._kernels")
if _SPEC is None:
    raise ImportError("cmfsep's kernels are not compiled; in your clone of cmfsep, run: pip install -e .")
_LIBRARY = ctypes.CDLL(_SPEC.origin)


def _declare(name: str, signature: str) -> Callable[..., int]:
    function = getattr(_LIBRARY, name)
    function.argtypes, function.restype = [_TYPES[letter] for letter in signature], ctypes.c_long
    return function  # type: ignore[no-any-return]


# Each takes the number of frames, then the arrays that have a row a frame, then what the frames share.
shortlist = _declare("shortlist", "nFIFFnnIInx")
refine = _declare("refine", "nFIFFnFnnnx")
combine = _declare("combine", "nFIFnnnFn")
align = _declare("align", "nFFIFFnFnFF")
project = _declare("project", "nFFIIFFFnnFnFnx")


class Threads:
    """Runs independent pieces of work side by side. No result depends on how many threads there are."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self.multiplications = 0  # that the kernels have done, for benchmarks
        self._pool = ThreadPoolExecutor(count)

    def map(self, function: Callable[[Any], Result], items: list[Any]) -> list[Result]:
        return list((self._pool.map if self.count > 1 and len(items) > 1 else map)(function, items))

    def run(self, kernel: Callable[..., int], by_frame: list[NDArray[Any]], *shared: object) -> None:
        """Call a kernel on all the frames, a run of them to each thread."""
        frames = len(by_frame[0])
        step = -(-frames // (self.count * LANES)) * LANES

        def piece(start: int) -> int:
            arrays = [array[start : start + step] for array in by_frame]
            return kernel(len(arrays[0]), *arrays, *shared)

        done = self.map(piece, list(range(0, frames, step)))
        if min(done) < 0:
            raise MemoryError
        self.multiplications += sum(done)
