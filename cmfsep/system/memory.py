"""Keeping a command's memory near what it really uses."""

import ctypes
import sys

M_ARENA_MAX = -8  # of glibc's mallopt


def share_one_heap() -> None:
    """glibc gives each thread a heap, and what one frees no other can use. That can double the peak.

    This changes the whole process, so it is for our own commands and not for the library's callers.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_ARENA_MAX, 1)
