"""Threads for independent pieces of work, and keeping BLAS's own out of their way."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import OpenBLASController, ThreadpoolController, register

from cmfsep.system.signals import uninterrupted

Item = TypeVar("Item")
Result = TypeVar("Result")
# Each `stream` that a piece of work runs under has an event, which is set once its results are not wanted.
_abandoned: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())
# The threads that are now working for the same `stream` as this one, which is among them.
_running: ContextVar[Sized] = ContextVar("running", default=())


class Threads:
    """Runs pieces of work side by side. No result may depend on how many threads there are."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool, self._process = ThreadPoolExecutor(count), os.getpid()

    @property
    def share(self) -> int:
        """How many threads the caller may use, when it is itself one of several pieces at work."""
        return math.ceil(self.count / max(len(_running.get()), 1))

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        stop_if_abandoned()
        return list(self.stream(function, items, len(items)))

    def stream(
        self, function: Callable[[Item], Result], items: Iterable[Item], most: int
    ) -> Iterator[Result]:
        """Yield the results in order, and work on up to `most` further items while the caller uses each."""
        if min(self.count, most) < 2:
            yield from map(function, items)
            return
        if self._process != os.getpid():  # A fork copies the pool, but not the threads that it counts on.
            self._pool, self._process = ThreadPoolExecutor(self.count), os.getpid()
        abandoned, outer, running = threading.Event(), _abandoned.get(), set[int]()

        def run(item: Item) -> Result:
            _abandoned.set((*outer, abandoned))
            _running.set(running)
            stop_if_abandoned()
            running.add(threading.get_ident())
            try:
                return function(item)
            finally:
                running.remove(threading.get_ident())

        futures: deque[Future[Result]] = deque()
        try:
            for item in items:
                with uninterrupted():
                    futures.append(self._pool.submit(run, item))
                if len(futures) > most:
                    yield _take_first(futures)
            while futures:
                yield _take_first(futures)
        finally:
            # Work that outlived its caller would get BLAS's threads back, and spin on a busy machine.
            with uninterrupted():
                abandoned.set()
                wait(futures)


def _take_first(futures: deque[Future[Result]]) -> Result:
    """Wait for the first result. Its future stays in the queue till then, so that a stop waits for it too."""
    while True:
        with uninterrupted():
            if wait([futures[0]], timeout=0.05).done:
                return futures.popleft().result()


def stop_if_abandoned() -> None:
    """For long pieces of work to call now and then, so that Ctrl-C or another's failure ends them too."""
    if any(event.is_set() for event in _abandoned.get()):
        raise CancelledError


class _Holders:
    """BLAS's thread count belongs to the process: the first caller in sets it, and the last out resets it."""

    def __init__(self) -> None:
        self.lock, self.count = threading.Lock(), 0
        self.before: list[int] = []  # Each library had so many threads.


class _WindowsBlas(OpenBLASController):  # type: ignore[misc]
    """NumPy 2.6 for Windows gives its OpenBLAS a name that threadpoolctl 3.8 does not look for."""

    filename_prefixes = ("scipy_openblas",)


register(_WindowsBlas)
_holders = _Holders()


@cache
def _libraries() -> list[Any]:
    import numpy  # noqa: F401 (a library can be limited only once it is loaded)

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)
    # threadpoolctl ignores every thread but the one that set a count last, and another may have to reset it.
    OpenBLASController.clear_controlling_thread()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its sums then have one order, and so one result, on any number of cores."""
    holders = _holders
    with holders.lock:
        if not holders.count:
            holders.before = [library.num_threads for library in _libraries()]
            _set_threads([1] * len(holders.before))
        holders.count += 1
    try:
        yield
    finally:
        with holders.lock:
            holders.count -= 1
            if not holders.count:
                _set_threads(holders.before)


def _forget_holders() -> None:
    """A forked child has none of the threads that held the limit, or its lock."""
    global _holders
    if _holders.count:
        _set_threads(_holders.before)
    _holders = _Holders()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_holders)
