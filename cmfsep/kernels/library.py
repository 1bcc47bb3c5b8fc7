"""Calling the compiled library: the checks that C cannot make, and the sharing of frames among threads."""

import ctypes
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmfsep.system.threads import Threads

# The kernels take this many frames together, so pieces of work are whole multiples of it.
LANES = 16

Argument = NDArray[Any] | int | float


def load(instructions: str) -> ctypes.CDLL:
    """The kernels as hatch_build.py compiled them for one instruction set."""
    path = Path(__file__).with_name("compiled") / f"{instructions}.{'dll' if os.name == 'nt' else 'so'}"
    if not path.exists():
        raise ImportError("cmfsep's kernels are not compiled; in your clone of cmfsep, run: pip install -e .")
    return ctypes.CDLL(str(path))


# These are the instruction sets that the processor can run, with the widest last.
INSTRUCTION_SETS = ("baseline", "avx2", "avx512")[: 1 + load("baseline").vector_level()]
_LIBRARY = load(INSTRUCTION_SETS[-1])


def reals(array: NDArray[Any], *shape: int) -> NDArray[np.float32]:
    """The array itself, once it is known to be what C will take it for."""
    return checked(array, np.float32, shape)


def complexes(array: NDArray[Any], *shape: int) -> NDArray[np.complex64]:
    """Check an array of complex numbers, which C takes for real and imaginary parts in turn."""
    return checked(array, np.complex64, shape)


def indices(array: NDArray[Any], *shape: int, below: int) -> NDArray[np.int32]:
    """Check an array of indices into another array, which has `below` rows."""
    # Viewed as unsigned, a negative index is too large, so one comparison checks both bounds.
    if checked(array, np.int32, shape).view(np.uint32).max(initial=0) >= below:
        raise ValueError(f"a kernel was given an index outside 0 to {below - 1}")
    return array


def checked(array: NDArray[Any], dtype: type, shape: tuple[int, ...]) -> NDArray[Any]:
    if array.dtype != dtype or array.shape != shape or not array.flags.c_contiguous:
        raise ValueError(
            f"a kernel was given {array.dtype} {array.shape}; expected contiguous {dtype.__name__} {shape}"
        )
    return array


def call(kernel: str, *arguments: Argument) -> None:
    """Arrays go as pointers, integers as int64_t and floats as float."""
    if getattr(_LIBRARY, kernel)(*map(_to_c, arguments)):
        raise MemoryError


def call_by_frame(kernel: str, threads: Threads, by_frame: list[NDArray[Any]], *shared: Argument) -> None:
    """Give each thread a run of frames: their number, their rows of `by_frame`, then what all share."""
    frames = len(by_frame[0])
    step = max(-(-frames // (threads.share * LANES)), 1) * LANES

    def piece(start: int) -> None:
        arrays = [array[start : start + step] for array in by_frame]
        call(kernel, len(arrays[0]), *arrays, *shared)

    threads.map(piece, range(0, frames, step))


def _to_c(argument: Argument) -> object:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.c_float(argument) if isinstance(argument, float) else ctypes.c_int64(argument)
