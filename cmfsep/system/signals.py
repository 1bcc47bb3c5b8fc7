"""Stopping cleanly on a signal, whose exception Python may raise between any two steps of the main thread."""

import _thread
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_postponed: ContextVar[list[BaseException] | None] = ContextVar("postponed", default=None)


@contextmanager
def stoppable() -> Iterator[None]:
    """Unwind on Ctrl-C, SIGTERM and SIGHUP, so that unfinished files are removed. Main thread only."""
    raised: dict[int, BaseException] = {}

    def stop(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT or number not in raised:  # Only Ctrl-C may cut the clean-up short.
            raised[number] = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
            _raise(raised[number])

    def resend(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised inside a finalizer, so send its signal again."""
        for number, error in raised.items():
            if error is dropped.exc_value:
                del raised[number]
                # If this thread sent it, it would be raised inside this hook, and dropped again.
                _thread.start_new_thread(_thread.interrupt_main, (signal.Signals(number),))
                return
        report(dropped)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    usual = signal.SIG_DFL, signal.default_int_handler  # A signal that is ignored, as under nohup, stays so.
    before = {number: signal.signal(number, stop) for number in numbers if signal.getsignal(number) in usual}
    report, sys.unraisablehook = sys.unraisablehook, resend
    try:
        yield
    finally:
        sys.unraisablehook = report
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Within `stoppable`, a stop waits for the end of this block, unless it is the second.

    It is for calls into `threading`, whose locks an exception at the wrong step leaves held, or frees twice.
    """
    stops: list[BaseException] = []
    token = _postponed.set(stops)
    try:
        yield
    finally:
        _postponed.reset(token)
        if stops:
            _raise(stops[0])


def _raise(stop: BaseException) -> None:
    """Raise it now, unless it is the first stop within `uninterrupted`."""
    stops = _postponed.get()
    if stops is None or len(stops) > 0:
        raise stop
    stops.append(stop)
