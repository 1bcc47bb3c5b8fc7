"""Keeping a command's memory near what it really uses."""

import ctypes
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # of glibc's mallopt


def share_one_heap() -> None:
    """glibc gives each thread a heap, and what one frees no other can use. That can double the peak.

    It also hands large arrays back at once, and a tenth of the time then goes on clearing new pages.
    This changes the whole process, so it is for our own commands and not for the library's callers.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 256 << 20)
