"""Keeping a command's memory near what it really uses."""

import ctypes
import sys

# The options of glibc's mallopt, as malloc.h numbers them.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8


def share_one_heap() -> None:
    """glibc gives each thread a heap, and what one frees no other can use. That can double the peak.

    It also hands large arrays back at once, and a tenth of the time then goes on clearing new pages.
    This changes the whole process, so it is for our own commands and not for the library's callers.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 256 << 20)
