"""How many cores there are. Free of NumPy, because a batch sets BLAS's threads before that loads."""

import os


def count_cores() -> int:
    """The cores that this process may use, which under a job scheduler are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
